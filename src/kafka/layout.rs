//! The topics as they are on the cluster, and what the processor's guarantees need of them.

use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode;
use uuid::Uuid;

use super::admin::Admin;
use super::explain::RUN_INIT;
use super::native::{TopicDescription, TopicSettings};
use super::topics::Topics;
use crate::config::KafkaConfig;

/// The smallest `max.message.bytes` that fits the largest event with its identifiers.
const MESSAGE_BYTES_NEEDED: u64 = 1_000_000;
/// Kafka's default.
pub const MESSAGE_BYTES: &str = "1048588";
/// Stands for a time without limit, and can still be added to an `Instant`.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const MISSING: RDKafkaErrorCode = RDKafkaErrorCode::UnknownTopicOrPartition;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub partitions: i32,
    pub raw_topic_id: Uuid,
    pub changelog_id: Uuid,
    /// `None` keeps events for ever.
    pub raw_retention: Option<Duration>,
    /// How long the changelog keeps a tombstone.
    pub delete_retention: Duration,
}

/// Every fault found, each with its cure. Unlike an outage, it will not pass by itself.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct WrongLayout(pub Vec<String>);

/// Fails with [`WrongLayout`], or with `Refused` or `Away` from [`super::explain`].
pub fn check(kafka: &KafkaConfig) -> anyhow::Result<Layout> {
    check_with(&Admin::new(kafka)?)
}

/// As [`check`], on a client that is kept: five small requests.
pub fn check_with(admin: &Admin) -> anyhow::Result<Layout> {
    Ok(Survey::take(admin)?.layout(admin.kafka())?)
}

pub struct Topic {
    pub name: String,
    pub description: TopicDescription,
    pub settings: TopicSettings,
}

impl Topic {
    pub fn setting(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", String::as_str)
    }

    /// `None` for Kafka's -1, which means "no limit".
    pub fn limit(&self, key: &str) -> Option<u64> {
        self.setting(key).parse().ok()
    }

    /// Says what harm a setting does, and gives the command that changes it to `wanted`.
    pub fn complaint(&self, kafka: &KafkaConfig, key: &str, wanted: &str, harm: &str) -> String {
        let (name, found, tool) = (&self.name, self.setting(key), kafka_tool(kafka, "configs"));
        let cure = format!("{tool} --alter --topic {name} --add-config {key}={wanted}");
        format!("topic {name} has {key}={found}, so {harm}; run: {cure}")
    }
}

/// The start of a command line for one of Kafka's own tools.
pub fn kafka_tool(kafka: &KafkaConfig, tool: &str) -> String {
    let brokers = &kafka.brokers;
    format!("kafka-{tool}.sh --bootstrap-server {brokers} --command-config admin.properties")
}

/// Those of our topics that exist.
pub struct Survey {
    names: Topics,
    found: Vec<Topic>,
}

impl Survey {
    pub fn take(admin: &Admin) -> anyhow::Result<Self> {
        let names = Topics::of(admin.kafka());
        let answers =
            admin.ask("describe the topics", |cluster| cluster.describe_topics(&names.all()))?;
        let mut found = Vec::new();
        for (name, answer) in answers {
            let doing = format!("describe topic {name} and its settings");
            let whole = match answer {
                Ok(description) => admin
                    .ask(&doing, |cluster| match cluster.topic_settings(&name) {
                        Err(failure) if failure.code != MISSING => Err(failure),
                        settings => Ok(settings),
                    })?
                    .map(|settings| Topic { name, description, settings }),
                Err(failure) => Err(failure),
            };
            match whole {
                Ok(topic) => found.push(topic),
                Err(failure) if failure.code == MISSING => {}
                Err(failure) => return Err(admin.explain(&doing, &failure)),
            }
        }
        Ok(Self { names, found })
    }

    pub fn get(&self, name: &str) -> Option<&Topic> {
        self.found.iter().find(|topic| topic.name == name)
    }

    pub fn layout(&self, kafka: &KafkaConfig) -> Result<Layout, WrongLayout> {
        let Topics { raw, changelog, .. } = &self.names;
        let mut faults = self.faults(kafka);
        let mut missing = self.names.all().to_vec();
        missing.retain(|name| self.get(name).is_none());
        if !missing.is_empty() {
            faults.insert(0, format!("there is no topic {}; {RUN_INIT}", missing.join(", ")));
        }
        let (Some(raw), Some(state), []) = (self.get(raw), self.get(changelog), &faults[..]) else {
            return Err(WrongLayout(faults));
        };
        Ok(Layout {
            partitions: raw.description.partitions,
            raw_topic_id: raw.description.id,
            changelog_id: state.description.id,
            raw_retention: raw.limit("retention.ms").map(Duration::from_millis),
            delete_retention: state
                .limit("delete.retention.ms")
                .map_or(CENTURY, Duration::from_millis),
        })
    }

    /// What is wrong with the topics that exist.
    pub fn faults(&self, kafka: &KafkaConfig) -> Vec<String> {
        let Topics { raw, processed, changelog, rejected } = &self.names;
        let mut faults = Vec::new();
        for name in [processed, changelog] {
            if let (Some(raw), Some(topic)) = (self.get(raw), self.get(name)) {
                faults.extend(count_mismatch(kafka, raw, topic));
            }
        }
        let keeps_one = "Kafka would keep only each agent's last event";
        for (name, key, needed, harm) in [
            (
                raw,
                "message.timestamp.type",
                "LogAppendTime",
                "hosts would set the processor's clock",
            ),
            (raw, "cleanup.policy", "delete", keeps_one),
            (processed, "cleanup.policy", "delete", keeps_one),
            (changelog, "cleanup.policy", "compact", "Kafka may delete live identities"),
            (rejected, "cleanup.policy", "delete", "Kafka would refuse records without a key"),
        ] {
            if let Some(topic) = self.get(name).filter(|topic| topic.setting(key) != needed) {
                faults.push(topic.complaint(kafka, key, needed, harm));
            }
        }
        let (key, harm) = ("max.message.bytes", "a large event would not fit");
        for topic in &self.found {
            if topic.limit(key).is_some_and(|found| found < MESSAGE_BYTES_NEEDED) {
                faults.push(topic.complaint(kafka, key, MESSAGE_BYTES, harm));
            }
        }
        faults
    }
}

fn count_mismatch(kafka: &KafkaConfig, raw: &Topic, topic: &Topic) -> Option<String> {
    let (needed, found) = (raw.description.partitions, topic.description.partitions);
    let (raw, name, tool) = (&raw.name, &topic.name, kafka_tool(kafka, "topics"));
    let cure = match found.cmp(&needed) {
        std::cmp::Ordering::Equal => return None,
        std::cmp::Ordering::Less => format!("{tool} --alter --topic {name} --partitions {needed}"),
        std::cmp::Ordering::Greater => format!("{tool} --alter --topic {raw} --partitions {found}"),
    };
    Some(format!(
        "topic {name} has {found} partitions and {raw} has {needed}, but the counts must match. \
         When the count of {raw} changes, agents move to other partitions and their identities do \
         not follow. To accept that, run: {cure}"
    ))
}
