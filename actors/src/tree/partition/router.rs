//! Sorts a partition's records by agent, and hands them on in rounds.

use std::mem;
use std::sync::Arc;

use uuid::Uuid;

use super::intake::{Intake, pass};
use super::roster::Roster;
use crate::event::{Admitted, Batch, Reject, Rejection, agent_in_key};
use crate::identity::Resolver;
use crate::log::Record;
use crate::order::{Cursor, Sortable};
use crate::position::{LogTime, Offset, Position};
use crate::restored::RestoredAgent;
use crate::state::{Change, Mark, StateKey, encode};
use crate::tree::agent;
use crate::tree::changelog::{self, ChangelogActor, Routing};
use crate::tree::credit::Account;
use crate::tree::shell::Mailbox;
use crate::tree::term::Term;

/// A round this small still fits the caches. It is enough if its batches are not tiny.
const SMALL_ROUND_BYTES: usize = 512 << 10;
const WORTHWHILE_BATCH: usize = 32;
/// What a message costs in credit, beside its events.
pub(super) const MESSAGE_BYTES: usize = 256;

pub(super) struct Router {
    term: Arc<Term>,
    changelog: Mailbox<ChangelogActor>,
    pub account: Arc<Account>,
    pub roster: Roster,
    pub intake: Intake,
    pub position: Position,
    /// Below it, all that had to be rejected has been.
    rejected_to: Offset,
    /// Events that new agents must reject.
    pub poison: Vec<Offset>,
    round: Round,
    /// The bytes of the last round, which are the best guess for the next.
    last_round: usize,
    /// How far the commit actor has been told that the partition is read.
    reported: Position,
}

#[derive(Default)]
struct Round {
    routing: Routing,
    bodies: Vec<u8>,
    events: usize,
    bytes: usize,
}

impl Router {
    pub fn new(
        term: Arc<Term>,
        changelog: Mailbox<ChangelogActor>,
        account: Arc<Account>,
        roster: Roster,
        intake: Intake,
        mark: &Mark,
    ) -> Self {
        let (position, rejected_to, reported) =
            (mark.position(), mark.rejected_to, mark.position());
        let (poison, round, last_round) = Default::default();
        Self {
            term,
            changelog,
            account,
            roster,
            intake,
            position,
            rejected_to,
            poison,
            round,
            last_round,
            reported,
        }
    }

    #[inline]
    pub fn route(&mut self, record: Record) {
        let at = pass(&mut self.position, record);
        let Round { bodies, events, .. } = &mut self.round;
        let (start, gathered) = (bodies.len(), *events);
        if bodies.capacity() == 0 {
            bodies.reserve(self.last_round + self.last_round / 8);
        }
        let admitted = self.intake.admit(record, at, bodies);
        let outcome = admitted.and_then(|(id, event)| self.gather(id, event));
        // It was rejected, or its agent will read it again.
        if self.round.events == gathered {
            self.round.bodies.truncate(start);
        }
        if let Err(why) = outcome
            && record.offset >= self.rejected_to
        {
            let reject = Reject::new(record.key, record.value, record.offset, why);
            self.round.bytes += MESSAGE_BYTES + reject.value.as_ref().map_or(0, Vec::len);
            self.round.routing.rejects.push(reject);
        }
    }

    #[inline]
    fn gather(&mut self, id: Uuid, event: Admitted) -> Result<(), Rejection> {
        let member = match self.roster.get(id) {
            Some(member) => member,
            None => {
                let limit = self.term.node.settings.max_agents_per_partition;
                // A stranger below the last reject was turned away, or it would have a cursor.
                if event.key.offset < self.rejected_to || !self.roster.has_room() {
                    return Err(Rejection::TooManyAgents(limit));
                }
                let cursor = Cursor::starting(self.roster.generation(), event.position());
                let change = Change {
                    key: StateKey::Cursor,
                    value: Some(encode(&cursor).into()),
                    first: false,
                };
                self.round.routing.cursors.push((id, change));
                let agent = RestoredAgent { id, cursor, resolver: Resolver::new(id) };
                self.roster.start(agent, event.key.offset, self.poison.clone())
            }
        };
        member.note(&event);
        if member.in_step {
            let at = event.position();
            self.round.events += 1;
            self.round.bytes += event.memory();
            if member.gather(event) {
                self.round.routing.batches.push((id, at));
            }
        }
        Ok(())
    }

    /// The event in a record that is read a second time, if it is this agent's and was not rejected.
    pub fn read_again(
        &mut self,
        id: Uuid,
        record: Record,
        at: Position,
        bodies: &mut Vec<u8>,
    ) -> Option<Admitted> {
        agent_in_key(record.key).filter(|&agent| agent == id)?;
        self.intake.admit(record, at, bodies).ok().map(|(_, event)| event)
    }

    pub fn forget_cursor(&mut self, id: Uuid) {
        self.round.routing.cursors.push((id, Change::tombstone(StateKey::Cursor)));
    }

    #[inline]
    pub fn round_is_full(&self) -> bool {
        let Round { routing, events, bytes, .. } = &self.round;
        *bytes >= self.term.node.round_bytes
            || (*bytes >= SMALL_ROUND_BYTES && *events >= WORTHWHILE_BATCH * routing.batches.len())
    }

    /// Hands on what has been gathered, and wakes the agents that are due at `now`. The watermark
    /// stays at or below `hold`.
    pub fn finish_round(&mut self, now: LogTime, hold: Option<Position>) {
        let Round { mut routing, bodies, .. } = mem::take(&mut self.round);
        self.last_round = bodies.len();
        let bodies = Arc::new(bodies);
        routing.read_to = hold.map_or(self.position, |hold| hold.min(self.position));
        let mut agents: Vec<_> = routing.batches.iter().map(|&(id, _)| id).collect();
        let mut alarms = self.term.alarms.lock();
        while let Some(&(_, id)) = alarms.first().filter(|(due, _)| *due <= now) {
            alarms.pop_first();
            agents.extend(
                self.roster.get(id).filter(|it| it.in_step && it.gathered.is_empty()).map(|_| id),
            );
        }
        drop(alarms);

        let Routing { read_to, batches, rejects, cursors } = &routing;
        if *read_to != self.reported || batches.len() + rejects.len() + cursors.len() > 0 {
            self.report(routing);
        }
        for id in agents {
            let events = self.roster.get(id).expect("a member with events stays").take_batch();
            self.hand(id, Batch { events, bodies: bodies.clone() }, self.position.offset, now);
        }
    }

    /// Hands events that were read again to a rebuilt agent, which is at `at` with them.
    pub fn hand_again(&mut self, id: Uuid, batch: Batch, at: Position) {
        let batches = Vec::from_iter(batch.events.first().map(|first| (id, first.position())));
        self.report(Routing { read_to: self.reported, batches, ..Routing::default() });
        self.hand(id, batch, at.offset, at.log_time);
    }

    fn report(&mut self, routing: Routing) {
        let values = routing.rejects.iter().filter_map(|reject| reject.value.as_ref());
        let bytes =
            values.map(Vec::len).sum::<usize>() + (1 + routing.rejects.len()) * MESSAGE_BYTES;
        self.reported = routing.read_to;
        self.changelog.tell(changelog::Message::Routed(routing, self.account.draw(bytes)));
    }

    fn hand(&mut self, id: Uuid, batch: Batch, read_to: Offset, now: LogTime) {
        let credit = self.account.draw(batch.memory() + MESSAGE_BYTES);
        if let Some(actor) = self.roster.get(id).and_then(|member| member.actor.as_ref()) {
            actor.tell(agent::Message::Batch { batch, read_to, now, credit });
        }
    }
}
