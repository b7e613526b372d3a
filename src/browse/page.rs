//! The first or last few matching records of several partitions, merged by time.
//!
//! Kafka reads only forwards, so both directions work in rounds: each reads a window at the near
//! edge of every partition that may still hold a record for this page.

use std::collections::BTreeMap;
use std::time::Instant;

use super::scan::{Span, scan};
use super::{Reader, Record};

/// The most offsets in one round, which bounds how far a deadline can be passed.
const ROUND_OFFSETS: i64 = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

pub struct Limits {
    pub records: usize,
    /// Of keys and values. A page holds one record, however large.
    pub bytes: usize,
    /// No round begins after it.
    pub deadline: Option<Instant>,
}

pub struct Page<T> {
    /// In the direction of reading.
    pub records: Vec<T>,
    /// How many records were looked at.
    pub scanned: u64,
    /// What the next page is to be read from.
    pub rest: Vec<Span>,
}

/// Time, partition and offset, negated when reading backwards: the least comes first.
type Rank = (i64, i64, i64);

/// The best records so far.
struct Shortlist<T> {
    records: BTreeMap<Rank, (T, usize)>,
    bytes: usize,
    /// The best record that found no room. Nothing worse gets in.
    bar: Option<Rank>,
}

/// One partition's part in the search.
struct Lane {
    unread: Span,
    /// Everything unread ranks after this.
    reached: Option<Rank>,
    /// The nearest matching offset that found no room.
    left_out: Option<i64>,
}

/// Records that `matches` lets through are kept as whatever `keep` makes of them.
pub fn page<T>(
    reader: &mut dyn Reader,
    spans: &[Span],
    direction: Direction,
    limits: &Limits,
    matches: impl Fn(&Record) -> bool,
    keep: impl Fn(&Record) -> T,
) -> anyhow::Result<Page<T>> {
    let sign = if direction == Direction::Forward { 1 } else { -1 };
    let lane =
        |&span: &Span| (span.partition, Lane { unread: span, reached: None, left_out: None });
    let mut lanes: BTreeMap<usize, Lane> = spans.iter().map(lane).collect();
    let mut best = Shortlist { records: BTreeMap::new(), bytes: 0, bar: None };
    let (mut scanned, mut width) = (0, limits.records.min(ROUND_OFFSETS as usize) as i64 * 2 + 2);
    loop {
        let mut open: Vec<_> = lanes.values_mut().filter(|lane| lane.may_beat(best.bar)).collect();
        if open.is_empty() {
            break;
        }
        width = width.min(ROUND_OFFSETS / open.len() as i64 + 1);
        let windows: Vec<_> = open.iter_mut().map(|lane| lane.cut(width, direction)).collect();
        // Producers may set any time. It is bent so that each partition stays in its own order.
        let before: BTreeMap<_, _> =
            open.iter().map(|lane| (lane.unread.partition, lane.reached)).collect();
        let mut latest = BTreeMap::new();
        scan(reader, &windows, |record| {
            scanned += 1;
            let Record { partition, offset, .. } = *record;
            let time = latest.entry(partition).or_insert(0);
            *time = record.time.unwrap_or(0).max(*time);
            let time = before[&partition].map_or(sign * *time, |(seen, ..)| seen.max(sign * *time));
            let rank = (time, sign * partition as i64, sign * offset);
            lanes.entry(partition).and_modify(|lane| lane.reached = lane.reached.max(Some(rank)));
            if matches(record) {
                let size = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
                best.offer(
                    rank,
                    size,
                    || keep(record),
                    limits,
                    |(_, partition, offset)| {
                        lanes.entry((sign * partition) as usize).and_modify(|lane| {
                            lane.left_out =
                                Some(lane.left_out.map_or(offset, |kept| kept.min(offset)));
                        });
                    },
                );
            }
            true
        })?;
        if limits.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            break;
        }
        width *= 8;
    }
    let rest = lanes.values().map(|lane| match (lane.left_out, direction) {
        (None, _) => lane.unread,
        (Some(offset), Direction::Forward) => Span { start: offset, ..lane.unread },
        (Some(negated), Direction::Backward) => Span { end: 1 - negated, ..lane.unread },
    });
    Ok(Page {
        records: best.records.into_values().map(|(record, _)| record).collect(),
        scanned,
        rest: rest.filter(|span| !span.is_empty()).collect(),
    })
}

impl Lane {
    fn may_beat(&self, bar: Option<Rank>) -> bool {
        !self.unread.is_empty() && (bar.is_none() || self.reached < bar)
    }

    /// Takes the next window off what is unread.
    fn cut(&mut self, width: i64, direction: Direction) -> Span {
        let mut window = self.unread;
        if direction == Direction::Forward {
            window.end = window.end.min(window.start.saturating_add(width));
            self.unread.start = window.end;
        } else {
            window.start = window.start.max(window.end - width);
            self.unread.end = window.start;
        }
        window
    }
}

impl<T> Shortlist<T> {
    fn offer(
        &mut self,
        rank: Rank,
        size: usize,
        record: impl FnOnce() -> T,
        limits: &Limits,
        mut leave_out: impl FnMut(Rank),
    ) {
        if self.bar.is_some_and(|bar| rank > bar) {
            return leave_out(rank);
        }
        self.records.insert(rank, (record(), size));
        self.bytes += size;
        while (self.records.len() > limits.records
            || (self.bytes > limits.bytes && self.records.len() > 1))
            && let Some((worst, (_, size))) = self.records.pop_last()
        {
            self.bytes -= size;
            self.bar = Some(worst);
            leave_out(worst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::browse::Item;

    /// For each partition, its records' times and whether they match.
    #[derive(Default)]
    struct Log {
        partitions: [Vec<(i64, bool)>; 3],
        starts: Vec<(usize, i64)>,
    }

    impl Reader for Log {
        fn assign(&mut self, starts: &[(usize, i64)]) -> anyhow::Result<()> {
            self.starts = starts.to_vec();
            Ok(())
        }

        fn poll(&mut self, _: Duration, take: &mut dyn FnMut(Item)) -> anyhow::Result<()> {
            for (partition, next) in &mut self.starts {
                let (partition, offset) = (*partition, std::mem::replace(next, *next + 1));
                let record = |&(time, matches): &(i64, bool)| {
                    let (time, value) = (Some(time), matches.then_some(&b"four"[..]));
                    Item::Record(Record { partition, offset, time, value, ..Record::default() })
                };
                let held = self.partitions[partition].get(offset as usize);
                take(held.map_or(Item::End(partition), record));
            }
            Ok(())
        }

        fn positions(&self) -> anyhow::Result<Vec<(usize, i64)>> {
            Ok(self.starts.clone())
        }
    }

    /// Every page's matches in turn, as (time, partition, offset).
    fn walk(mut log: Log, direction: Direction, limits: &Limits) -> Vec<Vec<(i64, usize, i64)>> {
        let whole =
            |partition| Span { partition, start: 0, end: log.partitions[partition].len() as i64 };
        let (mut rest, mut pages) = ([0, 1, 2].map(whole).to_vec(), Vec::new());
        while !rest.is_empty() {
            let keep = |record: &Record| (record.time.unwrap(), record.partition, record.offset);
            let matches = |record: &Record| record.value.is_some();
            let page = page(&mut log, &rest, direction, limits, matches, keep).unwrap();
            pages.push(page.records);
            rest = page.rest;
        }
        pages
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn pages_show_each_match_once_and_in_order(
            mut records in vec((0..50_i64, 0..3_usize, prop::bool::weighted(0.3)), 0..200),
            (sorted, backward, hurried) in any::<(bool, bool, bool)>(),
            (limit, bytes) in (1..6_usize, 1..30_usize),
        ) {
            if sorted {
                records.sort_by_key(|record| record.0);
            }
            let (mut log, mut expected) = (Log::default(), Vec::new());
            for (time, partition, matches) in records {
                let offset = log.partitions[partition].len() as i64;
                log.partitions[partition].push((time, matches));
                expected.extend(matches.then_some((time, partition, offset)));
            }
            let direction = if backward { Direction::Backward } else { Direction::Forward };
            let limits = Limits { records: limit, bytes, deadline: hurried.then(Instant::now) };
            let pages = walk(log, direction, &limits);
            prop_assert!(pages.iter().all(|page| page.len() <= limit.min(bytes / 4).max(1)));
            let mut found = pages.concat();
            if backward {
                found.reverse();
            }
            if sorted && !hurried {
                expected.sort();
            } else {
                // Only each partition's own order is promised.
                found.sort_by_key(|record| record.1);
                expected.sort_by_key(|record| record.1);
            }
            prop_assert_eq!(found, expected);
        }
    }
}
