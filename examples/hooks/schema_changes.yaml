name: Keep schemas compatible
description: Refuses a Parquet file that drops or changes a column of its table. New optional columns are fine.
on:
  pre-merge:
    branches: [main]
hooks:
  - id: schemas
    type: lua
    properties:
      script_path: _lakefs_actions/scripts/schema_changes.lua
      args:
        # Each folder directly under this one is a table.
        prefix: tables/
