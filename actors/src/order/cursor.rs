//! How far an agent has been emitted. It is committed with the output, so that a replay can tell
//! what has been emitted from what was still waiting.

use serde::Serialize;

use super::SortKey;
use crate::position::{LogTime, Offset, Position};

/// Stale events in a row that show a clock set back, if they also span `flush_timeout`.
const STALE_RUN_TO_REBASE: u64 = 100;

#[derive(Clone, PartialEq, Serialize, prost::Message)]
pub(crate) struct Cursor {
    /// The mark's generation. The offsets of another one are void.
    #[prost(uint32, tag = 1)]
    pub generation: u32,
    /// Everything below it is done with.
    #[prost(int64, tag = 2)]
    pub floor: Offset,
    /// One past the highest offset that the agent has taken.
    #[prost(int64, tag = 3)]
    pub taken_to: Offset,
    /// The highest sort key emitted since the last rebase.
    #[prost(message, optional, tag = 4)]
    pub emitted: Option<SortKey>,
    #[prost(int64, tag = 5)]
    pub first_seen: LogTime,
    #[prost(int64, tag = 6)]
    pub last_seen: LogTime,
    #[prost(int64, tag = 7)]
    pub eviction_clock: LogTime,
    #[prost(uint64, tag = 8)]
    pub stale_run: u64,
    #[prost(int64, tag = 9)]
    pub stale_since: LogTime,
    #[prost(uint32, tag = 10)]
    pub rebases: u32,
    /// Keys lost up to this agent time were forgotten early, for want of memory.
    #[prost(uint64, tag = 11)]
    pub losses_known_from: u64,
    #[prost(uint64, tag = 12)]
    pub late: u64,
    #[prost(uint64, tag = 13)]
    pub stale: u64,
    #[prost(uint64, tag = 14)]
    pub evicted: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    OnTime,
    Late,
    Stale,
}

impl Cursor {
    /// For an agent whose first event is at `at`.
    pub fn starting(generation: u32, at: Position) -> Self {
        Self {
            generation,
            floor: at.offset,
            taken_to: at.offset,
            first_seen: at.log_time,
            last_seen: at.log_time,
            ..Self::default()
        }
    }

    /// Forgets the offsets if they are those of an earlier RawEvents.
    pub fn enter_generation(&mut self, generation: u32) {
        if self.generation != generation {
            (self.generation, self.floor, self.taken_to) = (generation, 0, 0);
            self.emitted = self.emitted.map(|key| SortKey { offset: -1, ..key });
        }
    }

    pub fn has_emitted(&self, key: SortKey) -> bool {
        key.offset < self.floor || (key.offset < self.taken_to && Some(key) <= self.emitted)
    }

    /// Takes an event for the first time. `grace` is in the agent's nanoseconds.
    pub fn take(&mut self, key: SortKey, log_time: LogTime, grace: u64) -> Arrival {
        (self.taken_to, self.last_seen) = (key.offset + 1, log_time);
        let arrival = match self.emitted {
            Some(highest) if key < highest => {
                let stale = key.boot < highest.boot || highest.time - key.time > grace;
                if stale { Arrival::Stale } else { Arrival::Late }
            }
            _ => Arrival::OnTime,
        };
        self.late += u64::from(arrival != Arrival::OnTime);
        if arrival != Arrival::Stale {
            (self.stale_run, self.stale_since) = (0, 0);
            return arrival;
        }
        if self.stale_run == 0 {
            self.stale_since = log_time;
        }
        self.stale += 1;
        self.stale_run += 1;
        arrival
    }

    pub fn shows_clock_set_back(&self, flush_timeout: LogTime) -> bool {
        self.stale_run >= STALE_RUN_TO_REBASE && self.last_seen - self.stale_since >= flush_timeout
    }

    /// Starts the order afresh. Nothing may be waiting in the buffer.
    pub fn rebase(&mut self) {
        (self.floor, self.emitted) = (self.taken_to, None);
        (self.stale_run, self.stale_since, self.losses_known_from) = (0, 0, 0);
        self.rebases += 1;
    }
}
