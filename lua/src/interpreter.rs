//! A Lua 5.2 state with the globals of a hook, and without any that reach outside it.

use std::rc::Rc;

use bstr::BString;
use mlua::{Function, Lua, LuaOptions, Result, StdLib, Value, Variadic};

use crate::binding::{self, Library};
use crate::host::Host;
use crate::{libraries, value};

const PRELUDE: &str = include_str!("../modules/prelude.lua");

/// The error is the script's, with its traceback.
pub fn run(host: &Rc<Host>, source: &[u8]) -> std::result::Result<(), String> {
    let run = || {
        let lua = open(host)?;
        let source = source.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(source);
        let result = libraries::compile(&lua, &host.job.name, source).and_then(|script| script.call::<()>(()));
        // Closing it would run the script's finalizers, which may never end.
        std::mem::forget(lua);
        result
    };
    run().map_err(|error| binding::message(&error))
}

fn open(host: &Rc<Host>) -> Result<Lua> {
    let standard = StdLib::TABLE | StdLib::STRING | StdLib::BIT | StdLib::MATH | StdLib::COROUTINE;
    let lua = Lua::new_with(standard, LuaOptions::new())?;
    lua.set_memory_limit(host.job.memory_bytes)?;
    lua.set_app_data(host.clone());
    binding::prepare(&lua)?;
    value::prepare(&lua)?;

    let globals = Library { lua: &lua, table: lua.globals() };
    globals.add("print", print)?;
    globals.add("array", value::mark_as_array)?;
    globals.table.set("action", value::to_lua(&lua, &host.job.action)?)?;
    globals.table.set("args", value::to_lua(&lua, &host.job.args)?)?;
    globals.table.set("username", host.job.username.as_str())?;

    let natives = Library::new(&lua)?;
    natives.add("find", |lua, name: String| libraries::find(lua, &name))?;
    natives.add("traceback", |lua, (text, level): (Option<String>, Option<usize>)| {
        lua.traceback(text.as_deref(), level.unwrap_or(1) + 1)
    })?;
    libraries::compile(&lua, "prelude", PRELUDE.as_bytes())?.call::<()>(natives.table)?;
    Ok(lua)
}

fn print(lua: &Lua, values: Variadic<Value>) -> Result<()> {
    let to_string: Function = lua.globals().get("tostring")?;
    let texts = values.into_iter().map(|value| to_string.call::<BString>(value)).collect::<Result<Vec<_>>>()?;
    let mut line = bstr::join("\t", texts);
    line.push(b'\n');
    Ok(Host::of(lua)?.print(&line)?)
}
