-- The YAML files under _lakefs_tables/ that describe tables.
local internal = require("lakefs/catalogexport/internal")
local path = require("path")
local yaml = require("encoding/yaml")

local FOLDER = "_lakefs_tables/"
local extractor = {}

---@param client table The `lakefs` library.
---@param repository string
---@param ref string
---@return {path: string, physical_address: string}[]
function extractor.list_table_descriptor_entries(client, repository, ref)
  local found = {}
  for page in internal.lakefs_object_pager(client, repository, ref, "", FOLDER, "") do
    for _, object in ipairs(page) do
      local name = object.path:sub(#FOLDER + 1)
      if name:find("%.yaml$") and not path.is_hidden(name) then
        table.insert(found, { path = object.path, physical_address = object.physical_address })
      end
    end
  end
  return found
end

---@param client table The `lakefs` library.
---@param repository string
---@param ref string
---@param file string
---@return {name: string, type: string, path: string, partition_columns: string[]}
function extractor.get_table_descriptor(client, repository, ref, file)
  local status, text = client.get_object(repository, ref, file)
  if status ~= 200 then
    error(("cannot read the table descriptor %s: HTTP %d"):format(file, status), 0)
  end
  local descriptor = yaml.unmarshal(text)
  if type(descriptor) ~= "table" then
    error(file .. " is not a table descriptor", 0)
  end
  descriptor.partition_columns = descriptor.partition_columns or {}
  return descriptor
end

return extractor
