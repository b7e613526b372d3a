//! Sends events to RawEvents as an agent does: in order, once, and in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::bail;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use uuid::Uuid;

use super::client::client_config;
use super::topics::Topics;
use super::watch::Watch;
use super::{explain, probe};
use crate::config::KafkaConfig;

const TUNING: &[(&str, &str)] = &[
    ("compression.type", "lz4"),
    ("linger.ms", "20"),
    ("queue.buffering.max.kbytes", "16384"),
    ("reconnect.backoff.max.ms", "2000"),
    // Java's, so that a host keeps its partition whichever client sends for it.
    ("partitioner", "murmur2_random"),
    ("topic.metadata.propagation.max.ms", "5000"),
];

/// How long a broker may stay away before a sender that is not patient fails.
const OUTAGE_LIMIT: Duration = Duration::from_secs(120);
/// How long a patient sender still waits once it is told to stop.
const STOP_LIMIT: Duration = Duration::from_secs(5);
const SENDS_PER_POLL: u64 = 256;

pub struct Sender {
    producer: BaseProducer<Deliveries>,
    kafka: KafkaConfig,
    topic: String,
    stop: Option<Arc<AtomicBool>>,
    sent: u64,
}

struct Deliveries {
    watch: Watch,
    failure: Mutex<Option<KafkaError>>,
}

impl Sender {
    /// Fails at once if no broker answers, and later if an outage lasts two minutes.
    pub fn connect(kafka: &KafkaConfig) -> anyhow::Result<Self> {
        probe::connect(kafka)?;
        Self::new(kafka, None)
    }

    /// Outlasts every outage, one at the start too, until `stop` is set.
    pub fn patient(kafka: &KafkaConfig, stop: Arc<AtomicBool>) -> anyhow::Result<Self> {
        match probe::connect(kafka) {
            Err(error) if error.is::<explain::Away>() => tracing::warn!("{error}; waiting for it"),
            other => other?,
        }
        Self::new(kafka, Some(stop))
    }

    fn new(kafka: &KafkaConfig, stop: Option<Arc<AtomicBool>>) -> anyhow::Result<Self> {
        let timeout = if stop.is_some() { Duration::ZERO } else { OUTAGE_LIMIT };
        let producer = client_config(kafka, TUNING)
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", timeout.as_millis().to_string())
            .set("delivery.report.only.error", "true")
            .create_with_context(Deliveries { watch: Watch::new(kafka), failure: None.into() })
            .map_err(|error| explain::error(kafka, "start a producer", &error))?;
        Ok(Self { producer, kafka: kafka.clone(), topic: Topics::of(kafka).raw, stop, sent: 0 })
    }

    /// Queues an event, and waits while the queue is full.
    pub fn send(&mut self, agent: Uuid, event: &[u8]) -> anyhow::Result<()> {
        let key = &mut Uuid::encode_buffer();
        let key = agent.hyphenated().encode_lower(key).as_bytes();
        self.wait_until(|| {
            match self.producer.send(BaseRecord::to(&self.topic).key(key).payload(event)) {
                Ok(()) => Ok(true),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => Ok(false),
                Err((error, _)) => Err(self.explain(&error)),
            }
        })?;
        self.sent += 1;
        if self.sent.is_multiple_of(SENDS_PER_POLL) {
            self.poll(Duration::ZERO)?;
        }
        Ok(())
    }

    /// Returns once the broker has acknowledged every event. Call it before dropping the sender.
    pub fn flush(&self) -> anyhow::Result<()> {
        self.wait_until(|| Ok(self.producer.in_flight_count() == 0))
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Waits, and fails if an event could not be delivered.
    pub fn poll(&self, wait: Duration) -> anyhow::Result<()> {
        self.producer.poll(wait);
        let deliveries = self.producer.context();
        deliveries.watch.check()?;
        deliveries.failure.lock().as_ref().map_or(Ok(()), |error| Err(self.explain(error)))
    }

    fn wait_until(&self, done: impl Fn() -> anyhow::Result<bool>) -> anyhow::Result<()> {
        let (mut stopped_at, mut pause) = (None, Duration::from_millis(1));
        while !done()? {
            self.poll(pause)?;
            pause = (pause + pause / 4).min(Duration::from_millis(100));
            if self.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed))
                && stopped_at.get_or_insert_with(Instant::now).elapsed() > STOP_LIMIT
            {
                bail!("stopped while Kafka is away; the next run sends what was not acknowledged");
            }
        }
        Ok(())
    }

    fn explain(&self, error: &KafkaError) -> anyhow::Error {
        // After a fatal error, such as a denied producer id, records fail as merely "purged".
        let fatal = self.producer.client().fatal_error().map(|(code, _)| KafkaError::Global(code));
        let doing = format!("write to topic {}", self.topic);
        explain::error(&self.kafka, &doing, fatal.as_ref().unwrap_or(error))
    }
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.watch.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.watch.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.failure.lock().get_or_insert_with(|| error.clone());
        }
    }
}
