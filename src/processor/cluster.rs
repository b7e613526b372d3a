//! What the processor must know of its topics, at the start and while it runs.

use std::sync::Arc;

use provstream_actors::log::{LogError, LogResult};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use uuid::Uuid;

use crate::config::KafkaConfig;
use crate::kafka::admin::Admin;
use crate::kafka::explain;
use crate::kafka::layout::{Layout, Survey};
use crate::kafka::topics::Topics;
use crate::kafka::watch::Watch;

pub struct Cluster {
    pub kafka: KafkaConfig,
    pub topics: Topics,
    /// As it was at the start.
    pub layout: Layout,
    /// The context of every client.
    pub watch: Watch,
    admin: Admin,
}

impl Cluster {
    pub fn connect(kafka: &KafkaConfig) -> anyhow::Result<Arc<Self>> {
        let (admin, topics) = (Admin::new(kafka)?, Topics::of(kafka));
        let layout = admin.insist(|| Survey::take(&admin))?.layout(kafka)?;
        Ok(Arc::new(Self { kafka: kafka.clone(), topics, layout, watch: Watch::new(kafka), admin }))
    }

    /// The id that RawEvents has now.
    pub fn input(&self) -> LogResult<Uuid> {
        let (raw, doing) = (&self.topics.raw, format!("describe topic {}", self.topics.raw));
        let describe = || self.admin.ask(&doing, |cluster| cluster.describe_topics(&[raw]));
        let mut answers = self.admin.insist(describe).map_err(classify)?;
        match answers.remove(raw) {
            Some(Ok(topic)) => Ok(topic.id),
            Some(Err(failure)) => Err(self.failure(&doing, failure.code, &failure.reason)),
            None => Err(LogError::Interrupted(format!("cannot {doing}"))),
        }
    }

    /// Checks that the topics are still fit, and gives the id of RawEvents.
    pub fn recheck(&self) -> LogResult<Uuid> {
        let survey = self.admin.insist(|| Survey::take(&self.admin)).map_err(classify)?;
        let Topics { raw, changelog, .. } = &self.topics;
        let mut faults = survey.faults(&self.kafka);
        if survey
            .get(changelog)
            .is_some_and(|topic| topic.description.id != self.layout.changelog_id)
        {
            faults.push(format!(
                "topic {changelog} was made anew, and the identities in it are lost; see \
                 docs/runbook.md"
            ));
        }
        if !faults.is_empty() {
            return Err(LogError::Fatal(faults.join("\n")));
        }
        // All that can be wrong now is a missing topic, which may be about to be made anew.
        let layout = survey
            .layout(&self.kafka)
            .map_err(|missing| LogError::Interrupted(missing.to_string()))?;
        let (before, now) = (self.layout.partitions, layout.partitions);
        if now != before {
            return Err(LogError::Fatal(format!(
                "topic {raw} went from {before} to {now} partitions, so agents move to other \
                 partitions and their identities do not follow; to accept that, start again"
            )));
        }
        Ok(layout.raw_topic_id)
    }

    /// Partitions of RawEvents.
    pub fn list(&self, offsets: impl IntoIterator<Item = (i32, Offset)>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition_offset(&self.topics.raw, partition, offset).expect("a valid offset");
        }
        list
    }

    /// `doing` completes "cannot …".
    pub fn error(&self, doing: &str, error: &KafkaError) -> LogError {
        match error.rdkafka_error_code() {
            Some(code) => self.failure(doing, code, &error.to_string()),
            None => classify(explain::error(&self.kafka, doing, error)),
        }
    }

    pub fn failure(&self, doing: &str, code: RDKafkaErrorCode, reason: &str) -> LogError {
        use RDKafkaErrorCode::*;
        match (self.watch.check(), code) {
            (Err(refused), _) => LogError::Fatal(refused.0),
            // A broker that is starting says so too.
            (_, UnknownTopic | UnknownTopicOrPartition | UnknownPartition) => {
                LogError::Interrupted(format!("cannot {doing}: the broker does not know the topic"))
            }
            (_, Fenced | ProducerFenced | InvalidProducerEpoch) => LogError::Interrupted(format!(
                "cannot {doing}: another node has taken the partition, or the transaction timed out"
            )),
            (_, InvalidTransactionTimeout) => LogError::Fatal(format!(
                "cannot {doing}: lower processor.offset_commit_interval, or raise the brokers' \
                 transaction.max.timeout.ms to more than twice that"
            )),
            _ => classify(explain::code(&self.kafka, doing, code, reason)),
        }
    }
}

fn classify(error: anyhow::Error) -> LogError {
    let why = format!("{error:#}");
    if explain::is_lasting(&error) { LogError::Fatal(why) } else { LogError::Interrupted(why) }
}
