//! The events of one agent that wait for their turn.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::SortKey;

/// Room that an empty buffer may keep.
const IDLE_CAPACITY: usize = 8;

/// An item that sorts after all that are waiting joins `run`, at no cost; any other is a straggler.
/// A straggler leaves before some earlier arrival in `run` does, so the front of `run` is always
/// the oldest arrival.
pub(crate) struct ReorderBuffer<T> {
    run: VecDeque<(SortKey, T)>,
    stragglers: BinaryHeap<Reverse<Straggler>>,
    /// The stragglers' items stay here, so that the heap moves little.
    seats: Vec<Option<T>>,
    free_seats: Vec<u32>,
}

/// A sort key with its seat in what would be padding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Straggler {
    boot: u32,
    time: u64,
    offset: i64,
    seat: u32,
}

impl Straggler {
    fn key(&self) -> SortKey {
        SortKey { boot: self.boot, time: self.time, offset: self.offset }
    }
}

impl<T> Default for ReorderBuffer<T> {
    fn default() -> Self {
        let (run, stragglers, seats, free_seats) = Default::default();
        Self { run, stragglers, seats, free_seats }
    }
}

impl<T> ReorderBuffer<T> {
    pub fn len(&self) -> usize {
        self.run.len() + self.stragglers.len()
    }

    /// The item that has waited longest.
    pub fn oldest(&self) -> Option<&T> {
        self.run.front().map(|(_, item)| item)
    }

    #[inline]
    pub fn push(&mut self, key: SortKey, item: T) {
        if self.run.back().is_none_or(|(last, _)| *last < key) {
            return self.run.push_back((key, item));
        }
        let seat = self.free_seats.pop().unwrap_or_else(|| {
            self.seats.push(None);
            self.seats.len() as u32 - 1
        });
        self.seats[seat as usize] = Some(item);
        let SortKey { boot, time, offset } = key;
        self.stragglers.push(Reverse(Straggler { boot, time, offset, seat }));
    }

    /// Takes the item that sorts first.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let (first_in_run, _) = self.run.front()?;
        if self.stragglers.peek().is_none_or(|Reverse(first)| *first_in_run < first.key()) {
            return self.run.pop_front().map(|(_, item)| item);
        }
        let Reverse(Straggler { seat, .. }) = self.stragglers.pop()?;
        self.free_seats.push(seat);
        self.seats[seat as usize].take()
    }

    /// Gives back the room that a burst left behind.
    pub fn shrink(&mut self) {
        if self.run.capacity() + self.seats.capacity() <= 8 * self.len() + IDLE_CAPACITY {
            return;
        }
        self.run.shrink_to_fit();
        let (stragglers, mut seats) = (self.stragglers.drain(), Vec::new());
        let reseat = |Reverse(straggler): Reverse<Straggler>| {
            seats.push(self.seats[straggler.seat as usize].take());
            Reverse(Straggler { seat: seats.len() as u32 - 1, ..straggler })
        };
        self.stragglers = stragglers.map(reseat).collect();
        (self.seats, self.free_seats) = (seats, Vec::new());
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn gives_the_smallest_and_knows_the_oldest() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut buffer, mut waiting) = (ReorderBuffer::default(), Vec::new());
        for offset in 0..20_000 {
            let fill = if offset / 500 % 2 == 0 { 0.8 } else { 0.2 };
            if rng.random_bool(fill) {
                let time = offset as u64 + rng.random_range(0..50);
                let key = SortKey { boot: rng.random_bool(0.01).into(), time, offset };
                buffer.push(key, key);
                waiting.push(key);
            } else {
                let smallest = waiting.iter().min().copied();
                waiting.retain(|key| Some(*key) != smallest);
                assert_eq!(buffer.pop(), smallest);
                buffer.shrink();
            }
            assert_eq!((buffer.oldest(), buffer.len()), (waiting.first(), waiting.len()));
        }
    }
}
