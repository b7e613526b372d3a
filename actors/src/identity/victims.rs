//! Finds the identity that was seen least recently, and among equals the one made first.
//!
//! Most agents never evict, so seeing an identity keeps no list in order. When a victim is needed,
//! one pass picks a share of the oldest. Ranks only grow, so those stay ahead of all the others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Slot;
use super::table::Table;

/// One pass over the table finds one in this many.
const SHARE: usize = 8;

/// Last seen, then made.
type Rank = (u32, u64);

#[derive(Default)]
pub(super) struct Victims {
    candidates: BinaryHeap<Reverse<(Rank, Slot)>>,
    /// Every identity that is no candidate ranks above it.
    bound: Rank,
}

impl Victims {
    pub fn next(&mut self, table: &Table) -> Option<Slot> {
        loop {
            if self.candidates.is_empty() {
                self.refill(table);
            }
            let &Reverse(((seen, made), slot)) = self.candidates.peek()?;
            let rank = table.still(slot, made).map(|identity| (identity.seen, made));
            if rank == Some((seen, made)) {
                return Some(slot);
            }
            self.candidates.pop();
            if let Some(rank) = rank.filter(|rank| *rank <= self.bound) {
                self.candidates.push(Reverse((rank, slot)));
            }
        }
    }

    fn refill(&mut self, table: &Table) {
        let mut ranked: Vec<_> =
            table.live().map(|(slot, it)| ((it.seen, it.made), slot)).collect();
        if !ranked.is_empty() {
            let (older, last, _) = ranked.select_nth_unstable(table.len() / SHARE);
            self.bound = last.0;
            self.candidates = older.iter().chain([&*last]).copied().map(Reverse).collect();
        }
    }
}
