//! The key file: one line, a label with its version and then 32 bytes in hex.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use chacha20poly1305::{KeyInit, XChaCha20Poly1305};

use super::Fault;
use crate::text_file;

const LABEL: &str = "provstream-key-1:";

pub(super) struct Key {
    /// Tells "made under another key" from "altered".
    pub id: String,
    pub cipher: XChaCha20Poly1305,
}

impl Key {
    pub fn load(path: &Path) -> Result<Self, Fault> {
        let unusable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => Fault::NoKey(path.into()),
            ErrorKind::InvalidData => Fault::DamagedKey(path.into()),
            _ => Fault::Unusable(path.into(), error),
        };
        let file = File::open(path).map_err(unusable)?;
        let text = io::read_to_string((&file).take(1024)).map_err(unusable)?;
        let mut bytes = [0; 32];
        let digits = text.trim().strip_prefix(LABEL).unwrap_or_default();
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| Fault::DamagedKey(path.into()))?;
        if file.metadata().map_err(unusable)?.permissions().mode() & 0o077 != 0 {
            return Err(Fault::ExposedKey(path.into()));
        }
        let id = hex::encode(&openssl::sha::sha256(&bytes)[..4]);
        Ok(Self { id, cipher: XChaCha20Poly1305::new(&bytes.into()) })
    }

    pub fn load_or_make(path: &Path) -> Result<Self, Fault> {
        if !path.exists() {
            let text = format!("{LABEL}{}\n", hex::encode(rand::random::<[u8; 32]>()));
            match text_file::create_private(path, &text) {
                // Another process was first, and its key serves.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.map_err(|error| Fault::Unusable(path.into(), error))?,
            }
        }
        Self::load(path)
    }
}
