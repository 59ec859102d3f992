name: Log the commit
description: Writes the id of each new commit to the hook's output.
on:
  post-commit:
hooks:
  - id: log
    type: lua
    properties:
      script: print(username .. " committed " .. action.commit_id .. " to " .. action.branch_id)
