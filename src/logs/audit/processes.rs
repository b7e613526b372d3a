//! Who holds each PID. The log has no start times, and most rule sets log neither forks nor exits,
//! so this decides from the evidence whether a record is of a new process or of the one before.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::allocator::{Allocator, follows};
use super::paths::FileId;
use crate::logs::encode::NANOS_PER_MILLI;
use crate::logs::memory::Map;

/// After this long without a record, an exec under a known PID is taken for a new process.
const QUIET_MILLIS: u64 = 5 * 60_000;
/// Other threads, and the victim of a signal, can enter a call this long after the end.
const DYING_MILLIS: u64 = 50;
/// How long an ended process is remembered: well inside the processor's default `late_grace`.
const AFTERLIFE_NANOS: u64 = 45_000 * NANOS_PER_MILLI;
/// Above this, the half that was seen longest ago is forgotten.
const MAX_PROCESSES: usize = 65_536;
const MAX_ANCESTORS: usize = 32;
const MAX_DOUBTED_FORKS: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// As last logged. `None` until a SYSCALL record of its own, or its fork, is seen.
    ppid: Option<u32>,
    /// When it was first seen, in the host's order.
    order: u64,
    /// Whether it is known to have started then.
    fresh: bool,
    forked: bool,
    first_millis: u64,
    last_millis: u64,
    /// The allocator's count when it was first seen.
    travelled: u64,
    /// A checksum of `exe`.
    program: u32,
    /// A process whose fork returned this PID, though perhaps for a thread or in a container.
    #[serde(skip_serializing_if = "Option::is_none")]
    challenger: Option<u32>,
    /// Whether nothing has been seen of it since that fork.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_in_doubt: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<End>,
    /// A bit for each low descriptor that is a datagram socket.
    pub datagram_sockets: u64,
    /// Files that it has just opened for writing, as a shell does for the child that follows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub redirections: Vec<FileId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct End {
    millis: u64,
    order: u64,
}

/// What a record says of the process that wrote it.
pub struct Evidence {
    pub pid: u32,
    /// Only SYSCALL records have it.
    pub ppid: Option<u32>,
    pub program: u32,
    pub millis: u64,
    /// Whether this is how a process is usually first seen: an exec, or a login.
    pub begins: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Known,
    /// It has ended, and this record was written after that. The event belongs at this order.
    Ended(u64),
    /// Its first record. It may be far older.
    First,
    /// A new holder of the PID.
    New,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Processes {
    holders: Map<u32, Process>,
    allocator: Allocator,
    /// If so, a quiet process is not presumed dead.
    exits_are_logged: bool,
    forks_are_logged: bool,
    /// The child and parent of the latest forks that will be believed if the child shows up.
    doubted_forks: VecDeque<(u32, u32)>,
    prune_at: usize,
}

impl Processes {
    pub fn live(&mut self, pid: u32) -> Option<&mut Process> {
        self.holders.get_mut(&pid).filter(|process| process.end.is_none())
    }

    /// `order` is the host's at this record.
    pub fn observe(&mut self, seen: &Evidence, order: u64) -> Verdict {
        let verdict = self.judge(seen, order);
        if verdict == Verdict::New || !self.holders.contains_key(&seen.pid) {
            if verdict == Verdict::New && seen.ppid.is_some() {
                self.allocator.saw_new(seen.pid);
            }
            self.insert(seen.pid, seen.millis, order).fresh = verdict == Verdict::New;
        }
        if let Some(process) = self.live(seen.pid) {
            process.is_in_doubt = false;
            process.last_millis = process.last_millis.max(seen.millis);
            if seen.ppid.is_some() {
                (process.ppid, process.program) = (seen.ppid, seen.program);
            }
        }
        if matches!(verdict, Verdict::First | Verdict::New)
            && let Some(ppid) = seen.ppid
            && let Some(at) = self.doubted_forks.iter().position(|&it| it == (seen.pid, ppid))
        {
            self.doubted_forks.remove(at);
            self.confirm_fork(seen.pid);
        }
        verdict
    }

    /// As [`observe`](Self::observe), for a process that is only named as a parent.
    pub fn observe_parent(&mut self, pid: u32, child: u32, millis: u64, order: u64) -> Verdict {
        // The child was there first, so this parent must not seem younger.
        let order = order.saturating_sub(1);
        // A child with one of the next PIDs bears out a fork that returned the parent's.
        if self.live(pid).is_some_and(|holder| holder.is_in_doubt) && follows(child, pid) {
            self.insert(pid, millis, order).fresh = true;
            return Verdict::New;
        }
        self.observe(&Evidence { pid, ppid: None, program: 0, millis, begins: false }, order)
    }

    /// Whether the child of a fork was first seen by its own records, or by its children's.
    pub fn is_already_started(&self, child: u32, parent: u32, fork_millis: u64) -> bool {
        self.holders.get(&child).is_some_and(|process| {
            !process.forked
                && process.first_millis >= fork_millis
                && process.ppid.is_none_or(|ppid| ppid == parent || ppid == 1)
        })
    }

    /// Notes the fork of a process that was started without it.
    pub fn confirm_fork(&mut self, child: u32) {
        self.forks_are_logged = true;
        self.allocator.saw_new(child);
        if let Some(process) = self.holders.get_mut(&child) {
            process.forked = true;
        }
    }

    pub fn was_held_before(&mut self, pid: u32, millis: u64) -> bool {
        self.live(pid).is_some_and(|holder| holder.first_millis < millis)
    }

    /// Whether this PID has a live holder that no fork has just challenged.
    pub fn is_settled(&self, pid: u32) -> bool {
        self.holders.get(&pid).is_some_and(|holder| holder.end.is_none() && !holder.is_in_doubt)
    }

    /// Whether a fork may be about to show that this PID's holder has ended in silence.
    pub fn may_be_reused(&self, pid: u32) -> bool {
        self.forks_are_logged
            && self.is_settled(pid)
            && self.allocator.is_back_at(pid, self.holders[&pid].travelled)
    }

    /// Whether a fork's result can be believed though the child has not been seen.
    pub fn is_plausible(&mut self, child: u32, parent: u32) -> bool {
        self.live(child).is_none() && self.allocator.may_be_next(child, parent)
    }

    pub fn forked(&mut self, child: u32, parent: u32, millis: u64, order: u64) {
        self.forks_are_logged = true;
        self.allocator.saw_new(child);
        let program = self.live(parent).map_or(0, |parent| parent.program);
        let process = self.insert(child, millis, order);
        (process.ppid, process.fresh, process.forked) = (Some(parent), true, true);
        process.program = program;
    }

    /// Notes a fork that may have made a thread, or returned a container's number.
    pub fn doubt_fork(&mut self, child: u32, parent: u32) {
        if self.doubted_forks.len() >= MAX_DOUBTED_FORKS {
            self.doubted_forks.pop_front();
        }
        self.doubted_forks.push_back((child, parent));
        self.challenge(child, parent);
    }

    /// If the PID's next record has this parent, it is of a new process.
    pub fn challenge(&mut self, pid: u32, parent: u32) {
        if let Some(process) = self.live(pid) {
            (process.challenger, process.is_in_doubt) = (Some(parent), true);
        }
    }

    pub fn end(&mut self, pid: u32, millis: u64, order: u64, by_exit: bool) {
        self.exits_are_logged |= by_exit;
        if let Some(process) = self.live(pid) {
            process.end = Some(End { millis, order });
        }
    }

    fn judge(&self, seen: &Evidence, order: u64) -> Verdict {
        let Some(holder) = self.holders.get(&seen.pid) else {
            return if seen.begins && seen.ppid.is_some() { Verdict::New } else { Verdict::First };
        };
        if let Some(end) = holder.end {
            let in_flight = if seen.begins {
                seen.millis < end.millis
            } else {
                seen.millis <= end.millis + DYING_MILLIS
            };
            let same_parent = seen.ppid.is_none_or(|ppid| ppid == 1 || Some(ppid) == holder.ppid);
            let recent = order < end.order + AFTERLIFE_NANOS;
            let same = in_flight && same_parent && recent;
            return if same { Verdict::Ended(end.order - 1) } else { Verdict::New };
        }
        if self.is_replaced(holder, seen) {
            Verdict::New
        } else if holder.ppid.is_none() && seen.ppid.is_some() {
            Verdict::First
        } else {
            Verdict::Known
        }
    }

    fn is_replaced(&self, holder: &Process, seen: &Evidence) -> bool {
        if holder.challenger.is_some() && holder.challenger == seen.ppid {
            return true;
        }
        let quiet = seen.millis > holder.last_millis + QUIET_MILLIS && !self.exits_are_logged;
        // Where forks are logged, a new holder is announced by one.
        let overdue = !holder.forked && (quiet || self.allocator.has_lapped(holder.travelled));
        let (Some(ppid), Some(old_ppid)) = (seen.ppid, holder.ppid) else {
            return seen.begins && quiet && !holder.forked;
        };
        let parent_is_younger = self
            .holders
            .get(&ppid)
            .is_some_and(|parent| parent.fresh && parent.order > holder.order);
        if parent_is_younger {
            return true;
        }
        let other_program = seen.begins || seen.program != holder.program;
        if ppid == old_ppid || ppid == 1 || self.is_ancestor(ppid, old_ppid) {
            return other_program && overdue;
        }
        // Adopted by a subreaper that the log does not show as an ancestor, or no relation.
        let orphaned = self.holders.get(&old_ppid).is_some_and(|parent| parent.end.is_some());
        !(orphaned && holder.forked) && (other_program || overdue)
    }

    fn is_ancestor(&self, ancestor: u32, of: u32) -> bool {
        let line = std::iter::successors(Some(of), |pid| self.holders.get(pid)?.ppid);
        line.take(MAX_ANCESTORS).any(|pid| pid == ancestor)
    }

    fn insert(&mut self, pid: u32, millis: u64, order: u64) -> &mut Process {
        if self.holders.len() >= self.prune_at {
            self.prune(order);
        }
        let process = Process {
            order,
            first_millis: millis,
            last_millis: millis,
            travelled: self.allocator.travelled(),
            ..Process::default()
        };
        self.holders.entry(pid).insert_entry(process).into_mut()
    }

    fn prune(&mut self, order: u64) {
        let remembered = |end: End| order < end.order + AFTERLIFE_NANOS;
        self.holders.retain(|_, process| process.end.is_none_or(remembered));
        if self.holders.len() >= MAX_PROCESSES {
            let age =
                |process: &Process| (process.end.is_none(), process.last_millis, process.order);
            let mut ages = Vec::from_iter(self.holders.values().map(age));
            let median = *ages.select_nth_unstable(MAX_PROCESSES / 2).1;
            self.holders.retain(|_, process| age(process) > median);
        }
        self.prune_at = (2 * self.holders.len()).clamp(1024, MAX_PROCESSES + MAX_PROCESSES / 4);
    }
}
