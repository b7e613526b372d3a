//! The `[secret]` section, and the unwrapping of protected values.

use std::path::PathBuf;

use secrecy::ExposeSecret;
use serde::Deserialize;
use toml::Value;

use super::entries::Entries;
use super::{refuse, state_folder};
use crate::exit::Misuse;
use crate::secret;

/// How the keys end whose values may be protected. A database's URL may hold a password.
const SECRET_KEYS: [&str; 3] = [".password", ".token", ".url"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretConfig {
    /// The key of protected values. Unset, `~/.local/state/provstream/secret.key`.
    key_file: Option<PathBuf>,
    /// The keys that hold a secret in the clear, each with its file or variable.
    #[serde(skip)]
    pub plain: Vec<(String, String)>,
}

impl SecretConfig {
    pub fn key_file(&self) -> Result<PathBuf, Misuse> {
        let at_home = || Some(state_folder()?.join("secret.key"));
        let fault = || Misuse("this user has no home folder; set secret.key_file".to_owned());
        self.key_file.clone().or_else(at_home).ok_or_else(fault)
    }

    pub(super) fn unwrap_all(&mut self, entries: &mut Entries) -> Result<(), Misuse> {
        let mut faults = Vec::new();
        for (key, entry) in &mut entries.0 {
            let key = key.join(".");
            if !SECRET_KEYS.iter().any(|end| key.ends_with(end)) {
                continue;
            }
            match &mut entry.value {
                Value::String(text) if secret::is_protected(text) => {
                    match secret::reveal(text, &self.key_file()?) {
                        Ok(clear) => *text = clear.expose_secret().to_owned(),
                        Err(fault) => faults.push(format!("{}: {key}: {fault}", entry.origin)),
                    }
                }
                Value::String(url) if key.ends_with(".url") && !holds_password(url) => {}
                _ => self.plain.push((key, entry.origin.clone())),
            }
        }
        refuse(faults)
    }
}

fn holds_password(url: &str) -> bool {
    let login = url.rsplit_once('@').and_then(|(start, _)| start.split_once("://"));
    login.is_some_and(|(_, login)| login.contains(':')) || url.contains("password=")
}
