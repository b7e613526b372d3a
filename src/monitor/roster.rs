//! Counts by agent or by event type, in bounded memory: hosts may invent as many as they like.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::AddAssign;
use std::time::Duration;

use hashbrown::HashMap;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    pub events: u64,
    pub bytes: u64,
    pub late: u64,
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.events += other.events;
        self.bytes += other.bytes;
        self.late += other.late;
    }
}

/// The counts of one interval.
#[derive(Default)]
pub struct Tally<K> {
    pub named: HashMap<K, Count>,
    /// Of all the names that found no room.
    pub others: Count,
}

/// The names seen so far. Those seen in the most intervals keep their place, so a flood of new
/// names pushes out its own.
pub struct Roster<K> {
    pub known: HashMap<K, Seen>,
    capacity: usize,
}

#[derive(Default)]
pub struct Seen {
    pub events: u64,
    pub last: Duration,
    intervals: u32,
}

impl<K: Clone + Eq + Hash> Roster<K> {
    pub fn new(capacity: usize) -> Self {
        Self { known: HashMap::new(), capacity }
    }

    /// A known name always finds room, so a tally holds at most twice the capacity.
    #[inline]
    pub fn count<Q>(&self, tally: &mut Tally<K>, name: &Q, count: Count)
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(sum) = tally.named.get_mut(name) {
            *sum += count;
        } else if tally.named.len() < self.capacity || self.known.contains_key(name) {
            tally.named.insert(name.to_owned(), count);
        } else {
            tally.others += count;
        }
    }

    pub fn learn(&mut self, tally: &Tally<K>, now: Duration) {
        for (name, count) in &tally.named {
            let seen = self.known.entry(name.clone()).or_default();
            seen.events += count.events;
            seen.intervals = seen.intervals.saturating_add(1);
            seen.last = now;
        }
        if self.known.len() > self.capacity {
            let mut all: Vec<_> = self.known.drain().collect();
            let weakest_last =
                |(_, seen): &(K, Seen)| std::cmp::Reverse((seen.intervals, seen.events, seen.last));
            all.select_nth_unstable_by_key(self.capacity, weakest_last);
            self.known.extend(all.into_iter().take(self.capacity));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_but_displaces_no_regular() {
        let (mut roster, one) = (Roster::new(10), Count { events: 1, bytes: 5, late: 0 });
        for second in 0..20 {
            let mut tally = Tally::default();
            let flood = if second < 2 { 0..0 } else { second * 1000..(second + 1) * 1000 };
            let sent = flood.end - flood.start + 3;
            flood.chain(0..3).for_each(|name: u64| roster.count(&mut tally, &name, one));
            assert!(tally.named.len() <= 20);
            assert_eq!(tally.named.len() as u64 + tally.others.events, sent);
            roster.learn(&tally, Duration::from_secs(second));
            assert!(roster.known.len() <= 10);
        }
        assert_eq!([0, 1, 2].map(|name| roster.known[&name].events), [20; 3]);
    }
}
