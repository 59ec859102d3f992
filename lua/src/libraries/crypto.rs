//! `crypto/*`. All give raw bytes, but for MD5, which lakeFS gives in hexadecimal.

use aws_lc_rs::cipher::{
    self, DecryptionContext, EncryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey,
};
use aws_lc_rs::{digest, hmac};
use bstr::BString;
use md5::{Digest, Md5};
use mlua::{Error, Result};

use crate::binding::Library;

const BLOCK_BYTES: usize = 16;

pub fn sha256(library: &Library<'_>) -> Result<()> {
    library.add("digest", |lua, data: BString| lua.create_string(digest::digest(&digest::SHA256, &data)))
}

pub fn md5(library: &Library<'_>) -> Result<()> {
    library.add("digest", |_, data: BString| Ok(hex::encode(Md5::digest(&*data))))
}

pub fn hmac(library: &Library<'_>) -> Result<()> {
    for (name, algorithm) in [("sign_sha256", hmac::HMAC_SHA256), ("sign_sha1", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY)] {
        library.add(name, move |lua, (message, key): (BString, BString)| {
            lua.create_string(hmac::sign(&hmac::Key::new(algorithm, &key), &message))
        })?;
    }
    Ok(())
}

fn aes_key(key: &[u8]) -> Result<cipher::UnboundCipherKey> {
    let algorithm = match key.len() {
        16 => &cipher::AES_128,
        24 => &cipher::AES_192,
        32 => &cipher::AES_256,
        other => return Err(Error::runtime(format!("an AES key has 16, 24 or 32 bytes, and not {other}"))),
    };
    cipher::UnboundCipherKey::new(algorithm, key).map_err(Error::runtime)
}

/// A ciphertext starts with its initialization vector.
pub fn aes(library: &Library<'_>) -> Result<()> {
    library.add("encryptCBC", |lua, (key, text): (BString, BString)| {
        let key = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(&key)?).map_err(Error::runtime)?;
        let (vector, mut text) = (rand::random::<[u8; BLOCK_BYTES]>(), Vec::from(text));
        key.less_safe_encrypt(&mut text, EncryptionContext::Iv128(vector.into())).map_err(Error::runtime)?;
        lua.create_string([&vector[..], &text].concat())
    })?;
    library.add("decryptCBC", |lua, (key, mut text): (BString, BString)| {
        let key = PaddedBlockDecryptingKey::cbc_pkcs7(aes_key(&key)?).map_err(Error::runtime)?;
        let wrong = || Error::runtime("cannot decrypt: the key or the ciphertext is wrong");
        let (vector, text) = text.split_first_chunk_mut::<BLOCK_BYTES>().ok_or_else(wrong)?;
        lua.create_string(key.decrypt(text, DecryptionContext::Iv128((*vector).into())).map_err(|_| wrong())?)
    })
}
