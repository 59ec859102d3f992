name: Allow only some formats
description: Refuses a file with another ending. Names and folders that start with an underscore are exempt.
on:
  pre-merge:
    branches: [main]
hooks:
  - id: formats
    type: lua
    properties:
      script_path: _lakefs_actions/scripts/allowed_formats.lua
      args:
        endings: [parquet, orc]
