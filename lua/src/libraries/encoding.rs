//! `encoding/*` but for Parquet, and `uuid`.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bstr::{BString, ByteSlice};
use mlua::{Error, Result, Table, Value};
use serde::Serialize;
use serde_json::Value as Json;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::binding::Library;
use crate::host::Host;
use crate::value::{to_json, to_lua, to_lua_with};

/// Sixteen bytes in Z85.
const UUID_CHARACTERS: usize = 20;

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text)
}

pub fn json(library: &Library<'_>) -> Result<()> {
    library.table.set("null", Value::NULL)?;
    // The text ends with a line break, as in lakeFS, whose scripts join such texts into files.
    library.add("marshal", |_, (value, options): (Value, Option<Table>)| {
        let option =
            |name| options.as_ref().map_or(Ok(None), |it| it.get(name)).map(Option::<String>::unwrap_or_default);
        let (json, prefix, indent, mut text) = (to_json(&value)?, option("prefix")?, option("indent")?, Vec::new());
        match prefix.is_empty() && indent.is_empty() {
            true => serde_json::to_writer(&mut text, &json),
            false => json
                .serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(indent.as_bytes()))),
        }
        .map_err(Error::runtime)?;
        Ok(BString::from([text.replace("\n", format!("\n{prefix}")), b"\n".to_vec()].concat()))
    })?;
    library.add("unmarshal", |lua, (text, options): (BString, Option<Table>)| {
        let json = serde_json::from_slice(without_bom(&text));
        let json: Json = json.map_err(|error| Error::runtime(format!("invalid JSON: {error}")))?;
        to_lua_with(lua, &json, &options.map_or(Ok(Value::Nil), |options| options.get("null"))?)
    })
}

pub fn yaml(library: &Library<'_>) -> Result<()> {
    library.add("marshal", |_, value: Value| serde_saphyr::to_string(&to_json(&value)?).map_err(Error::runtime))?;
    library.add("unmarshal", |lua, text: String| {
        let documents: Vec<Json> = crate::yaml::parse(&text, Host::of(lua)?.job.memory_bytes).map_err(|fault| {
            let line = fault.line.map(|line| format!(" on line {line}")).unwrap_or_default();
            Error::runtime(format!("invalid YAML{line}: {}", fault.cause))
        })?;
        to_lua(lua, documents.first().unwrap_or(&Json::Null))
    })
}

pub fn base64(library: &Library<'_>) -> Result<()> {
    for (encode, decode, engine) in [("encode", "decode", &STANDARD), ("url_encode", "url_decode", &URL_SAFE_NO_PAD)] {
        library.add(encode, move |_, data: BString| Ok(engine.encode(&*data)))?;
        library.add(decode, move |lua, mut text: BString| {
            text.retain(|byte| !b"\r\n".contains(byte));
            lua.create_string(
                engine.decode(&*text).map_err(|error| Error::runtime(format!("invalid base64: {error}")))?,
            )
        })?;
    }
    Ok(())
}

pub fn hex(library: &Library<'_>) -> Result<()> {
    library.add("encode", |_, data: BString| Ok(hex::encode(&*data)))?;
    library.add("decode", |lua, text: BString| {
        lua.create_string(hex::decode(&*text).map_err(|error| Error::runtime(format!("invalid hex: {error}")))?)
    })
}

fn hyphenated(bytes: [u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}

/// For the path of a Delta table's deletion vector: a folder, and then a UUID.
pub fn z85(library: &Library<'_>) -> Result<()> {
    library.add("decode_uuid", |_, text: BString| {
        let (folder, encoded) = text.split_at(text.len().saturating_sub(UUID_CHARACTERS));
        let bytes = z85::decode(encoded).ok().and_then(|bytes| bytes.try_into().ok());
        Ok((
            hyphenated(bytes.ok_or_else(|| Error::runtime("it does not end with a UUID in Z85"))?),
            BString::from(folder),
        ))
    })
}

pub fn uuid(library: &Library<'_>) -> Result<()> {
    library.add("new", |_, ()| {
        let mut bytes: [u8; 16] = rand::random();
        // Version 4, and RFC 9562's variant.
        (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x40, bytes[8] & 0x3F | 0x80);
        Ok(hyphenated(bytes))
    })
}
