name: Require commit metadata
description: Refuses a commit to an ingest branch that does not say which job made it.
on:
  pre-commit:
    branches: [ingest-*]
hooks:
  - id: metadata
    type: lua
    properties:
      args:
        # Each key, with a regular expression for its value.
        job: '.'
        ticket: '^[A-Z]+-[0-9]+$'
      script: |
        local hook, regexp = require("hook"), require("regexp")
        for key, pattern in pairs(args) do
          if not regexp.match(pattern, action.commit.metadata[key] or "") then
            hook.fail("the commit's metadata needs a " .. key .. " that matches " .. pattern)
          end
        end
