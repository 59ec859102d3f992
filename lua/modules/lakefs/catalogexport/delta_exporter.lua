-- Writes a Delta table's log again with the physical address of each file, so that a reader needs only the bucket.
local extractor = require("lakefs/catalogexport/table_extractor")
local internal = require("lakefs/catalogexport/internal")
local json = require("encoding/json")
local lakefs = require("lakefs")
local path = require("path")
local url = require("net/url")
local z85 = require("encoding/z85enc")

local exporter = {}

---@param repository string
---@param ref string
---@param folder string
---@param name string With or without ".yaml".
local function descriptor_of(repository, ref, folder, name)
  local file = path.join("/", folder, name:find("%.yaml$") and name or name .. ".yaml")
  return extractor.get_table_descriptor(lakefs, repository, ref, file)
end

--- The path of a deletion vector's file inside its table, unless the vector is in the log itself.
---@param vector table
---@return string?
local function vector_path(vector)
  if vector.storageType == "u" then
    local id, folder = z85.decode_uuid(vector.pathOrInlineDv)
    return (folder == "" and "" or folder .. "/") .. "deletion_vector_" .. id .. ".bin"
  elseif vector.storageType == "p" then
    return vector.pathOrInlineDv
  elseif vector.storageType ~= "i" then
    error("unknown deletion vector storageType " .. tostring(vector.storageType), 0)
  end
end

--- Gives each version's text, oldest first.
---@param log table<number, string[]>
---@param locate fun(file: string): string? The URL of a path inside the table, if it exists.
---@return string[]
local function rewrite(log, locate)
  -- A file that has been vacuumed may be missing, but only if a later version removes it.
  local texts, missing = {}, {}
  for _, version in ipairs(internal.sortedKeys(log)) do
    local lines, removed, added = {}, {}, {}
    for index, line in ipairs(log[version]) do
      local entry = json.unmarshal(line, { null = json.null })
      local kind = (entry.add and "add") or (entry.remove and "remove") or (entry.cdc and "cdc")
      local file = kind and entry[kind]
      if type(file) == "table" then
        local name = url.path_unescape(file.path)
        local address = locate(name)
        ---@type string|false
        local lost = not address and name
        file.path = address or file.path
        local vector = type(file.deletionVector) == "table" and vector_path(file.deletionVector)
        if vector then
          local vector_address = locate(vector)
          if vector_address then
            file.deletionVector.storageType, file.deletionVector.pathOrInlineDv = "p", vector_address
          end
          lost = lost or (not vector_address and vector)
        end
        if kind == "add" then
          added[name] = lost or nil
        elseif kind == "remove" then
          removed[name] = true
        end
        line = json.marshal(entry)
      end
      lines[index] = line:sub(-1) == "\n" and line or line .. "\n"
    end
    for name in pairs(removed) do
      missing[name] = nil
    end
    for name, lost in pairs(added) do
      missing[name] = lost
    end
    table.insert(texts, table.concat(lines))
  end
  local lost = {}
  for index, name in ipairs(internal.sortedKeys(missing)) do
    lost[index] = missing[name]
  end
  if #lost > 0 then
    error("the Delta log names files that were not found: " .. table.concat(lost, " "), 0)
  end
  return texts
end

---@param event table The global `action`.
---@param names string[] Of table descriptors.
---@param write fun(bucket: string, key: string, data: string)
---@param delta_client table From `formats.delta_client`.
---@param descriptors string Their folder.
---@param transform? fun(address: string): string Changes each URL that is written or returned.
---@return table<string, {path: string, metadata: table}>
function exporter.export_delta_log(event, names, write, delta_client, descriptors, transform)
  local repository, commit, exported = event.repository_id, event.commit_id, {}
  if (commit or "") == "" then
    error("the event has no commit to export", 0)
  end
  transform = transform or function(address)
    return address
  end
  for _, name in ipairs(names) do
    local described = descriptor_of(repository, commit, descriptors, name)
    if not described.path or not described.name then
      error("the table descriptor " .. name .. " must have a name and a path", 0)
    end
    local log, metadata = delta_client.get_table(repository, commit, described.path)
    local texts = rewrite(log, function(file)
      local inside = path.join("/", described.path, file)
      local status, stats = lakefs.stat_object(repository, commit, inside)
      if status == 404 then
        return nil
      elseif status ~= 200 then
        error(("cannot stat %s: HTTP %d"):format(inside, status), 0)
      end
      -- The address is not escaped, and a log's paths are.
      local scheme, host, key = json.unmarshal(stats).physical_address:match("^(%w+)://([^/]*)(.*)$")
      return transform(url.build_url(scheme, host, key))
    end)
    local root = path.join("/", internal.get_storage_uri_prefix(event.storage_namespace, commit, event), described.name)
    local place = internal.parse_storage_uri(root)
    for index, text in ipairs(texts) do
      write(place.bucket, ("%s/_delta_log/%020d.json"):format(place.key, index - 1), text)
    end
    exported[name] = { path = transform(root), metadata = metadata }
  end
  return exported
end

--- Those of the tables in which `compare_ref` has changed something since it parted from `ref`.
---@param names string[] Of table descriptors.
---@param descriptors string Their folder.
---@param repository string
---@param ref string
---@param compare_ref string
---@return string[]
function exporter.changed_table_defs(names, descriptors, repository, ref, compare_ref)
  local changed = {}
  for _, name in ipairs(names) do
    local folder = descriptor_of(repository, compare_ref, descriptors, name).path
    if folder then
      folder = folder:gsub("[^/]$", "%0/")
      local status, page = lakefs.diff_refs(repository, ref, compare_ref, "", folder, "", 1)
      if status ~= 200 then
        error(("cannot compare %s with %s: HTTP %d"):format(ref, compare_ref, status), 0)
      end
      if page.results[1] and page.results[1].path:sub(1, #folder) == folder then
        table.insert(changed, name)
      end
    end
  end
  return changed
end

return exporter
