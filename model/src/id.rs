use std::fmt;
use std::str::FromStr;

use crate::Invalid;

/// 128 random bits, in hexadecimal: a name that nothing else has.
pub fn random_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}

macro_rules! hash_id {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; 32]);

        impl $name {
            pub fn to_vec(self) -> Vec<u8> {
                self.0.to_vec()
            }
        }

        impl TryFrom<&[u8]> for $name {
            type Error = Invalid;

            fn try_from(bytes: &[u8]) -> Result<Self, Invalid> {
                bytes.try_into().map(Self).map_err(|_| Invalid::value($what, &hex::encode(bytes), "it must be 32 bytes"))
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                let mut bytes = [0; 32];
                hex::decode_to_slice(text, &mut bytes)
                    .map_err(|_| Invalid::value($what, text, "it must be 64 hexadecimal digits"))?;
                Ok(Self(bytes))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

hash_id!(
    /// The SHA-256 of a commit's content.
    CommitId,
    "commit id"
);
hash_id!(
    /// The hash of a tree file. A root file's id stands for the whole tree.
    TreeId,
    "tree id"
);

impl TreeId {
    /// The tree with no entries, which has no file.
    pub const EMPTY: Self = Self([0; 32]);
}
