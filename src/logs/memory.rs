//! What `ship` remembers from one run to the next: small versioned JSON files.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

const VERSION: u32 = 1;

/// A map that can be remembered.
pub(super) type Map<K, V> = std::collections::HashMap<K, V, hashbrown::DefaultHashBuilder>;

/// The default remembers nothing.
#[derive(Clone, Default)]
pub struct Memory {
    folder: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

impl Memory {
    pub fn in_folder(folder: PathBuf) -> anyhow::Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.and_then(|()| tempfile::tempfile_in(&folder)).with_context(|| {
            format!(
                "cannot keep state in {}; name another place with --state-dir",
                folder.display()
            )
        })?;
        Ok(Self { folder: Some(folder) })
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(name))
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<Option<T>> {
        let Some(path) = self.path(name) else { return Ok(None) };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let corrupt = || {
            format!("{} is corrupt; delete it, and the log is sent from its start", path.display())
        };
        let file: Versioned<&RawValue> = serde_json::from_slice(&bytes).with_context(corrupt)?;
        ensure!(
            file.version == VERSION,
            "{} has format version {}, and this build reads {VERSION}; upgrade provstream",
            path.display(),
            file.version
        );
        serde_json::from_str(file.state.get()).with_context(corrupt)
    }

    /// Replaces the file as a whole or not at all, and returns its size.
    pub fn save(&self, name: &str, state: &impl Serialize) -> anyhow::Result<usize> {
        let Some(folder) = &self.folder else { return Ok(0) };
        let bytes = serde_json::to_vec(&Versioned { version: VERSION, state })?;
        let write = || {
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(&bytes)?;
            file.as_file().sync_all()?;
            anyhow::Ok(file.persist(folder.join(name))?)
        };
        write().with_context(|| format!("cannot write {}", folder.join(name).display()))?;
        Ok(bytes.len())
    }
}
