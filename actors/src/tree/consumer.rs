//! Follows the node's membership of its group. It passes on the whole state and not its changes,
//! so that a restart can miss nothing, and it keeps the log's client, so that a restart causes no
//! rebalance.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::failure::Failure;
use super::node::Node;
use super::shell::{Behavior, Outcome, Post};
use crate::backoff::{Backoff, too_many_crashes};
use crate::inspect::{RestartCause, State};
use crate::log::Membership;

pub(super) enum Message {
    Follow,
    Changed(watch::Receiver<Membership>),
    Restart(oneshot::Sender<()>),
}

/// Takes the membership, or why the node must stop.
type Parent = dyn Fn(Result<Membership, String>) + Send;

pub(super) struct ConsumerActor {
    node: Arc<Node>,
    parent: Box<Parent>,
    probes: u64,
    backoff: Backoff,
}

impl ConsumerActor {
    pub fn new(node: Arc<Node>, parent: Box<Parent>) -> Self {
        Self { node, parent, probes: 0, backoff: Backoff::default() }
    }

    fn pass_on(
        &mut self,
        mut changes: watch::Receiver<Membership>,
        post: &mut Post<Self>,
    ) -> Outcome {
        let membership = changes.borrow_and_update().clone();
        if let Some(why) = membership.fatal {
            return Err(Failure::Fatal(why));
        }
        let mut figures = self.node.board.consumer.figures.lock();
        figures.partitions = membership.partitions.iter().copied().collect();
        figures.rebalances = membership.rebalances;
        if std::mem::replace(&mut self.probes, membership.probes) != self.probes {
            figures.last_heard = Some(SystemTime::now());
        }
        drop(figures);
        (self.parent)(Ok(membership));
        post.meanwhile(async move {
            changes.changed().await.map_err(|_| Failure::Fatal("the log has closed".to_owned()))?;
            Ok(Message::Changed(changes))
        });
        Ok(())
    }
}

impl Behavior for ConsumerActor {
    type Message = Message;

    fn start(&mut self, post: &mut Post<Self>) {
        post.meanwhile(async { Ok(Message::Follow) });
    }

    fn handle(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        let board = &self.node.board;
        match message {
            Message::Follow => {
                board.consumer.vitals.enter(State::Running);
                self.pass_on(self.node.log.membership(), post)
            }
            Message::Changed(changes) => self.pass_on(changes, post),
            Message::Restart(_begun) => {
                board.note_restart(&board.consumer.vitals, RestartCause::Operator, None);
                post.cancel_errands();
                self.start(post);
                Ok(())
            }
        }
    }

    fn fail(&mut self, failure: Failure, post: &mut Post<Self>) {
        post.cancel_errands();
        let (board, reason) = (&self.node.board, failure.to_string());
        let why = match (&failure, self.backoff.delay_after_crash(Instant::now())) {
            (Failure::Fatal(_), _) => reason,
            (_, None) => too_many_crashes("the consumer", &failure),
            (_, Some(delay)) => {
                board.note_restart(&board.consumer.vitals, RestartCause::Crash, Some(&reason));
                return post.after(delay, Message::Follow);
            }
        };
        board.consumer.vitals.note_failure(&why);
        board.consumer.vitals.enter(State::Failed);
        (self.parent)(Err(why));
    }

    fn is_obsolete(&self) -> bool {
        self.node.is_stopped()
    }
}
