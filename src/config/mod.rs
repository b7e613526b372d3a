//! The config: a TOML file with the environment laid over it.

mod kafka;
mod log;

use std::path::Path;

use config::{Environment, File, FileFormat};
use serde::Deserialize;

pub use self::kafka::{KafkaConfig, Security};
pub use self::log::{LogConfig, LogFormat};
use crate::exit::Misuse;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub kafka: KafkaConfig,
    pub log: LogConfig,
    pub processor: provstream_actors::Settings,
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self, Misuse> {
        let file = path.map(|path| File::from(path).format(FileFormat::Toml));
        config::Config::builder()
            .add_source(Vec::from_iter(file))
            .add_source(
                Environment::with_prefix("PROVSTREAM").prefix_separator("_").separator("__"),
            )
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| Misuse(format!("config: {error}")))
    }
}
