name: Notify on failure
description: Refuses an empty data file, and then tells someone.
on:
  pre-merge:
    branches: [main]
hooks:
  - id: no_empty_files
    type: lua
    properties:
      script: |
        local hook, path = require("hook"), require("path")
        for change in hook.changes() do
          local is_marker = change.path:sub(-1) == "/" or path.is_hidden(change.path)
          if change.type ~= "removed" and change.size_bytes == 0 and not is_marker then
            hook.fail(change.path .. " is empty")
          end
        end
  - id: notify
    type: webhook
    if: failure()
    properties:
      url: "{{ ENV.LAKEFSACTION_ALERT_URL }}"
      timeout: 10s
