//! The events that are held back: until their records are all there, and for a look at what follows.

use std::collections::{HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::boots::is_just_before;
use super::event::{Event, Refused};
use super::record::{Record, Stamp};
use crate::logs::tally::Place;

/// How many later events are seen before one is mapped.
const LOOKAHEAD: usize = 128;
/// How many later events one waits for its last record.
const MAX_EVENTS: usize = 4096;
/// The same two waits, for a log that grows slowly.
const LOOKAHEAD_TICKS: u8 = 3;
const MAX_TICKS: u8 = 16;
/// A child's fork is looked for until the log is this much later than the child's record.
const LATE_FORK_MILLIS: u64 = 1000;
const MAX_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Window {
    /// As they came, but for small reversals of a host's serials, which are put right.
    events: VecDeque<Event>,
    open: HashSet<(usize, Stamp), hashbrown::DefaultHashBuilder>,
    /// The PID that each fork among the events returned, and its time.
    forks: VecDeque<(u32, u64)>,
    bytes: usize,
    /// Whether the log has PROCTITLE or EOE records.
    ends_are_marked: bool,
    /// Until a call has been mapped, it may have them.
    #[serde(default)]
    has_had_call: bool,
}

impl Window {
    pub fn add(&mut self, host: usize, record: &Record, place: Place) -> Result<(), Refused> {
        let is_it = |event: &Event| event.stamp == record.stamp && event.host == host;
        let at = if self.events.back().is_some_and(is_it) {
            self.events.len() - 1
        } else if self.open.insert((host, record.stamp)) {
            self.insert(Event::new(host, record.stamp, place))
        } else {
            let found = self.events.iter().rposition(is_it);
            found.unwrap_or_else(|| self.insert(Event::new(host, record.stamp, place)))
        };
        let event = &mut self.events[at];
        let (bytes, had_call) = (event.bytes(), event.call.is_some());
        if had_call && record.kind == b"SYSCALL" {
            return Ok(());
        }
        let added = event.add(record);
        self.bytes += event.bytes() - bytes;
        self.ends_are_marked |= had_call && event.complete;
        if !had_call {
            self.forks.extend(fork(event));
        }
        added
    }

    fn insert(&mut self, event: Event) -> usize {
        let is_later =
            |other: &&Event| other.host == event.host && is_just_before(event.stamp, other.stamp);
        let at = self.events.len() - self.events.iter().rev().take_while(is_later).count();
        self.events.insert(at, event);
        at
    }

    pub fn is_due(&self) -> bool {
        let count = self.events.len();
        (count > LOOKAHEAD && self.events[0].complete)
            || count > MAX_EVENTS
            || self.bytes > MAX_BYTES
    }

    /// Returns how many events have waited long enough.
    pub fn age(&mut self, may_close: bool) -> usize {
        self.events.iter_mut().for_each(|event| event.age = event.age.saturating_add(1));
        // Where the kernel marks the end of its events, one without the mark is half written. It
        // need not be the last, as the records of several events can be mixed.
        let is_due = |&(at, event): &(usize, &Event)| {
            let is_last = at + 1 == self.events.len();
            let expects_mark = self.ends_are_marked || (is_last && !self.has_had_call);
            let ticks = match event.complete {
                true => LOOKAHEAD_TICKS,
                false if is_last && !may_close => return false,
                false if expects_mark && event.call.is_some() => u8::MAX,
                false => MAX_TICKS,
            };
            event.age >= ticks
        };
        self.events.iter().enumerate().take_while(is_due).count()
    }

    pub fn front(&self) -> Option<&Event> {
        self.events.front()
    }

    pub fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        self.has_had_call |= event.call.is_some();
        self.open.remove(&(event.host, event.stamp));
        self.bytes = self.bytes.saturating_sub(event.bytes());
        if let Some(fork) = fork(&event)
            && let Some(at) = self.forks.iter().position(|other| *other == fork)
        {
            self.forks.remove(at);
        }
        Some(event)
    }

    pub fn latest_millis(&self, host: usize) -> u64 {
        let of_host = self.events.iter().filter(|event| event.host == host);
        of_host.map(|event| event.stamp.millis).max().unwrap_or(0)
    }

    /// The host's next events.
    pub fn following(&self, host: usize) -> impl Iterator<Item = &Event> {
        let near = self.events.iter().take(2 * LOOKAHEAD);
        near.filter(move |event| event.host == host && event.is_in_sequence())
    }

    /// Whether the log has gone too far for a [`late_fork`](Self::late_fork) to come.
    pub fn is_well_past(&self, host: usize, millis: u64) -> bool {
        self.following(host).any(|event| event.stamp.millis > millis + LATE_FORK_MILLIS)
    }

    /// The parent and time of a fork that made `pid` no later than `millis`, but is logged later.
    pub fn late_fork(&self, host: usize, pid: u32, millis: u64) -> Option<(u32, u64)> {
        if !self.forks.iter().any(|&(child, forked)| child == pid && forked <= millis) {
            return None;
        }
        let is_soon = |event: &&Event| event.stamp.millis <= millis + LATE_FORK_MILLIS;
        self.following(host).take_while(is_soon).find_map(|event| {
            let call = event.call.as_ref().filter(|call| call.child() == Some(pid))?;
            (event.stamp.millis <= millis).then(|| (call.parent_of_child(), event.stamp.millis))
        })
    }
}

fn fork(event: &Event) -> Option<(u32, u64)> {
    Some((event.call.as_ref()?.child()?, event.stamp.millis))
}
