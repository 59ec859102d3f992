name: Keep personal data private
description: Refuses a Parquet file with a column of personal data, unless it is under private/.
on:
  pre-merge:
    branches: [main]
hooks:
  - id: columns
    type: lua
    properties:
      script_path: _lakefs_actions/scripts/private_columns.lua
      args:
        private_prefix: private/
        # Each is matched against a column's name, in any letter case and at any depth.
        patterns: ['e_?mail', '(^|_)ssn($|_)']
