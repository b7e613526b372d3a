//! What an emission or a transaction holds, in numbers.

use std::ops::AddAssign;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub emitted: u64,
    pub rejected: u64,
    pub late: u64,
    pub stale: u64,
    pub rebases: u64,
    /// By `identity_retention` or `max_tracked_identities`, or with a forgotten agent.
    pub evicted: u64,
    /// By `max_state_bytes`.
    pub evicted_for_memory: u64,
    /// By `max_buffered_bytes`.
    pub released_early: u64,
    pub changelog_records: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.emitted += more.emitted;
        self.rejected += more.rejected;
        self.late += more.late;
        self.stale += more.stale;
        self.rebases += more.rebases;
        self.evicted += more.evicted;
        self.evicted_for_memory += more.evicted_for_memory;
        self.released_early += more.released_early;
        self.changelog_records += more.changelog_records;
    }
}
