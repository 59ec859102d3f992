-- What the exporters share. Scripts that were written for lakeFS use it too, so its names are lakeFS's.
local path = require("path")
local url = require("net/url")

local internal = {}

---@generic T
---@param original T
---@return T
function internal.deepcopy(original)
  if type(original) ~= "table" then
    return original
  end
  local copy = {}
  for key, value in pairs(original) do
    copy[key] = internal.deepcopy(value)
  end
  return setmetatable(copy, getmetatable(original))
end

---@param map table
---@param less? fun(a: any, b: any): boolean
---@return any[]
function internal.sortedKeys(map, less)
  local keys = {}
  for key in pairs(map) do
    table.insert(keys, key)
  end
  table.sort(keys, less)
  return keys
end

---@param id string
---@param length? integer
---@return string
function internal.short_digest(id, length)
  return id:sub(1, length or 6)
end

--- Iterates over the pages of a list, each as its results.
---@param fetch fun(after: string?): integer, table
---@param after? string
---@return fun(): table[]?
function internal.lakefs_paginiated_api(fetch, after)
  local ended = false
  return function()
    if ended then
      return nil
    end
    local status, page = fetch(after)
    if status >= 300 then
      error(("cannot list: %d %s"):format(status, page and page.message or ""), 2)
    end
    ended, after = not page.pagination.has_more, page.pagination.next_offset
    return page.results
  end
end

---@param client table The `lakefs` library.
---@param repository string
---@param ref string
---@param after string
---@param prefix string
---@param delimiter string
---@param page_size? integer
---@return fun(): table[]?
function internal.lakefs_object_pager(client, repository, ref, after, prefix, delimiter, page_size)
  return internal.lakefs_paginiated_api(function(offset)
    return client.list_objects(repository, ref, offset, prefix, delimiter, page_size or 1000)
  end, after)
end

---@param event table The global `action`.
---@return string
function internal.ref_from_branch_or_tag(event)
  return (event.event_type or ""):find("%-tag$") and event.tag_id or event.branch_id
end

---@param uri string
---@return {protocol: string, bucket: string, key: string}
function internal.parse_storage_uri(uri)
  local parts = url.parse(uri)
  return { protocol = parts.scheme, bucket = parts.host, key = (parts.path:gsub("^/", "")) }
end

--- Where the exports of a commit go.
---@param base string
---@param commit string
---@param event table The global `action`.
---@return string
function internal.get_storage_uri_prefix(base, commit, event)
  local ref = internal.ref_from_branch_or_tag(event)
  return path.join("/", base, "_lakefs/exported", ref, internal.short_digest(commit) .. "/")
end

return internal
