//! What a script can `require`.

mod crypto;
mod delta;
mod encoding;
mod lakefs;
pub mod net;
mod parquet;
mod path;
pub mod re2;
mod regexp;
mod s3;
mod strings;
pub mod time;

use mlua::{Error, Function, Lua, MultiValue, Result};

use crate::binding::Library;

type Fill = fn(&Library<'_>) -> Result<()>;

const NATIVE: &[(&str, Fill)] = &[
    ("aws", aws),
    ("azure", |library| left_out(library, "Azure", &["blob_client", "abfss_transform_path"])),
    ("crypto/aes", crypto::aes),
    ("crypto/hmac", crypto::hmac),
    ("crypto/md5", crypto::md5),
    ("crypto/sha256", crypto::sha256),
    ("databricks", |library| left_out(library, "Databricks", &["client"])),
    ("encoding/base64", encoding::base64),
    ("encoding/hex", encoding::hex),
    ("encoding/json", encoding::json),
    ("encoding/parquet", parquet::fill),
    ("encoding/yaml", encoding::yaml),
    ("encoding/z85enc", encoding::z85),
    ("formats", delta::fill),
    ("gcloud", |library| left_out(library, "Google Cloud Storage", &["gs_client"])),
    ("lakefs", lakefs::fill),
    ("lakefs/catalogexport/glue_exporter", |library| {
        left_out(library, "Glue", &["export_glue", "get_full_table_name"])
    }),
    ("lakefs/catalogexport/unity_exporter", |library| left_out(library, "Databricks", &["register_tables"])),
    ("net/http", net::http),
    ("net/url", net::url),
    ("path", path::fill),
    ("regexp", regexp::fill),
    ("strings", strings::fill),
    ("time", time::fill),
    ("uuid", encoding::uuid),
];

macro_rules! modules {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../modules/", $name, ".lua")))),+] };
}

const IN_LUA: &[(&str, &str)] = modules![
    "hook",
    "lakefs/catalogexport/delta_exporter",
    "lakefs/catalogexport/hive",
    "lakefs/catalogexport/internal",
    "lakefs/catalogexport/symlink_exporter",
    "lakefs/catalogexport/table_extractor"
];

pub fn compile(lua: &Lua, name: &str, source: &[u8]) -> Result<Function> {
    lua.load(source).set_name(format!("@{name}")).set_mode(mlua::chunk::ChunkMode::Text).into_function()
}

/// A function that makes the library, if there is one of this name.
pub fn find(lua: &Lua, name: &str) -> Result<Option<Function>> {
    if let Some((_, source)) = IN_LUA.iter().find(|(found, _)| *found == name) {
        return compile(lua, name, source.as_bytes()).map(Some);
    }
    let open = |&(_, fill): &(&str, Fill)| {
        lua.create_function(move |lua, ()| Library::new(lua).and_then(|library| fill(&library).map(|()| library.table)))
    };
    NATIVE.iter().find(|(found, _)| *found == name).map(open).transpose()
}

fn aws(library: &Library<'_>) -> Result<()> {
    library.add("s3_client", s3::client)?;
    left_out(library, "Glue", &["glue_client"])
}

fn left_out(library: &Library<'_>, service: &'static str, names: &[&'static str]) -> Result<()> {
    names.iter().try_for_each(|&name| {
        library.add(name, move |_, _: MultiValue| -> Result<()> {
            Err(Error::runtime(format!("{name} is not supported: Varve has no {service} client yet")))
        })
    })
}
