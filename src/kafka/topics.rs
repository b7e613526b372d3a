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
        let name = |topic| format!("{}{topic}", kafka.topic_prefix);
        Self {
            raw: name("RawEvents"),
            processed: name("ProcessedEvents"),
            changelog: name("IdentityChangelog"),
            rejected: name("RejectedEvents"),
        }
    }
}
