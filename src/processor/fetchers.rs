//! The clients that fetch, and which of them serves a reader.

use std::sync::Arc;
use std::time::Duration;

use provstream_actors::log::{Lane, LogError, LogResult};
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use tokio::sync::Notify;

use super::cluster::Cluster;
use super::pace::Pace;
use crate::config::KafkaConfig;
use crate::kafka::client::client_config;
use crate::kafka::explain;
use crate::kafka::native::Failure;
use crate::kafka::native::batch::Fetch;
use crate::kafka::watch::Watch;

/// What all the partitions of one client may have prefetched, beside one fetch each.
const PREFETCH_BUDGET_KIB: i32 = 4 * 1024;
/// A poll without a timeout takes only one report.
const REPORTS_PER_POLL: usize = 8;

fn queue_kib(partitions: i32) -> i32 {
    (PREFETCH_BUDGET_KIB / partitions).max(64)
}

/// For a client that fetches up to `partitions` partitions.
pub fn fetcher_config(kafka: &KafkaConfig, partitions: i32, pace: Pace) -> ClientConfig {
    let queue_kib = queue_kib(partitions);
    let mut config = client_config(
        kafka,
        &[
            ("queued.max.messages.kbytes", &queue_kib.to_string()),
            // Compressed bytes, which lz4 may unpack to 255 times as many. A larger batch still
            // comes whole.
            ("max.partition.fetch.bytes", &((queue_kib / 2).min(256) * 1024).to_string()),
            ("fetch.max.bytes", "4194304"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", &pace.fetch_wait_ms().to_string()),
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

type Fetcher = Arc<BaseConsumer<Watch>>;

/// The clients that read. Each may fetch a partition only once at a time.
pub(super) struct Fetchers {
    cluster: Arc<Cluster>,
    eager: Fetcher,
    patient: Fetcher,
    pub restorer: Fetcher,
}

impl Fetchers {
    pub fn new(cluster: Arc<Cluster>) -> anyhow::Result<Self> {
        let new = |pace| {
            fetcher_config(&cluster.kafka, cluster.layout.partitions, pace)
                .create_with_context(cluster.watch.clone())
                .map(Arc::new)
                .map_err(|error| explain::error(&cluster.kafka, "start a consumer", &error))
        };
        let (eager, patient) = (new(Pace::Eager)?, new(Pace::Patient)?);
        Ok(Self { eager, patient, restorer: new(Pace::Eager)?, cluster })
    }

    /// Takes their log lines and errors.
    pub fn take_reports(&self) {
        for fetcher in [&self.eager, &self.patient, &self.restorer] {
            (0..REPORTS_PER_POLL).for_each(|_| _ = fetcher.poll(Duration::ZERO));
        }
    }
}

/// What a reader reads.
pub(super) struct Source {
    pub fetchers: Arc<Fetchers>,
    pub lane: Lane,
    pub partition: i32,
    pub wake: Arc<Notify>,
}

impl Source {
    pub fn topic(&self) -> &str {
        let topics = &self.fetchers.cluster.topics;
        if self.lane == Lane::Changelog { &topics.changelog } else { &topics.raw }
    }

    pub fn queue_bytes(&self) -> usize {
        queue_kib(self.fetchers.cluster.layout.partitions) as usize * 1024
    }

    pub fn fetch(&self, from: i64, pace: Pace) -> LogResult<Fetch> {
        let client = match (self.lane, pace) {
            (Lane::Raw, Pace::Eager) => &self.fetchers.eager,
            (Lane::Raw, Pace::Patient) => &self.fetchers.patient,
            (Lane::RawAgain | Lane::Changelog, _) => &self.fetchers.restorer,
        };
        Fetch::start(client.clone(), self.topic(), self.partition, from, self.wake.clone())
            .map_err(|failure| self.failure(failure))
    }

    pub fn failure(&self, failure: Failure) -> LogError {
        let doing = format!("read topic {}", self.topic());
        self.fetchers.cluster.failure(&doing, failure.code, &failure.reason)
    }
}
