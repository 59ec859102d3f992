local hook = require("hook")
local http = require("net/http")
local json = require("encoding/json")
local lakefs = require("lakefs")

---@param folder string
---@return boolean
local function existed(folder)
  local status, page = lakefs.list_objects(action.repository_id, action.previous_commit_id, "", folder, "", 1)
  assert(status == 200, page.message)
  return #page.results > 0
end

local seen, partitions = {}, {}
for change in hook.changes(args.prefix) do
  -- Up to the last folder such as day=2026-12-01/.
  local folder = change.type == "added" and change.path:match("^.*/[^/=]+=[^/]*/")
  if folder and not seen[folder] then
    seen[folder] = true
    if not existed(folder) then
      table.insert(partitions, folder)
    end
  end
end

if #partitions > 0 then
  local status, answer = http.request({
    url = args.url,
    -- A post-hook can run more than once, and its run's id stays the same.
    headers = {
      ["Authorization"] = "Bearer " .. args.token,
      ["Content-Type"] = "application/json",
      ["Idempotency-Key"] = action.run_id,
    },
    body = json.marshal({ repository = action.repository_id, commit = action.commit_id, partitions = partitions }),
  })
  if status >= 300 then
    hook.fail(("the catalog answered %d: %s"):format(status, answer))
  end
end
print(("registered %d partitions"):format(#partitions))
