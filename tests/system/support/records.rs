//! Writing to a site's topics and reading them, as admin.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use prost::Message as _;
use provstream_proto::ProvenanceEvent;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use uuid::Uuid;

use super::{PATIENCE, Role, Site, wait_for};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: BTreeMap<String, String>,
}

impl Record {
    pub fn event(&self) -> ProvenanceEvent {
        ProvenanceEvent::decode(self.value.as_deref().unwrap()).unwrap()
    }

    fn copy(message: &BorrowedMessage) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter).map(|header| {
            let value = String::from_utf8_lossy(header.value.unwrap_or_default());
            (header.key.to_owned(), value.into_owned())
        });
        Self {
            partition: message.partition(),
            offset: message.offset(),
            key: message.key().map(Into::into),
            value: message.payload().map(Into::into),
            headers: headers.collect(),
        }
    }
}

/// An idempotent producer. A record that the broker refuses fails the next `flush`.
pub struct Writer {
    producer: BaseProducer<Failures>,
    topic: String,
}

#[derive(Default)]
struct Failures(parking_lot::Mutex<Vec<KafkaError>>);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.lock().extend(result.as_ref().err().map(|(error, _)| error.clone()));
    }
}

impl Writer {
    /// Without a partition, the key chooses one.
    pub fn send(&self, partition: Option<i32>, key: Option<&[u8]>, value: Option<&[u8]>) {
        let mut record =
            BaseRecord { partition, key, payload: value, ..BaseRecord::to(&self.topic) };
        while let Err((error, refused)) = self.producer.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "{error}");
            self.producer.poll(Duration::from_millis(10));
            record = refused;
        }
    }

    /// Keyed by its agent, as agents do.
    pub fn send_event(&self, event: &ProvenanceEvent) {
        let key = Uuid::from_slice(&event.agent_id).unwrap().to_string();
        self.send(None, Some(key.as_bytes()), Some(&event.encode_to_vec()));
    }

    /// Takes the delivery reports that have come, which count against the queue until then.
    pub fn poll(&self) {
        self.producer.poll(Duration::from_millis(1));
    }

    pub fn flush(&self) {
        self.producer.flush(PATIENCE).unwrap();
        assert_eq!(*self.producer.context().0.lock(), []);
    }
}

impl Site {
    pub fn writer(&self, topic: &str) -> Writer {
        self.writer_as(Role::Admin, topic, &[])
    }

    /// `settings` are librdkafka's.
    pub fn writer_as(&self, role: Role, topic: &str, settings: &[(&str, &str)]) -> Writer {
        let mut config = self.client(role);
        config.set("enable.idempotence", "true").set("compression.type", "lz4");
        config.set("message.max.bytes", "100000000").set("batch.size", "500000");
        config.extend(settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        let producer = config.create_with_context(Failures::default()).unwrap();
        Writer { producer, topic: topic.to_owned() }
    }

    /// Returns once the broker has them all.
    pub fn produce<'a>(&self, topic: &str, events: impl IntoIterator<Item = &'a ProvenanceEvent>) {
        let writer = self.writer(topic);
        events.into_iter().for_each(|event| writer.send_event(event));
        writer.flush();
    }

    /// Every committed record that the topic holds now, by partition and then offset.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.read_at_least(topic, 0)
    }

    /// As `read`, once there are `count` or more.
    #[track_caller]
    pub fn read_at_least(&self, topic: &str, count: usize) -> Vec<Record> {
        let (consumer, partitions) = self.consumer_from_start(topic);
        let mut at_end = vec![false; partitions];
        let mut records = Vec::new();
        let mut last_progress = Instant::now();
        while records.len() < count || at_end.contains(&false) {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    at_end[message.partition() as usize] = false;
                    records.push(Record::copy(&message));
                    last_progress = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => at_end[partition as usize] = true,
                // A broker may be restarting.
                other => assert!(
                    last_progress.elapsed() < PATIENCE,
                    "{topic} has {} of {count} records; last poll: {other:?}",
                    records.len()
                ),
            }
        }
        records.sort_by_key(|record| (record.partition, record.offset));
        records
    }

    pub(super) fn consumer_from_start(&self, topic: &str) -> (BaseConsumer, usize) {
        let mut config = self.client(Role::Admin);
        config.set("group.id", "tests").set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "50").set("fetch.queue.backoff.ms", "10");
        let consumer: BaseConsumer = config.create().unwrap();
        let partitions = wait_for(&format!("topic {topic}"), || {
            let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).ok()?;
            Some(metadata.topics()[0].partitions().len()).filter(|&count| count > 0)
        });
        let mut all = TopicPartitionList::new();
        all.add_partition_range(topic, 0, partitions as i32 - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        (consumer, partitions)
    }
}
