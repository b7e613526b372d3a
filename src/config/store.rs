//! The `[store]` section.

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;

use super::KafkaConfig;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, with `sslmode` and `sslrootcert` as in libpq.
    pub url: Option<SecretString>,
    /// How long an event is kept after it was stored. Unset keeps everything.
    #[serde(with = "humantime_serde")]
    pub retention: Option<Duration>,
    /// Writers of one database share a group. Another database needs another.
    pub group: Option<String>,
    /// Members of the group in this process, each with a connection of its own.
    pub writers: Option<usize>,
    /// For `/metrics` and the health routes. Any address but loopback needs `token`.
    pub listen: Option<String>,
    pub token: Option<SecretString>,
}

impl StoreConfig {
    pub fn group(&self, kafka: &KafkaConfig) -> String {
        self.group.clone().unwrap_or_else(|| format!("{}database", kafka.topic_prefix))
    }

    /// One connection keeps only one of the server's cores busy, and idles while its writer works.
    pub fn writers(&self) -> usize {
        self.writers.unwrap_or(2)
    }

    pub(super) fn faults(&self) -> Vec<String> {
        const DAY: Duration = Duration::from_secs(86_400);
        let mut faults = Vec::new();
        if let Some(odd) = self.retention.filter(|time| !(DAY..=DAY * 36_525).contains(time)) {
            faults.push(format!(
                "store.retention is {}; set it between 1d and 100y (m is minutes, M months), or \
                 remove it to keep everything",
                humantime::format_duration(odd)
            ));
        }
        if self.group.as_deref().is_some_and(|group| group.trim().is_empty()) {
            faults.push("store.group is empty; name a group, or remove the key".to_owned());
        }
        if !(1..=64).contains(&self.writers()) {
            faults.push(format!("store.writers is {}; set it between 1 and 64", self.writers()));
        }
        faults
    }
}
