//! Reads one partition, strictly in the order of its offsets.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use provstream_actors::log::{Lane, LogError, LogResult, Reader, Reading, Record};
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use tokio::sync::Notify;

use super::cluster::Cluster;
use super::pace::{Pace, Pacer};
use crate::config::KafkaConfig;
use crate::kafka::client::client_config;
use crate::kafka::explain;
use crate::kafka::native::Failure;
use crate::kafka::native::batch::{Fetch, Fetched};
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
    fn topic(&self) -> &str {
        let topics = &self.fetchers.cluster.topics;
        if self.lane == Lane::Changelog { &topics.changelog } else { &topics.raw }
    }

    fn fetch(&self, from: i64, pace: Pace) -> LogResult<Fetch> {
        let client = match (self.lane, pace) {
            (Lane::Raw, Pace::Eager) => &self.fetchers.eager,
            (Lane::Raw, Pace::Patient) => &self.fetchers.patient,
            (Lane::RawAgain | Lane::Changelog, _) => &self.fetchers.restorer,
        };
        Fetch::start(client.clone(), self.topic(), self.partition, from, self.wake.clone())
            .map_err(|failure| self.failure(failure))
    }

    fn failure(&self, failure: Failure) -> LogError {
        let doing = format!("read topic {}", self.topic());
        self.fetchers.cluster.failure(&doing, failure.code, &failure.reason)
    }
}

pub(super) struct KafkaReader {
    source: Source,
    fetch: Fetch,
    pace: Pace,
    pacer: Pacer,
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
    pub fn start(source: Source, next: i64) -> LogResult<Self> {
        let queue_bytes = queue_kib(source.fetchers.cluster.layout.partitions) as usize * 1024;
        let (pace, pacer) = (Pace::Eager, Pacer::new(queue_bytes, Instant::now()));
        Ok(Self { fetch: source.fetch(next, pace)?, source, pace, pacer, next, obstacle: None })
    }

    fn keep_pace(&mut self, bytes: usize, reached_end: bool) -> LogResult<()> {
        let pace = self.pacer.after(bytes, reached_end, Instant::now());
        if pace != self.pace && self.source.lane == Lane::Raw && self.obstacle.is_none() {
            (self.fetch, self.pace) = (self.source.fetch(self.next, pace)?, pace);
        }
        Ok(())
    }

    /// Takes the next step in finding the obstacle's end. Gives the offsets passed over.
    fn get_past(&mut self, obstacle: Obstacle) -> LogResult<u64> {
        let (Obstacle { begins, past, .. }, topic) = (&obstacle, self.source.topic());
        if self.source.lane == Lane::Changelog {
            return Err(LogError::Fatal(format!(
                "the batch at offset {begins} of topic {topic} cannot be decompressed; see \
                 docs/runbook.md"
            )));
        }
        self.fetch.seek(obstacle.next_try()).map_err(|failure| self.source.failure(failure))?;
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
        let (mut bytes, mut reached_end) = (0, false);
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
                        bytes += record.value.map_or(0, <[u8]>::len);
                        wanted &= each(record);
                    }
                    Fetched::Undecodable(begins) => {
                        let past = fetch.extent().end.max(*next + 1);
                        (*obstacle, blocked) =
                            (Some(Obstacle { begins, within: *next, past }), true);
                    }
                    Fetched::End(_) => reached_end = true,
                }
            });
        }
        let more = polled.map_err(|failure| self.source.failure(failure))?;
        if went_back {
            let why = format!("topic {} was truncated or made anew", self.source.topic());
            return Err(LogError::Interrupted(why));
        }
        if let Some(obstacle) = self.obstacle.take_if(|_| blocked) {
            removed += self.get_past(obstacle)?;
        }
        self.keep_pace(bytes, reached_end)?;
        Ok(Reading { next: self.next, removed, more })
    }
}
