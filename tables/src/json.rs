//! Keeping users' JSON from taking much more memory and time than it has bytes.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use tokio::sync::Semaphore;
use varve_model::Invalid;

use crate::Result;
use crate::limits::{JSON_DEPTH, METADATA_VALUES, OBJECT_VALUES};

/// For all the metadata that this process has parsed at any one time.
static ROOM: Semaphore = Semaphore::const_new(METADATA_VALUES);

/// How many values it has, and how deep they go. What is not JSON is left for its parser to refuse.
fn measure(json: &[u8]) -> (usize, usize) {
    let (mut bytes, mut values, mut depth, mut deepest) = (json.iter(), 1, 0usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            b'{' | b'[' => {
                values += if *byte == b'{' { OBJECT_VALUES } else { 1 };
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
    }
    (values, deepest)
}

/// To be called before it is parsed.
pub fn check(json: &[u8], most_values: usize) -> std::result::Result<(), Invalid> {
    match measure(json) {
        (_, depth) if depth > JSON_DEPTH => Err(Invalid(format!("its JSON is more than {JSON_DEPTH} levels deep"))),
        (values, _) if values > most_values => Err(Invalid(format!(
            "its JSON has more than {most_values} values, where an object counts as {OBJECT_VALUES}"
        ))),
        _ => Ok(()),
    }
}

pub(crate) fn values(json: &[u8]) -> usize {
    measure(json).0
}

/// Runs work that parses that many values, off the runtime. It keeps its room even if its request has gone.
pub(crate) async fn apart<T: Send + 'static>(
    values: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // So that only a few run at once, however small they are.
    let room = ROOM.acquire_many(values.clamp(METADATA_VALUES / 16, METADATA_VALUES) as u32).await;
    let done = tokio::task::spawn_blocking(move || (work(), room).0).await;
    done.map_err(|error| varve_engine::Error::Internal(format!("work on a table has failed: {error}")))?
}

/// A column's type. An untagged enum would copy all that is inside it again at each level.
pub(crate) enum NameOr<T> {
    Name(String),
    Object(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NameOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = NameOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a type's name, or a nested type")
            }

            fn visit_str<E>(self, name: &str) -> std::result::Result<Self::Value, E> {
                Ok(NameOr::Name(name.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> std::result::Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(NameOr::Object)
            }
        }
        deserializer.deserialize_any(Either(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_texts_counts() {
        assert_eq!(measure(br#"[1, {"a": [2, 3]}]"#), (5 + OBJECT_VALUES, 3));
        assert_eq!(measure(br#"["[{,\"[", "\\", "{"]"#), (4, 1));
        assert_eq!(measure(br#"]]"\"#), (1, 0));
    }
}
