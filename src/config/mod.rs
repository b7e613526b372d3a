//! The config: a TOML file with the environment laid over it.

mod client;
mod endpoint;
mod entries;
mod kafka;
mod log;
mod processor;
mod secret;
mod store;

use std::path::{Path, PathBuf};

use serde::Deserialize;

pub use self::endpoint::{DebugConfig, MonitorConfig};
use self::entries::Entries;
pub use self::kafka::{KafkaConfig, Security};
pub use self::log::{LogConfig, LogFormat};
pub use self::secret::SecretConfig;
pub use self::store::StoreConfig;
use crate::exit::Misuse;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub debug: DebugConfig,
    pub kafka: KafkaConfig,
    pub log: LogConfig,
    pub monitor: MonitorConfig,
    pub processor: provstream_actors::Settings,
    pub secret: SecretConfig,
    pub store: StoreConfig,
}

impl Config {
    /// With its secrets unwrapped.
    pub fn load(path: Option<&Path>) -> Result<Self, Misuse> {
        Self::unwrapped(Entries::read(path, std::env::vars_os())?)
    }

    /// Another role's file, which this process's environment is not meant for.
    pub fn load_file_alone(path: &Path) -> Result<Self, Misuse> {
        Self::unwrapped(Entries::read(Some(path), [])?)
    }

    /// Leaves protected values as they are, so that one whose key is lost can be replaced.
    pub fn load_wrapped(path: Option<&Path>) -> Result<Self, Misuse> {
        Self::checked(&Entries::read(path, std::env::vars_os())?)
    }

    fn unwrapped(mut entries: Entries) -> Result<Self, Misuse> {
        let mut secret = Self::checked(&entries)?.secret;
        secret.unwrap_all(&mut entries)?;
        Ok(Self { secret, ..entries.deserialize()? })
    }

    fn checked(entries: &Entries) -> Result<Self, Misuse> {
        let config: Self = entries.deserialize()?;
        let mut faults = config.kafka.faults();
        faults.extend(client::faults(&config.kafka.client));
        faults.extend(processor::faults(&config.processor, &config.kafka));
        faults.extend(config.store.faults());
        refuse(faults).map(|()| config)
    }
}

/// Where keys and checkpoints are kept by default. `None` for a user with no home folder.
pub fn state_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".local/state/provstream"))
}

/// Reports all faults at once.
fn refuse(faults: Vec<String>) -> Result<(), Misuse> {
    match &faults[..] {
        [] => Ok(()),
        [fault] => Err(Misuse(format!("config: {fault}"))),
        _ => Err(Misuse(format!("config:\n  {}", faults.join("\n  ")))),
    }
}

#[cfg(test)]
mod tests;
