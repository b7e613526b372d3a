//! Chooses the client that fetches a partition.
//!
//! A client has one fetch at a time with each broker, and leaves out partitions whose queues are
//! full. If the rest are idle, the broker holds that fetch for the whole wait, and the busy ones run
//! dry. A short wait cures that, but makes an idle node ask all the time. So there is a client for each.

use std::time::{Duration, Instant};

/// A partition that has kept up for this long is no longer in a hurry.
const CALM: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Eager,
    Patient,
}

impl Pace {
    pub fn fetch_wait_ms(self) -> u32 {
        match self {
            Self::Eager => 4,
            Self::Patient => 100,
        }
    }
}

pub(super) struct Pacer {
    queue_bytes: usize,
    bytes_since_end: usize,
    behind_at: Instant,
}

impl Pacer {
    /// A partition starts as one that is behind.
    pub fn new(queue_bytes: usize, now: Instant) -> Self {
        Self { queue_bytes, bytes_since_end: 0, behind_at: now }
    }

    /// After reading `bytes`, which may have reached the partition's end.
    pub fn after(&mut self, bytes: usize, reached_end: bool, now: Instant) -> Pace {
        self.bytes_since_end += bytes;
        if self.bytes_since_end > self.queue_bytes {
            (self.bytes_since_end, self.behind_at) = (0, now);
        }
        if reached_end {
            self.bytes_since_end = 0;
        }
        if now - self.behind_at < CALM { Pace::Eager } else { Pace::Patient }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_partition_that_falls_behind_is_fetched_eagerly() {
        let start = Instant::now();
        let (mut pacer, at) = (Pacer::new(1000, start), |calms| start + CALM * calms);
        assert_eq!(pacer.after(0, true, at(0)), Pace::Eager);
        for _ in 0..10 {
            assert_eq!(pacer.after(600, true, at(1)), Pace::Patient);
        }
        assert_eq!(pacer.after(600, false, at(2)), Pace::Patient);
        assert_eq!(pacer.after(600, false, at(2)), Pace::Eager);
        assert_eq!(pacer.after(0, true, at(2)), Pace::Eager);
        assert_eq!(pacer.after(0, false, at(3)), Pace::Patient);
    }
}
