//! The names of our topics.

use crate::config::KafkaConfig;

#[derive(Clone, Debug)]
pub struct Topics {
    pub raw: String,
    pub processed: String,
    pub changelog: String,
    pub rejected: String,
}

impl Topics {
    pub fn of(kafka: &KafkaConfig) -> Self {
        Self::with_prefix(&kafka.topic_prefix)
    }

    pub fn with_prefix(prefix: &str) -> Self {
        let name = |topic| format!("{prefix}{topic}");
        Self {
            raw: name("RawEvents"),
            processed: name("ProcessedEvents"),
            changelog: name("IdentityChangelog"),
            rejected: name("RejectedEvents"),
        }
    }

    pub fn all(&self) -> [&str; 4] {
        [&self.raw, &self.processed, &self.changelog, &self.rejected]
    }

    /// What the processor's transactional ids begin with. The partition's number follows.
    pub fn transactional_id_prefix(&self) -> String {
        format!("{}-", self.changelog)
    }
}
