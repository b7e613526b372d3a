//! The `[log]` section.

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(variant_identifier, rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    /// One object a line.
    Json,
}
