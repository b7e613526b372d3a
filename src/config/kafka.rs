//! The `[kafka]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

use crate::exit::Misuse;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaConfig {
    /// `host:port`, or several with commas between them.
    pub brokers: String,
    pub security: Security,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    /// The CA that signed the brokers' certificates, as PEM. Unset, the system's CAs.
    pub ca_file: Option<PathBuf>,
    /// Goes before every topic and default group name.
    pub topic_prefix: String,
    /// Further librdkafka settings.
    pub client: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
// As an identifier, so that a wrong value is answered with the right ones.
#[serde(variant_identifier, rename_all = "snake_case")]
pub enum Security {
    #[serde(alias = "SASL_SSL")]
    SaslSsl,
    #[serde(alias = "PLAINTEXT")]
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

impl KafkaConfig {
    /// The name that the brokers know this client by.
    pub fn user(&self) -> &str {
        match (self.security, &self.username) {
            (Security::SaslSsl, Some(username)) => username,
            _ => "ANONYMOUS",
        }
    }

    pub(super) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let is_address = |broker: &str| {
            let (host, port) = broker.trim().rsplit_once(':').unwrap_or_default();
            !host.is_empty() && !host.contains(['/', '@', ' ', ';']) && port.parse::<u16>().is_ok()
        };
        if !self.brokers.split(',').all(is_address) {
            faults.push("kafka.brokers: write HOST:PORT, or several with commas between them");
        }
        // Kafka allows a topic's name 249 of these.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if self.topic_prefix.len() > 200 || !self.topic_prefix.chars().all(is_allowed) {
            faults.push("kafka.topic_prefix: use at most 200 of A-Z, a-z, 0-9, '.', '_' and '-'");
        }
        faults.into_iter().map(str::to_owned).collect()
    }

    /// Not checked on loading, since some commands never connect.
    pub fn require_login(&self) -> Result<(), Misuse> {
        let missing = match (self.security, &self.username, &self.password) {
            (Security::Plaintext, ..) | (_, Some(_), Some(_)) => return Ok(()),
            (_, None, _) => "kafka.username",
            (_, _, None) => "kafka.password",
        };
        Err(Misuse(format!(
            "config: {missing} is not set; pass --config with the file that `provstream init` \
             wrote for this role or, for a cluster without TLS and logins, set kafka.security = \
             \"plaintext\""
        )))
    }
}
