//! Reads one partition, strictly in the order of its offsets.

use std::mem;
use std::sync::Arc;

use provstream_actors::log::{LogError, LogResult, Reader, Reading, Record};
use rdkafka::ClientConfig;

use super::cluster::Cluster;
use crate::config::KafkaConfig;
use crate::kafka::client::client_config;
use crate::kafka::native::Failure;
use crate::kafka::native::batch::{Fetch, Fetched};

/// What all the partitions of one client may have prefetched, beside one fetch each.
const PREFETCH_BUDGET_KIB: i32 = 4 * 1024;

/// For a client that fetches up to `partitions` partitions, and waits `wait_ms` for records.
pub fn fetcher_config(kafka: &KafkaConfig, partitions: i32, wait_ms: u32) -> ClientConfig {
    let queue_kib = (PREFETCH_BUDGET_KIB / partitions).max(64);
    let mut config = client_config(
        kafka,
        &[
            ("queued.max.messages.kbytes", &queue_kib.to_string()),
            // Compressed bytes. A larger batch still comes whole.
            ("max.partition.fetch.bytes", &(queue_kib * 512).to_string()),
            ("fetch.max.bytes", "4194304"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", &wait_ms.to_string()),
            ("reconnect.backoff.max.ms", "2000"),
        ],
    );
    config
        .set("isolation.level", "read_committed")
        .set("enable.partition.eof", "true")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("auto.offset.reset", "earliest");
    config
}

pub(super) struct KafkaReader {
    cluster: Arc<Cluster>,
    fetch: Fetch,
    topic: String,
    next: i64,
    obstacle: Option<Obstacle>,
}

/// A batch that cannot be decompressed. A broker takes a zstd batch that unpacks to any size, so
/// one host could stop a partition for good. librdkafka tells only where such a batch begins; its
/// end is found by bisection, since a fetch from within it fails in the same way.
struct Obstacle {
    begins: i64,
    within: i64,
    past: i64,
}

impl Obstacle {
    /// Once it is `past`, that is the first offset after the batch.
    fn next_try(&self) -> i64 {
        self.past - (self.past - self.within) / 2
    }

    fn learn(&mut self, fetched: &Fetched) {
        match *fetched {
            Fetched::Undecodable(at) if at == self.begins => self.within = self.next_try(),
            _ => self.past = self.next_try(),
        }
    }
}

impl KafkaReader {
    pub fn new(cluster: Arc<Cluster>, fetch: Fetch, topic: String, next: i64) -> Self {
        Self { cluster, fetch, topic, next, obstacle: None }
    }

    fn failure(&self, failure: Failure) -> LogError {
        self.cluster.failure(&format!("read topic {}", self.topic), failure.code, &failure.reason)
    }

    /// Takes the next step in finding the obstacle's end. Gives the offsets passed over.
    fn get_past(&mut self, obstacle: Obstacle) -> LogResult<u64> {
        let (Obstacle { begins, past, .. }, topic) = (&obstacle, &self.topic);
        if *topic != self.cluster.topics.raw {
            return Err(LogError::Fatal(format!(
                "the batch at offset {begins} of topic {topic} cannot be decompressed; see \
                 docs/runbook.md"
            )));
        }
        self.fetch.seek(obstacle.next_try()).map_err(|failure| self.failure(failure))?;
        if obstacle.next_try() < *past {
            self.obstacle = Some(obstacle);
            return Ok(0);
        }
        tracing::error!(
            topic,
            offsets = ?(begins..past),
            "passing over a batch that cannot be decompressed: it is corrupt, or unpacks to more \
             than kafka.client.receive.message.max.bytes"
        );
        Ok((past - mem::replace(&mut self.next, *past)) as u64)
    }
}

impl Reader for KafkaReader {
    fn read(&mut self, each: &mut dyn FnMut(Record) -> bool) -> LogResult<Reading> {
        let Self { fetch, next, obstacle, .. } = self;
        let (mut wanted, mut went_back, mut removed) = (true, false, 0);
        let (mut polled, mut blocked) = (Ok(true), false);
        while wanted && matches!(polled, Ok(true)) && !went_back && !blocked {
            polled = fetch.poll(|fetched| {
                let (Fetched::Record(Record { offset, .. })
                | Fetched::End(offset)
                | Fetched::Undecodable(offset)) = fetched;
                went_back |= offset < *next && matches!(fetched, Fetched::Record(_));
                if went_back || blocked {
                    return;
                }
                if let Some(obstacle) = obstacle {
                    obstacle.learn(&fetched);
                    blocked = true;
                    return;
                }
                // Transactions and compaction leave gaps too, but not below the earliest offset.
                if offset > *next {
                    removed += (fetch.extent().start.min(offset) - *next).max(0) as u64;
                    *next = offset;
                }
                match fetched {
                    Fetched::Record(record) => {
                        *next += 1;
                        wanted &= each(record);
                    }
                    Fetched::Undecodable(begins) => {
                        let past = fetch.extent().end.max(*next + 1);
                        (*obstacle, blocked) =
                            (Some(Obstacle { begins, within: *next, past }), true);
                    }
                    Fetched::End(_) => {}
                }
            });
        }
        let more = polled.map_err(|failure| self.failure(failure))?;
        if went_back {
            let why = format!("topic {} was truncated or made anew", self.topic);
            return Err(LogError::Interrupted(why));
        }
        if let Some(obstacle) = self.obstacle.take_if(|_| blocked) {
            removed += self.get_past(obstacle)?;
        }
        Ok(Reading { next: self.next, removed, more })
    }
}
