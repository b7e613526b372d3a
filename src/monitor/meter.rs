//! Turns records into rates.
//!
//! When a record arrives says little: a transaction's records arrive together at its commit, and a
//! backlog arrives as fast as it can be read. Its timestamp may be a host's. So the end offsets are
//! sampled each second, and a record belongs to the interval in which its partition grew past it.
//! An interval is *settled* once every partition has been read to its end, and only settled
//! intervals are shown.

use std::collections::VecDeque;
use std::time::Duration;

use uuid::Uuid;

use super::roster::{Count, Roster, Tally};
use crate::browse::Record;
use crate::browse::decode::{Contents, Outline};

const MAX_AGENTS: usize = 50_000;
const MAX_TYPES: usize = 500;
const MAX_TYPE_BYTES: usize = 80;
/// Beyond this many, samples are passed over, so that intervals grow longer instead.
const MAX_OPEN_INTERVALS: usize = 16;
/// Current rates are the mean of this many intervals.
const RECENT_INTERVALS: usize = 5;
const HISTORY: Duration = Duration::from_secs(300);

/// All times count from when the meter began.
pub struct Meter {
    contents: Contents,
    /// Sampled, but not yet read to their ends. The oldest comes first.
    open: VecDeque<Interval>,
    /// What lies beyond the last sample.
    unsampled: Interval,
    /// Settled. The oldest comes first.
    pub recent: VecDeque<Interval>,
    pub history: VecDeque<Point>,
    pub total: Count,
    pub agents: Roster<Uuid>,
    types: Roster<Vec<u8>>,
}

#[derive(Default)]
pub struct Interval {
    pub from: Duration,
    pub until: Duration,
    /// The first offset of each partition that is no part of it.
    ends: Vec<i64>,
    pub partitions: Vec<Count>,
    pub agents: Tally<Uuid>,
    pub types: Tally<Vec<u8>>,
}

pub struct Point {
    pub until: Duration,
    pub length: Duration,
    pub count: Count,
}

impl Interval {
    fn new(from: Duration, partitions: usize) -> Self {
        Self { from, partitions: vec![Count::default(); partitions], ..Self::default() }
    }
}

impl Meter {
    pub fn new(contents: Contents, partitions: usize) -> Self {
        Self {
            contents,
            open: VecDeque::new(),
            unsampled: Interval::new(Duration::ZERO, partitions),
            recent: VecDeque::new(),
            history: VecDeque::new(),
            total: Count::default(),
            agents: Roster::new(MAX_AGENTS),
            types: Roster::new(MAX_TYPES),
        }
    }

    pub fn count(&mut self, record: &Record) {
        let Outline { agent, kind, late } = self.contents.outline(record);
        let bytes = record.value.map_or(0, <[u8]>::len) as u64;
        let count = Count { events: 1, bytes, late: late.into() };
        let holds = |interval: &&mut Interval| record.offset < interval.ends[record.partition];
        let interval = self.open.iter_mut().find(holds).unwrap_or(&mut self.unsampled);
        interval.partitions[record.partition] += count;
        self.types.count(&mut interval.types, &kind[..kind.len().min(MAX_TYPE_BYTES)], count);
        if let Some(agent) = agent {
            self.agents.count(&mut interval.agents, &agent, count);
        }
    }

    /// Takes the partitions' ends as they are `now`.
    pub fn sample(&mut self, ends: Vec<i64>, now: Duration) {
        if self.open.len() < MAX_OPEN_INTERVALS {
            let counted = std::mem::replace(&mut self.unsampled, Interval::new(now, ends.len()));
            self.open.push_back(Interval { until: now, ends, ..counted });
        }
    }

    /// Takes the reader's next offsets.
    pub fn settle(&mut self, positions: &[(usize, i64)]) {
        let is_read = |interval: &mut Interval| {
            positions.iter().all(|&(partition, next)| next >= interval.ends[partition])
        };
        while let Some(interval) = self.open.pop_front_if(is_read) {
            let Interval { from, until, .. } = interval;
            let mut count = Count::default();
            interval.partitions.iter().for_each(|partition| count += *partition);
            self.total += count;
            self.agents.learn(&interval.agents, until);
            self.types.learn(&interval.types, until);
            self.history.push_back(Point { until, length: until - from, count });
            self.history.retain(|point| point.until + HISTORY > until);
            self.recent.push_back(interval);
            if self.recent.len() > RECENT_INTERVALS {
                self.recent.pop_front();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(meter: &mut Meter, partition: usize, offsets: impl Iterator<Item = i64>) {
        offsets.for_each(|offset| meter.count(&Record { partition, offset, ..Record::default() }));
    }

    fn rates(meter: &Meter) -> Vec<u64> {
        meter.history.iter().map(|point| point.count.events / point.length.as_secs()).collect()
    }

    #[test]
    fn a_transaction_is_spread_over_the_seconds_in_which_it_was_written() {
        let mut meter = Meter::new(Contents::Events, 2);
        for second in 1..=3 {
            count(&mut meter, 1, second * 10 - 10..second * 10);
            meter.sample(vec![second * 100, second * 10], Duration::from_secs(second as u64));
            meter.settle(&[(0, 0), (1, second * 10)]);
        }
        assert!(meter.history.is_empty());
        // The commit marker takes offset 300.
        count(&mut meter, 0, 0..300);
        meter.sample(vec![301, 30], Duration::from_secs(4));
        meter.settle(&[(0, 301), (1, 30)]);
        assert_eq!(rates(&meter), [110, 110, 110, 0]);
        assert_eq!(meter.total.events, 330);
    }

    #[test]
    fn a_long_backlog_gives_the_true_rate_in_bounded_memory() {
        let mut meter = Meter::new(Contents::Events, 2);
        for second in 1..=100 {
            // One partition is read as it grows, the other not at all.
            count(&mut meter, 1, second * 10 - 10..second * 10);
            meter.sample(vec![second * 50, second * 10], Duration::from_secs(second as u64));
        }
        assert_eq!(meter.open.len(), MAX_OPEN_INTERVALS);
        count(&mut meter, 0, 0..5000);
        meter.settle(&[(0, 5000), (1, 1000)]);
        meter.sample(vec![5000, 1000], Duration::from_secs(100));
        meter.settle(&[(0, 5000), (1, 1000)]);
        assert_eq!(rates(&meter), [60; MAX_OPEN_INTERVALS + 1]);
        assert_eq!(meter.total.events, 6000);
    }
}
