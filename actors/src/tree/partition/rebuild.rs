//! Restarts one agent while the others go on: its emissions are committed, its state is read from
//! the changelog, and its unemitted events are read a second time until it has caught up.
//! A partition rebuilds one agent at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use uuid::Uuid;

use super::intake::pass;
use super::router::Router;
use crate::event::Batch;
use crate::inspect::State;
use crate::log::{Lane, Reader};
use crate::position::{Offset, Position};
use crate::restored::RestoredAgent;
use crate::tree::commit::{self, CommitActor, Purpose};
use crate::tree::failure::Failure;
use crate::tree::restore::restore;
use crate::tree::shell::{Errand, Mailbox, Outcome};
use crate::tree::term::Term;

/// More than the partition reads in a turn, or the second reader would never catch up.
const RECORDS_PER_TURN: usize = 16 * 1024;

struct Rebuild {
    id: Uuid,
    /// It has missed nothing before this.
    from: Position,
    step: Step,
}

enum Step {
    Waiting { stopped: oneshot::Receiver<()>, delay: Duration },
    Restoring,
    CatchingUp(Box<dyn Reader>),
}

pub(in crate::tree) struct Rebuilt {
    agent: RestoredAgent,
    lowest_unemitted: Option<Position>,
}

#[derive(Default)]
pub(super) struct Rebuilds(VecDeque<Rebuild>);

impl Rebuilds {
    /// The agent's old actor has had all of its events before `from`, and drops `stopped` when done.
    pub fn add(
        &mut self,
        id: Uuid,
        from: Position,
        stopped: oneshot::Receiver<()>,
        delay: Duration,
    ) {
        // It may have crashed again while it was catching up.
        let earlier = self.0.iter().position(|it| it.id == id).and_then(|at| self.0.remove(at));
        let from = earlier.map_or(from, |earlier| earlier.from);
        self.0.push_back(Rebuild { id, from, step: Step::Waiting { stopped, delay } });
    }

    /// The watermark must not pass it.
    pub fn hold(&self) -> Option<Position> {
        self.0.iter().map(|rebuild| rebuild.from).min()
    }

    /// The errand that restores the next agent, if it is time for one.
    pub fn next(
        &mut self,
        term: &Arc<Term>,
        commit: &Mailbox<CommitActor>,
    ) -> Option<impl Errand<Rebuilt> + use<>> {
        let rebuild = self.0.front_mut().filter(|it| matches!(it.step, Step::Waiting { .. }))?;
        let Step::Waiting { stopped, delay } =
            std::mem::replace(&mut rebuild.step, Step::Restoring)
        else {
            return None;
        };
        let (id, term, commit) = (rebuild.id, term.clone(), commit.clone());
        Some(async move {
            _ = stopped.await;
            tokio::time::sleep(delay).await;
            let lowest_unemitted =
                commit.ask(|reply| commit::Message::Begin(Purpose::Settle(id, reply))).await?;
            term.board.agent(id).inspect(|agent| agent.vitals.enter(State::Restoring));
            let survey = term.node.log.survey(term.partition()).await?;
            let agent =
                restore(&*term.node.log, &term.board, &survey, Some(id)).await?.agents.pop();
            let missing = || Failure::Crash(format!("the changelog has no cursor of agent {id}"));
            Ok(Rebuilt { agent: agent.ok_or_else(missing)?, lowest_unemitted })
        })
    }

    pub fn start_actor(
        &mut self,
        rebuilt: Rebuilt,
        poison: Vec<Offset>,
        term: &Term,
        router: &mut Router,
        wake: &Arc<Notify>,
    ) -> Outcome {
        let rebuild = self.0.front_mut().expect("it stays first while it is restored");
        rebuild.from =
            rebuilt.lowest_unemitted.map_or(rebuild.from, |lowest| lowest.min(rebuild.from));
        let reader = term.node.log.read(
            Lane::RawAgain,
            term.partition(),
            rebuild.from.offset,
            wake.clone(),
        )?;
        rebuild.step = Step::CatchingUp(reader);
        router.roster.start(rebuilt.agent, rebuild.from.offset, poison);
        wake.notify_one();
        Ok(())
    }

    /// Reads on for the agent that is catching up. Gives its id once it is in step again.
    pub fn catch_up(
        &mut self,
        router: &mut Router,
        max_bytes: usize,
        wake: &Notify,
    ) -> Result<Option<Uuid>, Failure> {
        let Some(Rebuild { id, from, step: Step::CatchingUp(reader) }) = self.0.front_mut() else {
            return Ok(None);
        };
        let (id, goal) = (*id, router.position);
        let (mut events, mut bodies, mut records) = (Vec::new(), Vec::new(), 0);
        let reading = reader.read(&mut |record| {
            if record.offset >= goal.offset {
                return false;
            }
            let at = pass(from, record);
            events.extend(router.read_again(id, record, at, &mut bodies));
            records += 1;
            records < RECORDS_PER_TURN && bodies.len() < max_bytes
        })?;
        let caught_up = reading.next >= goal.offset;
        *from = if caught_up { goal } else { Position { offset: reading.next, ..*from } };
        if caught_up || !events.is_empty() {
            router.hand_again(id, Batch { events, bodies: bodies.into() }, *from);
        }
        if reading.more {
            wake.notify_one();
        }
        if !caught_up {
            return Ok(None);
        }
        self.0.pop_front();
        router.roster.get(id).expect("a member that is rebuilt stays").in_step = true;
        Ok(Some(id))
    }
}
