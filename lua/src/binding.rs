//! Tables of functions that are written in Rust. Their errors are strings with the caller's line, as Lua's own are.

use mlua::{Error, FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Result, Table, Value};

const RAISING: &str = "raising";
/// `finish` is a tail call, so the second level is the script's.
const RAISING_SOURCE: &str = "
    local error = error
    local function finish(ok, ...) if ok then return ... end error((...), 2) end
    return function(f) return function(...) return finish(f(...)) end end";

pub fn prepare(lua: &Lua) -> Result<()> {
    lua.set_named_registry_value(RAISING, lua.load(RAISING_SOURCE).set_name("=library").eval::<Function>()?)
}

pub fn message(error: &Error) -> String {
    match error {
        Error::RuntimeError(text) | Error::SyntaxError { message: text, .. } => text.clone(),
        Error::CallbackError { cause, .. } => message(cause),
        Error::MemoryError(_) => "not enough memory: the script has used all of --hook-memory-mib".to_owned(),
        other => other.to_string(),
    }
}

pub struct Library<'a> {
    pub lua: &'a Lua,
    pub table: Table,
}

impl<'a> Library<'a> {
    pub fn new(lua: &'a Lua) -> Result<Self> {
        Ok(Self { lua, table: lua.create_table()? })
    }

    pub fn add<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &'static str,
        function: impl Fn(&Lua, A) -> Result<R> + 'static,
    ) -> Result<()> {
        let call = move |lua: &Lua, arguments| {
            A::from_lua_args(arguments, 1, Some(name), lua).and_then(|it| function(lua, it))
        };
        self.add_untyped(name, Box::new(move |lua, arguments| call(lua, arguments)?.into_lua_multi(lua)))
    }

    fn add_untyped(&self, name: &str, function: Box<Untyped>) -> Result<()> {
        let reporting = self.lua.create_function(move |lua, arguments| match function(lua, arguments) {
            Ok(mut results) => {
                results.push_front(Value::Boolean(true));
                Ok(results)
            }
            Err(error) => (false, message(&error)).into_lua_multi(lua),
        })?;
        self.table.set(name, self.lua.named_registry_value::<Function>(RAISING)?.call::<Function>(reporting)?)
    }
}

type Untyped = dyn Fn(&Lua, MultiValue) -> Result<MultiValue>;
