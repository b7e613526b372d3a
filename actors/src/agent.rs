//! One agent's reorder buffer, identities and cursor, and the rules that join them. It has no I/O
//! and no clock: the same events with the same log times give the same output, however they are
//! batched and whenever time is advanced.

use std::mem;
use std::time::Duration;

use smallvec::SmallVec;
use uuid::Uuid;

use crate::cache;
use crate::counts::Counts;
use crate::event::{Admitted, Batch, Body, Event, Events, Place, Reject, Rejection, Shelf};
use crate::identity::{Moment, Resolver};
use crate::order::{Arrival, Cursor, ReorderBuffer};
use crate::position::{LogTime, Offset, Position, millis};
use crate::settings::Settings;
use crate::state::{Change, StateKey, encode};

/// The settings that an agent follows, in its own units.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    buffer_limit: usize,
    flush_timeout: LogTime,
    late_grace_nanos: u64,
    retention: LogTime,
    /// Last-seen times are rounded up to it, so that seeing an identity again rarely costs a write.
    seen_step_seconds: u32,
    max_identities: usize,
    /// How long the log keeps events.
    log_retention: Option<LogTime>,
}

impl Rules {
    pub fn of(settings: &Settings, log_retention: Option<Duration>) -> Self {
        Self {
            buffer_limit: settings.buffer_limit,
            flush_timeout: millis(settings.flush_timeout),
            late_grace_nanos: settings.late_grace.as_nanos().try_into().unwrap_or(u64::MAX),
            retention: millis(settings.identity_retention),
            seen_step_seconds: (settings.identity_retention.as_secs() / 16).clamp(1, 3600) as u32,
            max_identities: settings.max_tracked_identities,
            log_retention: log_retention.map(millis),
        }
    }

    /// The eviction clock in seconds, rounded up to the step.
    fn last_seen(&self, clock: LogTime) -> u32 {
        let seconds = u32::try_from((clock as u64).div_ceil(1000)).ok();
        seconds
            .and_then(|it| it.checked_next_multiple_of(self.seen_step_seconds))
            .unwrap_or(u32::MAX)
    }

    /// Whether an agent with no identity is forgotten after this much silence.
    pub fn forgets_after(&self, silence: LogTime) -> bool {
        self.log_retention.is_some_and(|retention| silence > retention)
    }
}

/// What an agent puts out. It is committed whole or not at all.
#[derive(Default)]
pub(crate) struct Emission {
    pub events: Events,
    pub rejects: Vec<Reject>,
    pub changes: Vec<Change>,
    pub counts: Counts,
}

/// Events are resolved this many at a time, so that their memory is fetched side by side.
const RESOLVED_TOGETHER: usize = 32;

/// An event whose place in the order is settled, and that is yet to be resolved.
struct Turn {
    event: Event<Place>,
    arrival: Arrival,
    eviction_clock: LogTime,
}

pub(crate) struct Agent {
    id: Uuid,
    rules: Rules,
    buffer: ReorderBuffer<Event<Place>>,
    shelf: Shelf,
    buffered_bytes: usize,
    turns: Vec<Turn>,
    resolver: Resolver,
    cursor: Cursor,
    /// It has been given all of its events below this offset.
    read_to: Offset,
    poison: Vec<Offset>,
    resolving: Option<Offset>,
    emission: Emission,
}

impl Agent {
    pub fn new(id: Uuid, rules: Rules, cursor: Cursor, resolver: Resolver) -> Self {
        let (buffer, shelf, buffered_bytes, turns, read_to, poison, resolving, emission) =
            Default::default();
        Self {
            id,
            rules,
            buffer,
            shelf,
            buffered_bytes,
            turns,
            resolver,
            cursor,
            read_to,
            poison,
            resolving,
            emission,
        }
    }

    /// Its events will come from `offset` on. Those at `poison` are rejected in their turn.
    pub fn resume_at(&mut self, offset: Offset, poison: Vec<Offset>) {
        (self.read_to, self.poison) = (offset, poison);
    }

    pub fn take_batch(&mut self, batch: &Batch) {
        // An agent that is in its stride puts out as much as it takes.
        self.emission.events.reserve(batch.events.len(), batch.memory());
        batch.events.iter().for_each(|event| self.take(event, &batch.bodies));
    }

    /// Events must come in the order of their offsets.
    pub fn take(&mut self, &Event { key, log_time, ref body }: &Admitted, bodies: &[u8]) {
        let shelve =
            |this: &mut Self| Event { key, log_time, body: this.shelf.put(&bodies[body.clone()]) };
        self.read_to = key.offset + 1;
        if key.offset < self.cursor.taken_to {
            if !self.cursor.has_emitted(key) {
                let event = shelve(self);
                self.hold(event);
            }
            return;
        }

        self.release_due(log_time);
        if self.buffer.oldest().is_none() {
            self.advance_eviction_clock(log_time);
            self.start_afresh_if_forgotten(log_time);
        }
        let event = shelve(self);
        match self.cursor.take(key, log_time, self.rules.late_grace_nanos) {
            Arrival::OnTime => {
                self.hold(event);
                while self.buffer.len() > self.rules.buffer_limit {
                    self.release();
                }
            }
            late => {
                self.emission.counts.late += 1;
                self.emission.counts.stale += u64::from(late == Arrival::Stale);
                self.give_turn(event, late);
                if self.cursor.shows_clock_set_back(self.rules.flush_timeout) {
                    self.rebase();
                }
            }
        }
    }

    /// Its partition may or may not have removed a forgotten agent yet. The result is the same.
    fn start_afresh_if_forgotten(&mut self, now: LogTime) {
        if self.rules.forgets_after(now - self.cursor.last_seen) {
            self.resolve_turns();
            self.expire(now);
            if self.resolver.identities() == 0 {
                self.forget();
                let at = Position { offset: self.read_to - 1, log_time: now };
                self.cursor = Cursor::starting(self.cursor.generation, at);
                self.advance_eviction_clock(now);
            }
        }
    }

    /// Tells it that it has all of its events below `read_to`, and that log time is `now`.
    pub fn advance(&mut self, read_to: Offset, now: LogTime) {
        self.read_to = read_to;
        if self.is_replaying() {
            return;
        }
        self.release_due(now);
        self.resolve_turns();
        // The clock moves only if that shows, since `now` may have come from the wall clock.
        if self.buffer.oldest().is_none() && self.expire(now) {
            self.advance_eviction_clock(now);
        }
    }

    /// A release would raise the cursor's key over events that have not been read again yet.
    fn is_replaying(&self) -> bool {
        self.read_to < self.cursor.taken_to
    }

    /// The log time from which [`advance`](Self::advance) may have something to do.
    pub fn next_due(&self) -> Option<LogTime> {
        match self.buffer.oldest() {
            Some(oldest) => Some(oldest.log_time + self.rules.flush_timeout),
            None => Some(LogTime::from(self.resolver.seen_floor()?) * 1000 + self.rules.retention),
        }
    }

    /// Releases events ahead of their time, until the buffer takes no more than `bytes`.
    pub fn release_down_to(&mut self, bytes: usize) {
        while self.buffered_bytes > bytes && !self.is_replaying() {
            self.release();
            self.emission.counts.released_early += 1;
        }
    }

    /// Ends identities ahead of their time, until the state takes no more than `bytes`.
    pub fn evict_down_to(&mut self, bytes: usize) {
        while self.resolver.memory() > bytes && !self.is_replaying() {
            match self.resolver.forget_losses_if_larger() {
                Some(time) => self.cursor.losses_known_from = time,
                None => self.emission.counts.evicted_for_memory += self.resolver.evict_one(),
            }
        }
    }

    /// Ends all that it knows of a silent agent. The cursor is left to its partition.
    pub fn forget(&mut self) {
        self.emission.counts.evicted += self.resolver.clear();
    }

    fn hold(&mut self, event: Event<Place>) {
        self.buffered_bytes += event.memory();
        self.buffer.push(event);
    }

    #[inline]
    fn release_due(&mut self, now: LogTime) {
        let waited = now - self.rules.flush_timeout;
        while self.buffer.oldest().is_some_and(|oldest| oldest.log_time <= waited) {
            self.release();
        }
    }

    fn release(&mut self) {
        let Some(event) = self.buffer.pop() else { return };
        self.buffered_bytes -= event.memory();
        self.cursor.emitted = Some(event.key);
        self.give_turn(event, Arrival::OnTime);
    }

    fn give_turn(&mut self, event: Event<Place>, arrival: Arrival) {
        self.advance_eviction_clock(event.log_time);
        self.turns.push(Turn { event, arrival, eviction_clock: self.cursor.eviction_clock });
        if self.turns.len() == RESOLVED_TOGETHER {
            self.resolve_turns();
        }
    }

    /// Call it before anything else looks at the identities.
    fn resolve_turns(&mut self) {
        if self.turns.is_empty() {
            return;
        }
        let (mut turns, mut shelf) = (mem::take(&mut self.turns), mem::take(&mut self.shelf));
        let shelved = || turns.iter().map(|turn| shelf.get(turn.event.body));
        shelved().for_each(cache::warm::<6>);
        let mut bodies: SmallVec<[Body; RESOLVED_TOGETHER]> = SmallVec::new();
        bodies.extend(shelved().map(Body::read));
        self.resolver.guess(bodies.iter().map(|body| &body.subject));
        self.emission.events.reserve(turns.len(), shelved().map(<[u8]>::len).sum());
        turns.iter().zip(&bodies).for_each(|(turn, body)| self.resolve(turn, body));
        drop(bodies);
        turns.drain(..).for_each(|turn| shelf.remove(turn.event.body));
        (self.turns, self.shelf) = (turns, shelf);
    }

    fn resolve(&mut self, &Turn { ref event, arrival, eviction_clock }: &Turn, body: &Body) {
        let key = event.key;
        self.expire(eviction_clock);
        if self.poison.contains(&key.offset) {
            let agent = self.id.to_string();
            let (agent, value) = (Some(agent.as_bytes()), Some(body.value));
            return self.emission.rejects.push(Reject::new(
                agent,
                value,
                key.offset,
                Rejection::Poison,
            ));
        }

        self.resolving = Some(key.offset);
        #[cfg(test)]
        crate::simulation::trip_on_event(body.value);
        let at = Moment { rebases: self.cursor.rebases, boot: key.boot, time: key.time };
        let identifiers = if arrival == Arrival::OnTime {
            if self.resolver.boot() != Some(key.boot) {
                self.cursor.losses_known_from = 0;
            }
            let seen = self.rules.last_seen(eviction_clock);
            let identifiers = self.resolver.resolve(&body.subject, at, seen);
            while self.resolver.identities() > self.rules.max_identities {
                self.emission.counts.evicted += self.resolver.evict_one();
            }
            identifiers
        } else {
            let losses_known =
                arrival == Arrival::Late && key.time >= self.cursor.losses_known_from;
            self.resolver.resolve_late(&body.subject, at, losses_known)
        };
        self.resolving = None;
        self.emission.events.push(body, identifiers, arrival != Arrival::OnTime);
    }

    fn advance_eviction_clock(&mut self, to: LogTime) {
        self.cursor.eviction_clock = self.cursor.eviction_clock.max(to);
    }

    /// True if any identity has been unseen for too long.
    #[inline]
    fn expire(&mut self, clock: LogTime) -> bool {
        let ended = self.resolver.expire((clock - self.rules.retention).div_euclid(1000));
        self.emission.counts.evicted += ended;
        ended > 0
    }

    fn rebase(&mut self) {
        // The run spans flush_timeout, so nothing is waiting unless that setting has changed.
        while self.buffer.oldest().is_some() {
            self.release();
        }
        self.resolve_turns();
        self.cursor.rebase();
        self.resolver.forget_losses_up_to(u64::MAX);
        self.emission.counts.rebases += 1;
    }

    /// What it has put out since the last call, with the changes to its state if `with_changes`.
    pub fn take_emission(&mut self, with_changes: bool) -> Emission {
        self.resolve_turns();
        // An idle agent keeps no room for them.
        self.turns = Vec::new();
        let mut emission = mem::take(&mut self.emission);
        // A late event that is not stale looks only at keys lost after it.
        let highest = self.cursor.emitted.map_or(0, |key| key.time);
        if let Some(time) = highest.checked_sub(self.rules.late_grace_nanos) {
            self.resolver.forget_losses_up_to(time);
        }
        self.buffer.shrink();
        self.shelf.tidy(self.buffer.iter_mut().map(|event| &mut event.body));
        self.resolver.save(with_changes.then_some(&mut emission.changes));
        self.cursor.evicted += emission.counts.evicted + emission.counts.evicted_for_memory;
        if with_changes && !emission.is_empty() {
            let value = Some(encode(&self.cursor).into());
            emission.changes.push(Change { key: StateKey::Cursor, value, first: false });
        }
        emission
    }

    /// Tells it that a commit has passed, which saves writes and changes no result.
    pub fn note_commit(&mut self) {
        self.resolver.close_page();
    }

    pub fn read_to(&self) -> Offset {
        self.read_to
    }

    pub fn unemitted(&self) -> usize {
        self.emission.events.len()
    }

    /// The event that has waited longest, which also has the lowest offset.
    pub fn oldest_held(&self) -> Option<Position> {
        self.buffer.oldest()
    }

    /// After a panic: the event that was being resolved.
    pub fn resolving(&self) -> Option<Offset> {
        self.resolving
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    pub fn resolver(&self) -> &Resolver {
        &self.resolver
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }
}

impl Emission {
    pub fn is_empty(&self) -> bool {
        self.events.len() == 0 && self.rejects.is_empty() && self.changes.is_empty()
    }
}
