//! The `[kafka]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaConfig {
    pub brokers: String,
    pub security: Security,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub ca_file: Option<PathBuf>,
    /// Goes before every topic and default group name.
    pub topic_prefix: String,
    /// Further librdkafka settings.
    pub client: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Security {
    SaslSsl,
    Plaintext,
}

impl Default for KafkaConfig {
    fn default() -> Self {
        Self {
            brokers: "localhost:9093".to_owned(),
            security: Security::SaslSsl,
            username: None,
            password: None,
            ca_file: None,
            topic_prefix: String::new(),
            client: BTreeMap::new(),
        }
    }
}
