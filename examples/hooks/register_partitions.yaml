name: Register new partitions
description: After a merge, tells a catalog's webhook about each partition that main did not have before.
on:
  post-merge:
    branches: [main]
hooks:
  - id: register
    type: lua
    properties:
      script_path: _lakefs_actions/scripts/register_partitions.lua
      args:
        prefix: tables/
        url: "{{ ENV.LAKEFSACTION_CATALOG_URL }}"
        token: "{{ ENV.LAKEFSACTION_CATALOG_TOKEN }}"
