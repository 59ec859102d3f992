local hook = require("hook")
local path = require("path")

local SHOWN = 10

---@type table<string, boolean>, string[]
local allowed, refused = {}, {}
for _, ending in ipairs(args.endings) do
  allowed[ending:lower()] = true
end

for change in hook.changes() do
  local is_exempt = change.type == "removed" or change.path:sub(-1) == "/" or path.is_hidden(change.path)
  if not is_exempt and not allowed[change.path:lower():match("%.([^./]+)$") or ""] then
    table.insert(refused, change.path)
  end
end

if #refused > 0 then
  local names = table.concat(refused, ", ", 1, math.min(#refused, SHOWN))
  local more = #refused > SHOWN and (" and %d more"):format(#refused - SHOWN) or ""
  hook.fail(("only %s files may be merged, and not %s%s"):format(table.concat(args.endings, ", "), names, more))
end
