//! Reads one partition, strictly in the order of its offsets.

use std::mem;
use std::time::Instant;

use provstream_actors::log::{Lane, LogError, LogResult, Reader, Reading, Record};

use super::fetchers::Source;
use super::pace::{Pace, Pacer};
use crate::kafka::native::batch::{Fetch, Fetched};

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
        let (pace, pacer) = (Pace::Eager, Pacer::new(source.queue_bytes(), Instant::now()));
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
