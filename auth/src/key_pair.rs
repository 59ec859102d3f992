use rand::distr::{Alphanumeric, SampleString};
use varve_model::Invalid;

const ID_BYTES: usize = 128;
const SECRET_BYTES: usize = 256;

/// An access key. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct KeyPair {
    id: String,
    secret: String,
}

/// An id has to fit in a Basic header, which splits at ':', and in a signature's scope, which splits at '/'.
pub(crate) fn is_key_id(id: &str) -> bool {
    (1..=ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl KeyPair {
    pub fn new(id: String, secret: String) -> Result<Self, Invalid> {
        if !is_key_id(&id) {
            return Err(Invalid::value(
                "access key id",
                &id,
                format_args!("use 1 to {ID_BYTES} letters, digits, '-', '_' and '.'"),
            ));
        }
        if !(1..=SECRET_BYTES).contains(&secret.len()) || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = format!("use 1 to {SECRET_BYTES} printable ASCII characters, with no space or line break");
            return Err(Invalid(format!("invalid secret access key: {rule}")));
        }
        Ok(Self { id, secret })
    }

    /// With the lengths of Amazon's keys, which some clients expect.
    pub fn generate() -> Self {
        let random = |length| Alphanumeric.sample_string(&mut rand::rng(), length);
        Self { id: format!("VARVE{}", random(15).to_ascii_uppercase()), secret: random(40) }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }
}
