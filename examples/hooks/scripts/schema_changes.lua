local hook = require("hook")
local lakefs = require("lakefs")
local parquet = require("encoding/parquet")
local strings = require("strings")

local repository, before, after = action.repository_id, action.previous_commit_id, action.candidate_id

--- The file that was written last has the table's current schema.
---@param folder string
---@return string?
local function newest_file(folder)
  local newest, offset = nil, ""
  repeat
    local status, page = lakefs.list_objects(repository, before, offset, folder, "", 1000)
    assert(status == 200, page.message)
    for _, object in ipairs(page.results) do
      local is_data = strings.has_suffix(object.path, ".parquet") and not object.path:find("/_", #folder, true)
      if is_data and (not newest or object.mtime >= newest.mtime) then
        newest = object
      end
    end
    offset = page.pagination.next_offset
  until not page.pagination.has_more
  return newest and newest.path
end

---@param column table
---@return string
local function type_of(column)
  return column.logical_type ~= "" and column.logical_type or column.type
end

--- What a reader of the old schema would trip over.
---@param old table[]
---@param new table[]
---@return string?
local function breakage(old, new)
  local added = {}
  for _, column in ipairs(new) do
    added[column.path] = column
  end
  for _, was in ipairs(old) do
    local now = added[was.path]
    if not now then
      return "drops the column " .. was.path
    elseif type_of(now) ~= type_of(was) or now.type ~= was.type then
      return ("changes the column %s from %s to %s"):format(was.path, type_of(was), type_of(now))
    elseif now.repetition ~= was.repetition and now.repetition .. was.repetition ~= "REQUIREDOPTIONAL" then
      return ("makes the column %s %s"):format(was.path, now.repetition:lower())
    end
    added[was.path] = nil
  end
  for _, column in ipairs(new) do
    if added[column.path] and column.path == column.name and column.repetition == "REQUIRED" then
      return "adds the required column " .. column.path .. ", which the older files lack"
    end
  end
end

local schemas = {}
for change in hook.changes(args.prefix) do
  local name = change.path:match("^[^/]+/", #args.prefix + 1)
  local is_data = strings.has_suffix(change.path, ".parquet") and not change.path:find("/_", #args.prefix, true)
  if name and is_data and change.type ~= "removed" then
    if schemas[name] == nil then
      local file = newest_file(args.prefix .. name)
      schemas[name] = file and parquet.read_schema(repository, before, file) or false
    end
    local fault = schemas[name] and breakage(schemas[name], parquet.read_schema(repository, after, change.path))
    if fault then
      hook.fail(change.path .. " " .. fault)
    end
  end
end
