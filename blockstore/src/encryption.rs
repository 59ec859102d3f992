use std::str::FromStr;

use varve_model::Invalid;

/// S3's server-side encryption, for every file that Varve writes there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Encryption {
    /// With keys that S3 manages.
    S3,
    /// With a KMS key, by its id or ARN, or else with the account's key for S3.
    Kms(Option<String>),
}

impl FromStr for Encryption {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.strip_prefix("aws:kms:") {
            None if text.eq_ignore_ascii_case("aes256") => Ok(Self::S3),
            None if text == "aws:kms" => Ok(Self::Kms(None)),
            Some(key) if !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self::Kms(Some(key.to_owned())))
            }
            _ => Err(Invalid::value("encryption", text, "it must be aes256, aws:kms or aws:kms:<key id or ARN>")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        let arn = "arn:aws:kms:eu-west-1:111122223333:key/1234";
        assert_eq!("AES256".parse::<Encryption>().unwrap(), Encryption::S3);
        assert_eq!("aws:kms".parse::<Encryption>().unwrap(), Encryption::Kms(None));
        assert_eq!(format!("aws:kms:{arn}").parse::<Encryption>().unwrap(), Encryption::Kms(Some(arn.into())));
        for text in ["", "kms", "aws:kms:", "aws:kms:a b", "aws:kms:a\n", "aes256:key"] {
            assert!(text.parse::<Encryption>().is_err(), "{text}");
        }
    }
}
