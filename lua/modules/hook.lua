local lakefs = require("lakefs")

local PAGE_SIZE = 1000
local hook = {}

--- Fails the hook with exactly this message, without a script's name and line.
---@param message string
function hook.fail(message)
  error(tostring(message), 0)
end

---@param after string
---@param prefix string
---@return integer, table
local function page_of_changes(after, prefix)
  local repository, before = action.repository_id, action.previous_commit_id
  if action.event_type == "prepare-commit" then
    return lakefs.diff_branch(repository, action.branch_id, after, PAGE_SIZE, prefix)
  elseif before == "" then
    error(action.event_type .. " changes no files", 0)
  end
  local commit = action.candidate_id ~= "" and action.candidate_id or action.commit_id
  return lakefs.diff_refs(repository, before, commit, after, prefix, "", PAGE_SIZE, "two_dot")
end

--- Iterates over what the event adds to its branch, changes and removes, in the order of the paths.
---@param prefix? string
---@return fun(): {path: string, type: "added"|"changed"|"removed", size_bytes: integer}?
function hook.changes(prefix)
  local page, index = { results = {}, pagination = { has_more = true, next_offset = "" } }, 0
  return function()
    while index == #page.results and page.pagination.has_more do
      local status, answer = page_of_changes(page.pagination.next_offset, prefix or "")
      if status ~= 200 then
        error(("cannot list the changes: %d %s"):format(status, answer.message), 2)
      end
      page, index = answer, 0
    end
    index = index + 1
    return page.results[index]
  end
end

return hook
