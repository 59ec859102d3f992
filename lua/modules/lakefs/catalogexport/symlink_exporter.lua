-- Writes a symlink.txt for each partition of a Hive table, with which Athena and Trino read a commit from the bucket.
local extractor = require("lakefs/catalogexport/table_extractor")
local hive = require("lakefs/catalogexport/hive")
local internal = require("lakefs/catalogexport/internal")
local lakefs = require("lakefs")

local exporter = {}

---@class SymlinkOptions
---@field debug? boolean Prints each key.
---@field export_base_uri? string In place of the repository's storage namespace.
---@field skip_trim_obj_base_path? boolean Keeps the table's own path in each key.
---@field writer? fun(bucket: string, key: string, data: string) In place of the client.

---@param s3_client table
---@param descriptor_path string
---@param event table The global `action`.
---@param options? SymlinkOptions
---@return {location: {protocol: string, bucket: string, key: string}}
function exporter.export_s3(s3_client, descriptor_path, event, options)
  options = options or {}
  local repository, commit = event.repository_id, event.commit_id
  local described = extractor.get_table_descriptor(lakefs, repository, commit, descriptor_path)
  if described.type ~= "hive" or not described.name or not described.path then
    error(descriptor_path .. " must have a name, a path and the type hive", 0)
  end
  local base = options.export_base_uri or event.storage_namespace
  local location = internal.parse_storage_uri(internal.get_storage_uri_prefix(base, commit, event))
  local write = options.writer or s3_client.put_object
  -- With its slash, the folder "sales" takes in nothing of "sales_old".
  local folder = described.path:gsub("[^/]$", "%0/")
  for partition, files in hive.extract_partition_pager(lakefs, repository, commit, folder, described.partition_columns) do
    local lines = {}
    for index, file in ipairs(files) do
      lines[index] = file.physical_address .. "\n"
    end
    local below = options.skip_trim_obj_base_path and partition or partition:sub(#folder + 1)
    local key = location.key .. described.name .. "/" .. below .. "symlink.txt"
    if options.debug then
      print(("writing %s://%s/%s"):format(location.protocol, location.bucket, key))
    end
    write(location.bucket, key, table.concat(lines))
  end
  return { location = location }
end

return exporter
