local hook = require("hook")
local parquet = require("encoding/parquet")
local regexp = require("regexp")
local strings = require("strings")

---@param name string
---@return boolean
local function is_personal(name)
  for _, pattern in ipairs(args.patterns) do
    if regexp.match("(?i)" .. pattern, name) then
      return true
    end
  end
  return false
end

for change in hook.changes() do
  local is_public = not strings.has_prefix(change.path, args.private_prefix)
  if is_public and change.type ~= "removed" and strings.has_suffix(change.path:lower(), ".parquet") then
    for _, column in ipairs(parquet.read_schema(action.repository_id, action.candidate_id, change.path)) do
      if is_personal(column.name) then
        hook.fail(("%s has the column %s, which belongs under %s"):format(change.path, column.path, args.private_prefix))
      end
    end
  end
end
