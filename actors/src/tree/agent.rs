//! The identity actor: one agent's reorder buffer and identities. Every message makes one emission.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;
use uuid::Uuid;

use super::changelog::{self, ChangelogActor};
use super::credit::Credit;
use super::failure::Failure;
use super::shell::{Behavior, Mailbox, Outcome, Post};
use super::term::Term;
use crate::agent::Agent;
use crate::event::Batch;
use crate::inspect::{AgentFigures, Posted};
use crate::position::{LogTime, Offset, system_time};
use crate::relief::Standing;

pub(super) enum Message {
    /// With the events, it has all of its own below `read_to`, and log time is `now`.
    Batch {
        batch: Batch,
        read_to: Offset,
        now: LogTime,
        credit: Credit,
    },
    Shrink(Allowance, Credit),
    Forget(oneshot::Sender<()>, Credit),
    /// The sender is dropped once all that came before has been emitted.
    Stop(oneshot::Sender<()>),
}

/// The bytes that an agent may keep while its node is short of memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Allowance {
    Buffer(usize),
    State(usize),
}

pub(super) struct AgentActor {
    id: Uuid,
    agent: Box<Agent>,
    term: Arc<Term>,
    changelog: Mailbox<ChangelogActor>,
    posted: Arc<Posted<AgentFigures>>,
    alarm: Option<LogTime>,
    commits_seen: u64,
    /// What it has added to the node's buffered and state bytes.
    counted: [usize; 2],
}

impl AgentActor {
    pub fn new(
        id: Uuid,
        agent: Agent,
        term: Arc<Term>,
        changelog: Mailbox<ChangelogActor>,
        posted: Arc<Posted<AgentFigures>>,
    ) -> Self {
        let (alarm, commits_seen, counted) = Default::default();
        let mut actor = Self {
            id,
            agent: Box::new(agent),
            term,
            changelog,
            posted,
            alarm,
            commits_seen,
            counted,
        };
        actor.post_figures();
        actor.set_alarm(actor.agent.next_due());
        actor
    }

    fn emit(&mut self, credit: Credit) {
        let emission = self.agent.take_emission(true);
        if emission.counts.rebases > 0 {
            let actor = self.posted.vitals.path;
            tracing::warn!(%actor, "the host's clock was set back; ordering its events afresh");
        }
        let (agent, read_to, held) = (self.id, self.agent.read_to(), self.agent.oldest_held());
        self.changelog.tell(changelog::Message::Emitted { agent, emission, read_to, held, credit });
        self.post_figures();
        self.set_alarm(self.agent.next_due());
    }

    fn set_alarm(&mut self, due: Option<LogTime>) {
        let mut alarms = self.term.alarms.lock();
        if let Some(old) = mem::replace(&mut self.alarm, due).filter(|&old| Some(old) != due) {
            alarms.remove(&(old, self.id));
        }
        alarms.extend(due.map(|due| (due, self.id)));
    }

    fn post_figures(&mut self) {
        let (cursor, resolver) = (self.agent.cursor(), self.agent.resolver());
        let (buffered_bytes, state_bytes) = (self.agent.buffered_bytes(), resolver.memory());
        *self.posted.figures.lock() = AgentFigures {
            buffered: self.agent.buffered(),
            buffered_bytes,
            buffer_age_seconds: None,
            identities: resolver.identities(),
            state_bytes,
            late: cursor.late,
            stale: cursor.stale,
            evicted: cursor.evicted,
            rebases: cursor.rebases,
            boot: resolver.boot(),
            last_seen: Some(system_time(cursor.last_seen)),
            oldest_buffered: self.agent.oldest_held().map(|held| system_time(held.log_time)),
            standing: Standing { first_seen: cursor.first_seen, last_seen: cursor.last_seen },
        };
        self.count([buffered_bytes, state_bytes]);
    }

    fn count(&mut self, bytes: [usize; 2]) {
        let (board, counted) = (&self.term.node.board, mem::replace(&mut self.counted, bytes));
        board.buffered_bytes.fetch_add(bytes[0].wrapping_sub(counted[0]), Relaxed);
        board.state_bytes.fetch_add(bytes[1].wrapping_sub(counted[1]), Relaxed);
    }
}

impl Behavior for AgentActor {
    type Message = Message;

    fn handle(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        let commits = self.term.commits.load(Relaxed);
        if mem::replace(&mut self.commits_seen, commits) != commits {
            self.agent.note_commit();
        }
        match message {
            Message::Batch { batch, read_to, now, credit } => {
                self.agent.take_batch(&batch);
                drop(batch);
                self.agent.advance(read_to, now);
                self.emit(credit);
            }
            Message::Shrink(allowance, credit) => {
                match allowance {
                    Allowance::Buffer(bytes) => self.agent.release_down_to(bytes),
                    Allowance::State(bytes) => self.agent.evict_down_to(bytes),
                }
                self.emit(credit);
            }
            Message::Forget(done, credit) => {
                self.agent.forget();
                self.emit(credit);
                _ = done.send(());
            }
            Message::Stop(_stopped) => post.stop(),
        }
        Ok(())
    }

    fn fail(&mut self, failure: Failure, post: &mut Post<Self>) {
        self.term.report(self.posted.vitals.path, failure, self.agent.resolving());
        post.stop();
    }

    fn is_obsolete(&self) -> bool {
        self.term.is_over()
    }
}

impl Drop for AgentActor {
    fn drop(&mut self) {
        self.count([0; 2]);
        self.set_alarm(None);
    }
}
