//! The events of one agent that wait for their turn.

use std::collections::{BTreeMap, VecDeque};

use super::SortKey;
use crate::position::Position;

/// An item that belongs within this many places of the end is sorted in at once.
const NEAR: usize = 256;
/// Room that an empty buffer may keep.
const IDLE_CAPACITY: usize = 8;

pub(crate) trait Sortable {
    fn key(&self) -> SortKey;
    fn position(&self) -> Position;
}

/// Most items arrive nearly in order. For them only the two ends of a queue are touched, which stay
/// in the cache where a heap of thousands would not.
pub(crate) struct ReorderBuffer<T> {
    sorted: VecDeque<T>,
    /// Those that belong further from the end than `NEAR`.
    stragglers: BTreeMap<SortKey, T>,
    /// Those that sorted last when they came. Any other leaves before one of these that came
    /// earlier, so the first is always the oldest arrival.
    highs: VecDeque<Position>,
}

impl<T> Default for ReorderBuffer<T> {
    fn default() -> Self {
        Self { sorted: VecDeque::new(), stragglers: BTreeMap::new(), highs: VecDeque::new() }
    }
}

impl<T: Sortable> ReorderBuffer<T> {
    pub fn len(&self) -> usize {
        self.sorted.len() + self.stragglers.len()
    }

    /// Of the item that has waited longest.
    pub fn oldest(&self) -> Option<Position> {
        self.highs.front().copied()
    }

    /// Items must come in the order of their offsets.
    #[inline]
    pub fn push(&mut self, item: T) {
        // One number, so that the search needs no branch.
        let moment = |item: &T| u128::from(item.key().boot) << 64 | u128::from(item.key().time);
        let goes_after = |other: &T| moment(other) <= moment(&item);
        if self.sorted.back().is_none_or(goes_after) {
            self.highs.push_back(item.position());
            return self.insert(self.sorted.len(), item);
        }
        let far = self.sorted.len().saturating_sub(NEAR);
        if far > 0 && !goes_after(&self.sorted[far]) {
            self.stragglers.insert(item.key(), item);
            return;
        }
        let (front, back) = self.sorted.as_slices();
        let near = [&front[far.min(front.len())..], &back[far.saturating_sub(front.len())..]];
        let place = far + near[0].partition_point(goes_after) + near[1].partition_point(goes_after);
        self.insert(place, item);
    }

    #[inline]
    fn insert(&mut self, place: usize, item: T) {
        // A ring comes to touch all of its room, so doubling would cost real memory.
        if self.sorted.len() == self.sorted.capacity() {
            self.sorted.reserve_exact(self.sorted.len() / 4 + 4);
        }
        self.sorted.insert(place, item);
    }

    /// Takes the item that sorts first.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let first = self.sorted.front()?.key();
        if let Some(straggler) = self.stragglers.first_entry().filter(|it| *it.key() < first) {
            return Some(straggler.remove());
        }
        self.highs.pop_front_if(|high| high.offset == first.offset);
        self.sorted.pop_front()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.sorted.iter_mut().chain(self.stragglers.values_mut())
    }

    /// Gives back the room that a burst left behind.
    pub fn shrink(&mut self) {
        if self.sorted.capacity() > 4 * self.sorted.len() + IDLE_CAPACITY {
            self.sorted.shrink_to_fit();
            self.highs.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    impl Sortable for SortKey {
        fn key(&self) -> SortKey {
            *self
        }

        fn position(&self) -> Position {
            Position { offset: self.offset, log_time: 0 }
        }
    }

    #[test]
    fn gives_the_smallest_and_knows_the_oldest() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut buffer, mut waiting) = (ReorderBuffer::default(), Vec::new());
        let mut had_stragglers = false;
        for offset in 0..9000 {
            let fill = if offset / 1500 % 2 == 0 { 0.8 } else { 0.2 };
            if rng.random_bool(fill) {
                let time = offset as u64 + rng.random_range(0..600);
                let key = SortKey { boot: rng.random_bool(0.01).into(), time, offset };
                buffer.push(key);
                waiting.push(key);
            } else {
                let smallest = waiting.iter().min().copied();
                waiting.retain(|key| Some(*key) != smallest);
                assert_eq!(buffer.pop(), smallest);
                buffer.shrink();
            }
            assert_eq!(buffer.oldest(), waiting.first().map(SortKey::position));
            assert_eq!(buffer.len(), waiting.len());
            had_stragglers |= !buffer.stragglers.is_empty();
        }
        assert!(had_stragglers);
    }
}
