-- Runs before every script: removes what reaches outside, and gives `require` the libraries.

---@type {find: (fun(name: string): function?), traceback: function}
local natives = ...
local globals = _ENV --[[@as table<string, any>]]
local load_any = load

globals.dofile, globals.loadfile, globals.loadstring = nil, nil, nil
globals.debug = { traceback = natives.traceback }
globals.package = { loaded = {}, preload = {} }
for _, name in ipairs({ "_G", "bit32", "coroutine", "debug", "math", "package", "string", "table" }) do
  package.loaded[name] = globals[name]
end

--- Lua does not verify bytecode, so only text is loaded.
---@param chunk string|function
---@param name? string
globals.load = function(chunk, name, _, ...)
  return load_any(chunk, name, "t", ...)
end

---@param name string
---@return any
globals.require = function(name)
  local loaded = package.loaded
  if not loaded[name] then
    local open = package.preload[name] or natives.find((name:gsub("%.", "/")))
    if not open then
      error("module '" .. name .. "' not found", 2)
    end
    loaded[name] = open(name) or loaded[name] or true
  end
  return loaded[name]
end
