//! The partition actor: one for each assignment. It supervises the partition's other actors.
//!
//! ```text
//! Recovering ──► Running ──► Finishing ──► closed
//!   ▲  │  ▲         │            │
//!   │  │  └─────────┴────────────┘  a failure, or a restart
//!   │  ▼
//!  Failed
//! ```

mod flow;
mod intake;
mod rebuild;
mod recovery;
mod roster;
mod router;
mod suspects;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use self::flow::{Flow, Poison};
use self::rebuild::Rebuilt;
use self::recovery::{Recovered, recover};
use self::suspects::Suspects;
use super::agent::Allowance;
use super::failure::Failure;
use super::node::Node;
use super::shell::{Behavior, Outcome, Post};
use super::term::{Casualty, Term};
use crate::backoff::{Backoff, too_many_crashes};
use crate::inspect::{ActorPath, PartitionBoard, RestartCause, State, Vitals};
use crate::log::LogError;
use crate::position::Offset;

/// The longest that events are gathered for a round.
const ROUND_TIME: Duration = Duration::from_millis(20);
const SILENCE_CHECK_INTERVAL: Duration = Duration::from_secs(5);
pub(super) const LAST_COMMIT_DEADLINE: Duration = Duration::from_secs(5);

pub(super) enum Message {
    /// The broker has just told where RawEvents ends, and which topic that is.
    Probed {
        end: Offset,
        input: Uuid,
    },
    Shrink(Vec<(Uuid, Allowance)>),
    /// Answered once the actor no longer shows as running.
    Restart(ActorPath, oneshot::Sender<()>),
    Close,
    Casualty(Arc<Term>, Casualty),
    Recovered(Box<Recovered>),
    Read,
    RoundTime,
    CheckSilence,
    Forgot(Uuid, bool),
    Rebuilt(Box<Rebuilt>),
    Finished,
}

/// What a partition tells its parent.
pub(super) enum Report {
    Closed,
    Fatal(String),
}

enum Phase {
    Recovering,
    Running(Box<Flow>),
    /// The last commit of the term is under way.
    Finishing(#[expect(dead_code, reason = "dropping it ends the term")] Box<Flow>),
    Failed,
}

pub(super) struct PartitionActor {
    node: Arc<Node>,
    board: Arc<PartitionBoard>,
    parent: Box<dyn Fn(Report) + Send>,
    phase: Phase,
    closing: bool,
    round_timer_set: bool,
    backoff: Backoff,
    agents_backoff: Backoff,
    /// The topic that the suspects' offsets are of.
    input: Uuid,
    crashed_reading: Suspects,
    crashed_resolving: Suspects,
}

impl Behavior for PartitionActor {
    type Message = Message;

    fn start(&mut self, post: &mut Post<Self>) {
        self.recover(None, post);
    }

    fn handle(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        match message {
            Message::Recovered(recovered) => self.run(*recovered, post)?,
            Message::Restart(path, _begun) => self.restart(path, post),
            Message::Casualty(term, _) if term.is_over() => {}
            Message::Casualty(_, casualty) => self.on_casualty(casualty, post),
            Message::Close => {
                self.closing = true;
                self.finish(post);
            }
            Message::Finished => self.recover(Some(Duration::ZERO), post),
            message => self.work(message, post)?,
        }
        if let Phase::Running(flow) = &mut self.phase
            && let Some(rebuild) = flow.next_rebuild()
        {
            post.meanwhile(rebuild.map_ok(|rebuilt| Message::Rebuilt(Box::new(rebuilt))));
        }
        Ok(())
    }

    fn fail(&mut self, failure: Failure, post: &mut Post<Self>) {
        let suspect = if let Phase::Running(flow) = &self.phase { flow.scanning() } else { None };
        if self.crashed_reading.accuse(suspect) {
            self.backoff = Backoff::default();
        }
        self.recover_from(self.board.partition.vitals.clone(), failure, post);
    }
}

impl PartitionActor {
    pub fn new(
        node: Arc<Node>,
        board: Arc<PartitionBoard>,
        parent: Box<dyn Fn(Report) + Send>,
    ) -> Self {
        Self {
            node,
            board,
            parent,
            phase: Phase::Recovering,
            closing: false,
            round_timer_set: false,
            backoff: Backoff::default(),
            agents_backoff: Backoff::default(),
            input: Uuid::nil(),
            crashed_reading: Suspects::default(),
            crashed_resolving: Suspects::default(),
        }
    }

    fn work(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        if let Message::Probed { end, .. } = message {
            self.board.partition.figures.lock().end_offset = Some(end);
        }
        let Phase::Running(flow) = &mut self.phase else { return Ok(()) };
        match message {
            Message::Read => {
                if flow.read()? && !mem::replace(&mut self.round_timer_set, true) {
                    post.after(ROUND_TIME, Message::RoundTime);
                }
                read_when_woken(flow, post);
            }
            Message::RoundTime => {
                self.round_timer_set = false;
                flow.finish_round();
            }
            Message::Probed { input, .. } if input != flow.input => {
                return Err(LogError::input_made_anew().into());
            }
            Message::Probed { end, .. } => flow.on_probe(end),
            Message::Shrink(allowances) => flow.shrink(allowances),
            Message::CheckSilence => {
                for (id, done) in flow.dismiss_silent() {
                    post.meanwhile(done.map(move |done| Ok(Message::Forgot(id, done.is_ok()))));
                }
                post.after(SILENCE_CHECK_INTERVAL, Message::CheckSilence);
            }
            Message::Forgot(id, forgot) => flow.see_off(id, forgot),
            Message::Rebuilt(rebuilt) => {
                flow.start_rebuilt(
                    *rebuilt,
                    self.crashed_resolving.condemned_from(flow.committed()),
                )?;
            }
            _ => unreachable!("the other messages are handled in every phase"),
        }
        Ok(())
    }

    fn run(&mut self, recovered: Recovered, post: &mut Post<Self>) -> Outcome {
        if mem::replace(&mut self.input, recovered.survey.input) != self.input {
            (self.crashed_reading, self.crashed_resolving) = Default::default();
        }
        let (offset, agents) = (recovered.mark.watermark, recovered.agents.len());
        let poison = Poison {
            to_read: self.crashed_reading.condemned_from(offset),
            to_resolve: self.crashed_resolving.condemned_from(offset),
        };
        let mailbox = post.mailbox();
        let report =
            Box::new(move |term, casualty| mailbox.tell(Message::Casualty(term, casualty)));
        let flow = Flow::start(
            Term::begin(self.node.clone(), self.board.clone(), report),
            recovered,
            poison,
        )?;
        read_when_woken(&flow, post);
        post.after(SILENCE_CHECK_INTERVAL, Message::CheckSilence);
        (self.phase, self.round_timer_set) = (Phase::Running(Box::new(flow)), false);
        self.board.enter(State::Running);
        tracing::info!(actor = %self.board.partition.vitals.path, offset, agents, "restored; reading");
        Ok(())
    }

    fn restart(&mut self, path: ActorPath, post: &mut Post<Self>) {
        let Some(vitals) = self.board.vitals(path) else { return };
        match (path, &mut self.phase) {
            (ActorPath::Agent(_, id), Phase::Running(flow)) => {
                _ = flow.restart_agent(id, Duration::ZERO)
            }
            // It is about to be rebuilt with all the others.
            (ActorPath::Agent(..), Phase::Recovering | Phase::Finishing(_)) => {}
            _ => self.finish(post),
        }
        self.node.board.note_restart(&vitals, RestartCause::Operator, None);
    }

    fn on_casualty(
        &mut self,
        Casualty { path, failure, suspect }: Casualty,
        post: &mut Post<Self>,
    ) {
        let Some(vitals) = self.board.vitals(path) else { return };
        let ActorPath::Agent(_, id) = path else { return self.recover_from(vitals, failure, post) };
        let Phase::Running(flow) = &mut self.phase else { return };
        // The cause is found and will be rejected, so its crashes do not count towards escalating.
        if self.crashed_resolving.accuse(suspect) {
            self.agents_backoff = Backoff::default();
        }
        self.node.board.note_restart(&vitals, RestartCause::Crash, Some(&failure.to_string()));
        match self.agents_backoff.delay_after_crash(Instant::now()) {
            Some(delay) => _ = flow.restart_agent(id, delay),
            None => self.fail(Failure::Crash(too_many_crashes("its agents", &failure)), post),
        }
    }

    /// Ends the term, with a commit if it is running.
    fn finish(&mut self, post: &mut Post<Self>) {
        match mem::replace(&mut self.phase, Phase::Recovering) {
            Phase::Running(flow) => {
                post.cancel_errands();
                post.meanwhile(
                    timeout(LAST_COMMIT_DEADLINE, flow.commit_last())
                        .map(|_| Ok(Message::Finished)),
                );
                self.board.enter(State::Restarting);
                self.phase = Phase::Finishing(flow);
            }
            finishing @ Phase::Finishing(_) => self.phase = finishing,
            Phase::Recovering | Phase::Failed => self.recover(Some(Duration::ZERO), post),
        }
    }

    fn recover_from(&mut self, vitals: Arc<Vitals>, failure: Failure, post: &mut Post<Self>) {
        let (now, reason) = (Instant::now(), failure.to_string());
        let restart = match failure {
            _ if self.closing => return self.recover(None, post),
            Failure::Interrupted(_) => Ok((RestartCause::Interrupted, self.backoff.delay(now))),
            Failure::Crash(_) => match self.backoff.delay_after_crash(now) {
                Some(delay) => Ok((RestartCause::Crash, delay)),
                None => Err(Some(too_many_crashes(&vitals.path.to_string(), &failure))),
            },
            Failure::Unreadable(_) => Err(None),
            Failure::Fatal(why) => Err(Some(why)),
        };
        match restart {
            Ok((cause, delay)) => {
                self.node.board.note_restart(&vitals, cause, Some(&reason));
                self.recover(Some(delay), post);
            }
            Err(fatal) => {
                post.cancel_errands();
                self.phase = Phase::Failed;
                vitals.note_failure(&reason);
                self.board.enter(State::Failed);
                match fatal {
                    Some(why) => (self.parent)(Report::Fatal(why)),
                    None => tracing::error!(actor = %vitals.path, reason, "stopped"),
                }
            }
        }
    }

    /// Drops the term and all its errands. With no `delay`, the partition has just been assigned.
    fn recover(&mut self, delay: Option<Duration>, post: &mut Post<Self>) {
        post.cancel_errands();
        self.phase = Phase::Recovering;
        if self.closing {
            (self.parent)(Report::Closed);
            return post.stop();
        }
        self.board.enter(if delay.is_some() { State::Restarting } else { State::Restoring });
        let (node, board) = (self.node.clone(), self.board.clone());
        post.meanwhile(async move {
            sleep(delay.unwrap_or_default()).await;
            Ok(Message::Recovered(Box::new(recover(&node, &board, delay.is_none()).await?)))
        });
    }
}

fn read_when_woken(flow: &Flow, post: &mut Post<PartitionActor>) {
    let wake = flow.wake.clone();
    post.meanwhile(async move {
        tokio::task::yield_now().await;
        wake.notified().await;
        Ok(Message::Read)
    });
}
