-- The files of a table whose partitions are folders such as year=2026/month=12/.
local internal = require("lakefs/catalogexport/internal")
local path = require("path")

local hive = {}

--- The start of a path up to its last partition's folder, or nil if it lacks a column.
---@param file string
---@param columns string[]
---@return string?
local function partition_of(file, columns)
  local rooted, slash = "/" .. file, 1
  for _, column in ipairs(columns) do
    local _, equals = rooted:find("/" .. column .. "=", slash, true)
    local next_slash = equals and rooted:find("/", equals, true)
    if not next_slash or next_slash == equals + 1 then
      return nil
    end
    slash = next_slash
  end
  return rooted:sub(2, slash)
end

--- Iterates over the partitions, each as its folder and its files. A table without columns is one, named "".
---@param client table The `lakefs` library.
---@param repository string
---@param ref string
---@param prefix string
---@param columns? string[]
---@param page_size? integer
---@return fun(): string?, table[]?
function hive.extract_partition_pager(client, repository, ref, prefix, columns, page_size)
  columns = columns or {}
  return coroutine.wrap(function()
    local current, files = #columns == 0 and "" or nil, {}
    for page in internal.lakefs_object_pager(client, repository, ref, "", prefix, "", page_size) do
      for _, object in ipairs(page) do
        local partition = not path.is_hidden(object.path) and partition_of(object.path, columns)
        if partition and partition ~= current then
          if current then
            coroutine.yield(current, files)
          end
          current, files = partition, {}
        end
        local is_marker = object.size_bytes == 0 and object.path:sub(-1) == "/"
        if partition and not is_marker then
          table.insert(files, {
            path = object.path,
            physical_address = object.physical_address,
            size = object.size_bytes,
            checksum = object.checksum,
          })
        end
      end
    end
    if current then
      coroutine.yield(current, files)
    end
    while true do
      coroutine.yield(nil)
    end
  end)
end

return hive
