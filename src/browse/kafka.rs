//! A Kafka cluster as a [`Source`].

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Headers;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::decode::Contents;
use super::{At, Group, Item, Reader, Record, Source};
use crate::config::KafkaConfig;
use crate::exit::Misuse;
use crate::kafka::acl::Operation;
use crate::kafka::admin::Admin;
use crate::kafka::client::client_config;
use crate::kafka::explain::{self, Refused};
use crate::kafka::native::{TopicDescription, TopicSettings};
use crate::kafka::topics::Topics;
use crate::kafka::watch::Watch;

const BATCH: usize = 1000;
pub const READER_TUNING: &[(&str, &str)] = &[
    ("client.id", "provstream-browser"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "10"),
    // The end of a partition is reported, and a new assignment fetched, only after this wait.
    ("fetch.wait.max.ms", "50"),
    ("reconnect.backoff.max.ms", "1000"),
];

pub struct Kafka {
    admin: Admin,
    topics: Topics,
    watch: Watch,
}

impl Kafka {
    /// Fails unless a broker answers.
    pub fn connect(kafka: &KafkaConfig) -> anyhow::Result<Self> {
        let admin = Admin::new(kafka)?;
        admin.insist(|| admin.ask("connect", |cluster| cluster.broker_count()))?;
        Ok(Self { admin, topics: Topics::of(kafka), watch: Watch::new(kafka) })
    }

    /// Fails once a reader's login has been refused, or a broker could not be trusted.
    pub fn check_login(&self) -> Result<(), Refused> {
        self.watch.check()
    }

    fn describe(&self, topic: &str) -> anyhow::Result<TopicDescription> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=249).contains(&topic.len()) || !topic.bytes().all(legal) {
            let rule = "a name is 1 to 249 letters, digits, dots, hyphens and underscores";
            return Err(Misuse(format!("{topic:?} is no topic: {rule}")).into());
        }
        let found = self.admin.ask(&reading(topic), |cluster| {
            cluster.describe_topics(&[topic])?.remove(topic).transpose()
        })?;
        Ok(found.ok_or_else(|| Refused(format!("there is no topic {topic:?}")))?)
    }
}

fn reading(topic: &str) -> String {
    format!("read topic {topic}")
}

impl Source for Kafka {
    fn our_topics(&self) -> &Topics {
        &self.topics
    }

    fn topic_names(&self) -> anyhow::Result<Vec<String>> {
        self.admin.ask("list the topics", |cluster| {
            // Unlike the listing, this gives up at once when every broker is down.
            cluster.broker_count()?;
            cluster.topic_names()
        })
    }

    fn offsets(&self, topic: &str, at: At) -> anyhow::Result<Vec<i64>> {
        let partitions = self.describe(topic)?.partitions;
        let ask = |offset| {
            let committed = at != At::Written;
            let doing = reading(topic);
            self.admin.ask(&doing, |cluster| cluster.offsets(topic, partitions, offset, committed))
        };
        match at {
            At::Start => ask(Offset::Beginning),
            At::End | At::Written => ask(Offset::End),
            At::Time(time) => {
                // The ends come first, so that what is written in between is not skipped.
                let ends = ask(Offset::End)?;
                let found = ask(Offset::Offset(time.as_millisecond().max(0)))?;
                Ok(found
                    .into_iter()
                    .zip(ends)
                    .map(|(at, end)| if at < 0 { end } else { at })
                    .collect())
            }
        }
    }

    fn settings(&self, topic: &str) -> anyhow::Result<TopicSettings> {
        let doing = format!("read the settings of topic {topic}");
        self.admin.ask(&doing, |cluster| cluster.topic_settings(topic))
    }

    fn may_read(&self, topic: &str) -> anyhow::Result<()> {
        if self.describe(topic)?.allowed.contains(&Operation::Read) {
            return Ok(());
        }
        let denied = RDKafkaErrorCode::TopicAuthorizationFailed;
        Err(explain::code(self.admin.kafka(), &reading(topic), denied, ""))
    }

    fn group_names(&self) -> anyhow::Result<Vec<String>> {
        self.admin.ask("list the groups", |cluster| cluster.group_names())
    }

    fn group(&self, name: &str) -> anyhow::Result<Group> {
        self.admin.ask(&format!("describe group {name}"), |cluster| {
            let (state, members) = cluster.describe_group(name)?;
            Ok(Group { state, members, committed: cluster.group_offsets(name)? })
        })
    }

    fn reader(&self, topic: &str) -> anyhow::Result<Box<dyn Reader>> {
        self.may_read(topic)?;
        let kafka = self.admin.kafka();
        let consumer = client_config(kafka, READER_TUNING)
            // librdkafka demands a group even of a consumer that never joins it.
            .set("group.id", format!("{}provstream-browser", kafka.topic_prefix))
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("isolation.level", "read_committed")
            .set("auto.offset.reset", "earliest")
            .set("enable.partition.eof", "true")
            .create_with_context(UntilClosed { watch: self.watch.clone(), closed: false.into() })
            .map_err(|error| explain::error(kafka, &reading(topic), &error))?;
        Ok(Box::new(KafkaReader {
            consumer,
            kafka: kafka.clone(),
            topic: topic.to_owned(),
            has_headers: Contents::of(topic) == Contents::Rejects,
            starts: Vec::new(),
        }))
    }
}

struct KafkaReader {
    consumer: BaseConsumer<UntilClosed>,
    kafka: KafkaConfig,
    topic: String,
    has_headers: bool,
    starts: Vec<(usize, i64)>,
}

impl Reader for KafkaReader {
    fn assign(&mut self, starts: &[(usize, i64)]) -> anyhow::Result<()> {
        let mut list = TopicPartitionList::new();
        for &(partition, offset) in starts {
            list.add_partition_offset(&self.topic, partition.try_into()?, Offset::Offset(offset))?;
        }
        self.starts = starts.to_vec();
        Ok(self.consumer.assign(&list)?)
    }

    fn poll(&mut self, mut wait: Duration, take: &mut dyn FnMut(Item)) -> anyhow::Result<()> {
        use RDKafkaErrorCode::*;
        for _ in 0..BATCH {
            match self.consumer.poll(std::mem::take(&mut wait)) {
                None => break,
                Some(Ok(message)) => {
                    let mut headers = Vec::new();
                    if self.has_headers {
                        let all = message.headers().into_iter().flat_map(Headers::iter);
                        headers.extend(all.map(|found| (found.key, found.value.unwrap_or(&[]))));
                    }
                    take(Item::Record(Record {
                        partition: message.partition() as usize,
                        offset: message.offset(),
                        time: message.timestamp().to_millis(),
                        key: message.key(),
                        value: message.payload(),
                        headers: &headers,
                    }));
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    take(Item::End(partition as usize))
                }
                Some(Err(error)) => {
                    // librdkafka mends the rest by itself, and the watch has logged them.
                    let lasting = matches!(
                        error.rdkafka_error_code(),
                        Some(TopicAuthorizationFailed | UnknownTopicOrPartition | UnknownTopic)
                    );
                    if lasting {
                        return Err(explain::error(&self.kafka, &reading(&self.topic), &error));
                    }
                }
            }
        }
        Ok(self.consumer.context().watch.check()?)
    }

    fn positions(&self) -> anyhow::Result<Vec<(usize, i64)>> {
        let known = self.consumer.position()?;
        let position = |&(partition, start): &(usize, i64)| match known
            .find_partition(&self.topic, partition as i32)
            .map(|found| found.offset())
        {
            Some(Offset::Offset(next)) => (partition, next),
            _ => (partition, start),
        };
        Ok(self.starts.iter().map(position).collect())
    }
}

impl Drop for KafkaReader {
    fn drop(&mut self) {
        self.consumer.context().closed.store(true, Relaxed);
    }
}

/// A reader may be done before all its connections are made. librdkafka reports the logins that it
/// then cuts short as failures of the broker.
struct UntilClosed {
    watch: Watch,
    closed: AtomicBool,
}

impl ClientContext for UntilClosed {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.watch.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if !self.closed.load(Relaxed) {
            self.watch.error(error, reason);
        }
    }
}

impl ConsumerContext for UntilClosed {}
