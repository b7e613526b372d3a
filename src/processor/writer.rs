//! A partition's transactional producer. Its blocking calls run off the actors' threads.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use provstream_actors::log::{LogError, LogResult, Outgoing, Output, Writer};
use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use uuid::Uuid;

use super::cluster::Cluster;
use super::off_thread;
use crate::config::KafkaConfig;
use crate::kafka::client::client_config;
use crate::kafka::native::batch::BatchProducer;

/// What all the producers of a node may have undelivered, beside one emission each.
const QUEUE_BUDGET_BYTES: usize = 16 << 20;
/// What librdkafka keeps with each record.
const RECORD_OVERHEAD_BYTES: usize = 200;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIME: Duration = Duration::from_secs(1);
const FLUSH_STEP: Duration = Duration::from_millis(50);
const ROOM_STEP: Duration = Duration::from_millis(2);
const ROOM_STEPS: usize = 40;

fn queue_limit(partitions: i32) -> usize {
    (QUEUE_BUDGET_BYTES / partitions as usize).clamp(256 << 10, 8 << 20)
}

/// For one of `partitions` producers, each of which commits every `interval`.
pub fn producer_config(
    kafka: &KafkaConfig,
    id: &str,
    partitions: i32,
    interval: Duration,
) -> ClientConfig {
    let transaction_timeout = 2 * (interval + CALL_TIMEOUT) + Duration::from_secs(10);
    let mut config = client_config(
        kafka,
        &[
            ("compression.type", "lz4"),
            // Nothing shows before the commit, which flushes. So batches may take time to fill.
            ("linger.ms", "1000"),
            ("batch.size", &(queue_limit(partitions) / 8).min(512 << 10).to_string()),
            ("transaction.timeout.ms", &transaction_timeout.as_millis().to_string()),
            ("retry.backoff.ms", "20"),
            ("reconnect.backoff.max.ms", "2000"),
        ],
    );
    // The queue is bounded between emissions, so that an emission is never refused half-way.
    config
        .set("transactional.id", id)
        .set("queue.buffering.max.messages", "0")
        .set("queue.buffering.max.kbytes", i32::MAX.to_string())
        .set("delivery.report.only.error", "true");
    config
}

pub(super) struct KafkaWriter {
    cluster: Arc<Cluster>,
    producer: Arc<Producing>,
    partition: i32,
    /// The records and bytes of the latest writes, which may be undelivered.
    writes: VecDeque<(usize, usize)>,
    queued: (usize, usize),
}

impl KafkaWriter {
    /// Blocks until the last owner is fenced and its transaction settled.
    pub fn fence(cluster: Arc<Cluster>, partition: i32, interval: Duration) -> LogResult<Self> {
        let id = format!("{}{partition}", cluster.topics.transactional_id_prefix());
        let doing = format!("use transactional id {id}");
        let producer = producer_config(&cluster.kafka, &id, cluster.layout.partitions, interval)
            .create_with_context(cluster.watch.clone())
            .map_err(|error| cluster.error(&doing, &error))?;
        let producer =
            BatchProducer::new(producer, &[&cluster.topics.processed, &cluster.topics.changelog])
                .map_err(|failure| cluster.failure(&doing, failure.code, &failure.reason))?;
        let client = producer.producer();
        // With no broker up yet, librdkafka would wait 500 ms before it looks for its coordinator.
        // This connects to one. If it fails, the next call says why.
        _ = client.client().fetch_watermarks(&cluster.topics.changelog, partition, CONNECT_TIME);
        client.init_transactions(CALL_TIMEOUT).and_then(|()| client.begin_transaction()).map_err(
            |error| {
                client.poll(FLUSH_STEP);
                cluster.error(&doing, &error)
            },
        )?;
        Ok(Self {
            cluster,
            producer: Arc::new(Producing(Some(producer))),
            partition,
            writes: VecDeque::new(),
            queued: (0, 0),
        })
    }

    fn note(&mut self, records: usize, bytes: usize) {
        let bytes = bytes + records * RECORD_OVERHEAD_BYTES;
        self.writes.push_back((records, bytes));
        self.queued = (self.queued.0 + records, self.queued.1 + bytes);
    }

    async fn flush_then(
        &mut self,
        then: impl FnOnce(&Cluster, &BatchProducer) -> LogResult<()> + Send + 'static,
    ) -> LogResult<()> {
        (self.writes, self.queued) = Default::default();
        let (cluster, producer) = (self.cluster.clone(), self.producer.clone());
        off_thread(move || flush(&cluster, &producer).and_then(|()| then(&cluster, &producer)))
            .await
    }
}

fn flush(cluster: &Cluster, producer: &BatchProducer) -> LogResult<()> {
    let began = Instant::now();
    loop {
        producer.flush(FLUSH_STEP);
        // Reports of failures count as undelivered until they are taken. So do lines of the log,
        // and under `debug` each flush adds some.
        if producer.producer().in_flight_count() != 0 {
            producer.producer().poll(Duration::from_millis(1));
        }
        if producer.producer().in_flight_count() == 0 {
            return Ok(());
        }
        cluster.watch.check().map_err(|refused| LogError::Fatal(refused.0))?;
        if began.elapsed() > CALL_TIMEOUT {
            let seconds = CALL_TIMEOUT.as_secs();
            return Err(LogError::Interrupted(format!(
                "Kafka has not taken the output in {seconds} s"
            )));
        }
    }
}

#[async_trait]
impl Writer for KafkaWriter {
    fn write(&mut self, topic: Output, records: &[Outgoing]) -> LogResult<()> {
        let bytes =
            records.iter().map(|(key, value)| key.len() + value.map_or(0, <[u8]>::len)).sum();
        self.note(records.len(), bytes);
        let sent =
            self.producer.send(usize::from(topic == Output::Changelog), self.partition, records);
        sent.map_err(|failure| {
            // All that the write itself says is that the transaction has failed.
            self.producer.producer().poll(Duration::ZERO);
            let cause = self.producer.producer().client().fatal_error();
            let (code, reason) = cause.unwrap_or((failure.code, failure.reason));
            self.cluster.failure("write the output", code, &reason)
        })
    }

    fn reject(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, String)],
    ) -> LogResult<()> {
        self.note(1, [key, value].iter().flatten().map(|bytes| bytes.len()).sum());
        let add = |all: OwnedHeaders, (key, value): &(&str, String)| {
            all.insert(Header { key, value: Some(value) })
        };
        let headers = headers.iter().fold(OwnedHeaders::new(), add);
        let record =
            BaseRecord { key, payload: value, ..BaseRecord::to(&self.cluster.topics.rejected) };
        let sent = self.producer.producer().send(record.partition(0).headers(headers));
        sent.map_err(|(error, _)| self.cluster.error("write a reject", &error))
    }

    fn is_crowded(&mut self) -> bool {
        let limit = queue_limit(self.cluster.layout.partitions);
        if self.queued.1 <= limit {
            return false;
        }
        let undelivered = self.producer.producer().in_flight_count() as usize;
        while let Some((records, bytes)) =
            self.writes.pop_front_if(|it| self.queued.0 - it.0 >= undelivered)
        {
            self.queued = (self.queued.0 - records, self.queued.1 - bytes);
        }
        self.queued.1 > limit
    }

    async fn make_room(&mut self) -> LogResult<()> {
        // Full batches leave by themselves. During a flush, librdkafka's thread spins for as long as
        // one of them waits for the answer to the last.
        let steps = if self.is_crowded() { ROOM_STEPS } else { 0 };
        for _ in 0..steps {
            tokio::time::sleep(ROOM_STEP).await;
            if !self.is_crowded() {
                return Ok(());
            }
        }
        self.flush_then(|_, _| Ok(())).await
    }

    async fn commit(&mut self, input: Uuid) -> LogResult<()> {
        self.flush_then(move |cluster, producer| {
            if cluster.input()? != input {
                return Err(LogError::input_made_anew());
            }
            let producer = producer.producer();
            let committed = producer
                .commit_transaction(CALL_TIMEOUT)
                .and_then(|()| producer.begin_transaction());
            committed.map_err(|error| match cluster.error("commit the output", &error) {
                LogError::Interrupted(why) => {
                    LogError::Interrupted(format!("a commit is in doubt: {why}"))
                }
                fatal => fatal,
            })
        })
        .await
    }
}

/// Closes the producer on a thread of its own: that waits for the client's threads, which an actor
/// must not.
struct Producing(Option<BatchProducer>);

impl Deref for Producing {
    type Target = BatchProducer;

    fn deref(&self) -> &BatchProducer {
        self.0.as_ref().expect("there until dropped")
    }
}

impl Drop for Producing {
    fn drop(&mut self) {
        let producer = self.0.take();
        thread::spawn(move || drop(producer));
    }
}
