//! Secrets at rest.
//!
//! A protected value reads `protected:SCHEME:…`. The one scheme so far is `key1`: after it come the
//! id of a key file, a colon, and in Base64 a nonce with the XChaCha20-Poly1305 ciphertext. Another
//! platform's store, such as Windows' DPAPI, would be another scheme.

mod key;

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use chacha20poly1305::aead::Aead;
use secrecy::{ExposeSecret, SecretString};

use self::key::Key;
use crate::text_file;

const MARK: &str = "protected:";
const SCHEME: &str = "key1";
const NONCE_BYTES: usize = 24;
const MAX_PASSWORD_BYTES: usize = 4096;
const PROTECT_AGAIN: &str = "run `provstream secret protect` here, as the user who runs this \
                             command, and put its output in the config";

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "it was protected on another machine or by another user: there is no key at {0}; \
         {PROTECT_AGAIN}"
    )]
    NoKey(PathBuf),
    #[error(
        "it was protected on another machine or by another user, or has been altered: it does not \
         belong to the key at {0}; {PROTECT_AGAIN}"
    )]
    OtherKey(PathBuf),
    #[error("the protected value has been altered or cut short; {PROTECT_AGAIN}")]
    Altered,
    #[error(
        "the protected value has been altered, or is in a form that only a newer provstream or \
         another platform reads; {PROTECT_AGAIN}"
    )]
    UnknownScheme,
    #[error("other users have access to the key at {0}; run: chmod 600 {0}")]
    ExposedKey(PathBuf),
    #[error("{0} is damaged, or is no key of this version; move it away, then {PROTECT_AGAIN}")]
    DamagedKey(PathBuf),
    #[error("cannot use the key at {0}: {1}; run as its owner, or set secret.key_file")]
    Unusable(PathBuf, io::Error),
}

pub fn is_protected(text: &str) -> bool {
    text.trim_start().starts_with(MARK)
}

/// Makes the key file if there is none.
pub fn protect(secret: &SecretString, key_file: &Path) -> Result<String, Fault> {
    let key = Key::load_or_make(key_file)?;
    let nonce: [u8; NONCE_BYTES] = rand::random();
    let sealed = key.cipher.encrypt(&nonce.into(), secret.expose_secret().as_bytes());
    let sealed = sealed.expect("only a text of 256 GiB is refused");
    Ok(format!("{MARK}{SCHEME}:{}:{}", key.id, BASE64.encode([&nonce[..], &sealed].concat())))
}

pub fn reveal(protected: &str, key_file: &Path) -> Result<SecretString, Fault> {
    let (key_id, data) = match protected.trim().split(':').collect::<Vec<_>>()[..] {
        [_, SCHEME, key_id, data] => (key_id, data),
        [_, SCHEME, ..] => return Err(Fault::Altered),
        _ => return Err(Fault::UnknownScheme),
    };
    let key = Key::load(key_file)?;
    if key.id != key_id {
        return Err(Fault::OtherKey(key_file.into()));
    }
    let open = || {
        let data = BASE64.decode(data).ok()?;
        let (nonce, sealed) = data.split_first_chunk::<NONCE_BYTES>()?;
        String::from_utf8(key.cipher.decrypt(nonce.into(), sealed).ok()?).ok()
    };
    open().map(Into::into).ok_or(Fault::Altered)
}

/// The first line, without its line ending.
pub fn read_password(source: impl Read) -> io::Result<SecretString> {
    let text = BufReader::new(text_file::decode(source));
    match text.take(MAX_PASSWORD_BYTES as u64 + 2).lines().next().transpose()?.unwrap_or_default() {
        line if line.is_empty() => Err(io::Error::other("the first line holds no password")),
        line if line.len() > MAX_PASSWORD_BYTES => {
            Err(io::Error::other(format!("a password has at most {MAX_PASSWORD_BYTES} bytes")))
        }
        line if is_protected(&line) => {
            Err(io::Error::other("it is protected already; give the password itself"))
        }
        line => Ok(line.into()),
    }
}

#[cfg(test)]
mod tests;
