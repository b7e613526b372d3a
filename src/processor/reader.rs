//! Reads one partition, strictly in the order of its offsets.

use std::sync::Arc;

use provstream_actors::log::{LogError, LogResult, Reader, Reading, Record};
use rdkafka::ClientConfig;

use super::cluster::Cluster;
use crate::config::KafkaConfig;
use crate::kafka::client::client_config;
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
    pub cluster: Arc<Cluster>,
    pub fetch: Fetch,
    pub topic: String,
    pub next: i64,
}

impl Reader for KafkaReader {
    fn read(&mut self, each: &mut dyn FnMut(Record) -> bool) -> LogResult<Reading> {
        let Self { cluster, fetch, topic, next } = self;
        let (mut wanted, mut went_back, mut removed) = (true, false, 0);
        let mut more = true;
        while wanted && more && !went_back {
            let polled = fetch.poll(|fetched| {
                let (Fetched::Record(Record { offset, .. }) | Fetched::End(offset)) = fetched;
                went_back |= offset < *next && matches!(fetched, Fetched::Record(_));
                if went_back {
                    return;
                }
                // Transactions and compaction leave gaps too, but not below the earliest offset.
                if offset > *next {
                    removed += (fetch.earliest().min(offset) - *next).max(0) as u64;
                    *next = offset;
                }
                if let Fetched::Record(record) = fetched {
                    *next += 1;
                    wanted &= each(record);
                }
            });
            more = polled.map_err(|it| {
                cluster.failure(&format!("read topic {topic}"), it.code, &it.reason)
            })?;
        }
        if went_back {
            return Err(LogError::Interrupted(format!("topic {topic} was truncated or made anew")));
        }
        Ok(Reading { next: *next, removed, more })
    }
}
