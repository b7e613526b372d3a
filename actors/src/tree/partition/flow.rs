//! A partition that is running: it reads while it has credit, keeps log time, and looks after its
//! children. Dropping it ends their term.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use uuid::Uuid;

use super::intake::Intake;
use super::rebuild::{Rebuilds, Rebuilt};
use super::recovery::Recovered;
use super::roster::Roster;
use super::router::{MESSAGE_BYTES, Router};
use crate::agent::Rules;
use crate::idle_clock::IdleClock;
use crate::inspect::{ActorPath, State};
use crate::log::{Lane, Reader};
use crate::position::{LogTime, Offset, system_time};
use crate::tree::agent::{self, Allowance};
use crate::tree::changelog::ChangelogActor;
use crate::tree::commit::{self, CommitActor, Purpose};
use crate::tree::credit::Account;
use crate::tree::failure::Failure;
use crate::tree::shell::{Errand, Mailbox, Outcome};
use crate::tree::term::Term;

/// Then the other actors on the thread have their turn.
const RECORDS_PER_TURN: u64 = 4096;
/// With this much in its actors' mailboxes, the partition reads no more.
const CREDIT_BYTES: usize = 256 << 10;

pub(super) struct Flow {
    term: Arc<Term>,
    pub input: Uuid,
    reader: Box<dyn Reader>,
    /// Notified when there may be something to read, or credit to read it with.
    pub wake: Arc<Notify>,
    commit: Mailbox<CommitActor>,
    router: Router,
    rebuilds: Rebuilds,
    clock: IdleClock,
    /// Agents can release nothing until the partition is read up to here.
    replay_to: Offset,
}

/// Events to reject because they keep crashing an actor.
pub(super) struct Poison {
    pub to_read: Vec<Offset>,
    pub to_resolve: Vec<Offset>,
}

impl Flow {
    pub fn start(term: Arc<Term>, recovered: Recovered, poison: Poison) -> Result<Self, Failure> {
        let Recovered { writer, survey, mark, agents } = recovered;
        let (node, board, wake) = (&term.node, &term.board, Arc::new(Notify::new()));
        let reader = node.log.read(Lane::Raw, board.number, mark.watermark, wake.clone())?;
        let worker = node.worker(board.number);
        let changelog = ChangelogActor::new(term.clone(), writer, survey.input, mark.clone());
        let changelog = Mailbox::spawn(changelog, &board.changelog.vitals, worker);
        let commit = CommitActor::new(term.clone(), changelog.clone(), mark.position());
        let commit = Mailbox::spawn(commit, &board.commit.vitals, worker);

        let rules = Rules::of(&node.settings, survey.raw_retention);
        let mut roster = Roster::new(term.clone(), changelog.clone(), rules, mark.generation);
        for agent in agents {
            roster.start(agent, mark.watermark, poison.to_resolve.clone());
        }
        roster.tidy_board();
        let replay_to = roster.seen_to();
        let account = Account::new(CREDIT_BYTES, wake.clone());
        let mut router = Router::new(
            term.clone(),
            changelog,
            account,
            roster,
            Intake::new(poison.to_read),
            &mark,
        );
        router.poison = poison.to_resolve;
        wake.notify_one();
        board.partition.figures.lock().end_offset = Some(survey.raw.end);
        let (input, (rebuilds, clock)) = (survey.input, Default::default());
        let flow = Self { term, input, reader, wake, commit, router, rebuilds, clock, replay_to };
        flow.post_figures();
        Ok(flow)
    }

    /// Takes one turn. True if it has left something for [`finish_round`](Self::finish_round).
    pub fn read(&mut self) -> Result<bool, Failure> {
        if self.router.account.is_exhausted() {
            return Ok(false);
        }
        let node = self.term.node.clone();
        let rebuilt = self.rebuilds.catch_up(&mut self.router, node.round_bytes, &self.wake)?;
        if let Some(agent) = rebuilt.and_then(|id| self.term.board.agent(id)) {
            agent.vitals.enter(State::Running);
        }
        let buffers_full = node.board.buffered_bytes.load(Relaxed) as u64
            > node.settings.max_buffered_bytes.as_u64();
        if buffers_full && self.router.position.offset >= self.replay_to {
            return Ok(rebuilt.is_some());
        }

        let (router, mut records) = (&mut self.router, 0);
        let before = router.position.offset;
        let reading = self.reader.read(&mut |record| {
            router.route(record);
            records += 1;
            records < RECORDS_PER_TURN && !router.round_is_full()
        })?;
        router.position.offset = reading.next;
        if records > 0 {
            self.clock.on_record();
        }
        self.count(records, reading.removed);
        if reading.more {
            self.wake.notify_one();
        }
        if self.router.round_is_full() {
            self.finish_round();
            return Ok(false);
        }
        Ok(reading.next != before || rebuilt.is_some())
    }

    fn count(&self, read: u64, lost: u64) {
        let mut totals = self.term.node.board.totals.lock();
        totals.read += read;
        totals.lost += lost;
        drop(totals);
        if lost > 0 {
            tracing::error!(
                actor = %ActorPath::Partition(self.term.partition()), lost,
                "retention removed events before they were processed, or they cannot be \
                 decompressed; going on from the next one"
            );
        }
    }

    pub fn finish_round(&mut self) {
        self.router.finish_round(self.now(), self.rebuilds.hold());
        self.post_figures();
    }

    fn now(&self) -> LogTime {
        self.router.position.log_time + self.clock.carried()
    }

    fn post_figures(&self) {
        let mut figures = self.term.board.partition.figures.lock();
        figures.position = Some(self.router.position.offset);
        figures.log_time = (self.router.position.log_time > 0).then(|| system_time(self.now()));
    }

    /// The broker has just said that the partition ends at `end`.
    pub fn on_probe(&mut self, end: Offset) {
        let read_to_end = self.router.position.offset >= end;
        self.clock.on_probe(read_to_end, Instant::now());
        if read_to_end {
            self.finish_round();
        }
        // Even with nothing to read, so that the reader notices that its partition is idle.
        self.wake.notify_one();
    }

    pub fn shrink(&mut self, allowances: Vec<(Uuid, Allowance)>) {
        for (id, allowance) in allowances {
            let credit = self.router.account.draw(MESSAGE_BYTES);
            if let Some(actor) = self.router.roster.get(id).and_then(|member| member.actor.as_ref())
            {
                actor.tell(agent::Message::Shrink(allowance, credit));
            }
        }
        self.wake.notify_one();
    }

    pub fn committed(&self) -> Offset {
        self.term.board.commit.figures.lock().committed_offset.unwrap_or(0)
    }

    /// Tells silent agents to forget. Each answer goes to [`see_off`](Self::see_off).
    pub fn dismiss_silent(&mut self) -> Vec<(Uuid, oneshot::Receiver<()>)> {
        let leavers = self.router.roster.pick_leavers(self.now(), self.committed());
        let forget = |(id, actor): (Uuid, Mailbox<_>)| {
            (
                id,
                actor.ask(|done| {
                    agent::Message::Forget(done, self.router.account.draw(MESSAGE_BYTES))
                }),
            )
        };
        leavers.into_iter().map(forget).collect()
    }

    pub fn see_off(&mut self, id: Uuid, forgot: bool) {
        if self.router.roster.see_off(id, forgot) {
            self.router.forget_cursor(id);
        }
    }

    /// False if the agent has no actor just now.
    pub fn restart_agent(&mut self, id: Uuid, delay: Duration) -> bool {
        self.finish_round();
        let Some(actor) = self.router.roster.get(id).and_then(|member| member.dismiss()) else {
            return false;
        };
        self.rebuilds.add(id, self.router.position, actor.ask(agent::Message::Stop), delay);
        true
    }

    pub fn next_rebuild(&mut self) -> Option<impl Errand<Rebuilt> + use<>> {
        self.rebuilds.next(&self.term, &self.commit)
    }

    pub fn start_rebuilt(&mut self, rebuilt: Rebuilt, poison: Vec<Offset>) -> Outcome {
        self.rebuilds.start_actor(rebuilt, poison, &self.term, &mut self.router, &self.wake)?;
        // The watermark must be held before the new actor acknowledges anything.
        self.finish_round();
        Ok(())
    }

    /// After a panic: the record that was being read.
    pub fn scanning(&self) -> Option<Offset> {
        self.router.intake.scanning
    }

    /// Commits what has been emitted. Buffered events are left for whoever comes next.
    pub fn commit_last(&self) -> oneshot::Receiver<()> {
        self.commit.ask(|done| commit::Message::Begin(Purpose::Last(done)))
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.term.end();
        // An actor notices at its next message. The others stop once nobody has their address.
        self.commit.tell(commit::Message::Begin(Purpose::Look));
    }
}
