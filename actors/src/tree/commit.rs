//! Keeps the partition's watermark from the changelog actor's acknowledgements, and decides when
//! to commit it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;
use uuid::Uuid;

use super::changelog::{self, ChangelogActor};
use super::failure::Failure;
use super::shell::{Behavior, Mailbox, Outcome, Post};
use super::term::Term;
use crate::inspect::{ActorPath, CommitFigures, Holder};
use crate::position::{Position, system_time};
use crate::watermark::{Progress, Watermark};

/// How often the watermark that operators see is refreshed between commits.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum Message {
    Begin(Purpose),
    Collected(Purpose, Vec<Progress>),
    Committed(Purpose, Position),
}

pub(super) enum Purpose {
    /// Commits nothing.
    Look,
    Interval,
    /// Commits what a stopped agent has emitted, and tells where its other events begin.
    Settle(Uuid, oneshot::Sender<Option<Position>>),
    Last(oneshot::Sender<()>),
}

pub(super) struct CommitActor {
    term: Arc<Term>,
    changelog: Mailbox<ChangelogActor>,
    watermark: Watermark,
}

impl CommitActor {
    pub fn new(term: Arc<Term>, changelog: Mailbox<ChangelogActor>, start: Position) -> Self {
        let at = Some(start.offset);
        *term.board.commit.figures.lock() =
            CommitFigures { watermark: at, committed_offset: at, ..Default::default() };
        term.node.log.publish(term.partition(), start.offset);
        Self { term, changelog, watermark: Watermark::new(start) }
    }

    fn schedule(&self, purpose: &Purpose, post: &mut Post<Self>) {
        match purpose {
            Purpose::Look => post.after(LOOK_INTERVAL, Message::Begin(Purpose::Look)),
            Purpose::Interval => {
                let interval = self.term.node.settings.offset_commit_interval;
                post.after(interval, Message::Begin(Purpose::Interval));
            }
            Purpose::Settle(..) | Purpose::Last(_) => {}
        }
    }
}

impl Behavior for CommitActor {
    type Message = Message;

    const WAITS_FOR_ANOTHER: bool = true;

    fn start(&mut self, post: &mut Post<Self>) {
        self.schedule(&Purpose::Look, post);
        // Partitions that start together take turns, so that no commit waits for the others.
        let (node, partition) = (&self.term.node, self.term.partition() as u32);
        let interval = node.settings.offset_commit_interval;
        let head_start = interval / node.log.partitions() as u32 * partition;
        post.after(interval.saturating_sub(head_start), Message::Begin(Purpose::Interval));
    }

    fn handle(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        let figures = &self.term.board.commit.figures;
        match message {
            Message::Begin(purpose) => {
                self.schedule(&purpose, post);
                let progress = self.changelog.ask(changelog::Message::Collect);
                post.first(async { Ok(Message::Collected(purpose, progress.await?)) });
            }
            Message::Collected(purpose, progress) => {
                progress.into_iter().for_each(|step| self.watermark.apply(step));
                let (watermark, holder) = self.watermark.lowest();
                let since = system_time(watermark.log_time);
                let mut figures = figures.lock();
                figures.watermark = Some(watermark.offset);
                figures.watermark_held_by = holder.map(|agent| Holder { agent, since });
                if !matches!(purpose, Purpose::Look) {
                    let last = matches!(purpose, Purpose::Last(_));
                    let done = self.changelog.ask(|done| changelog::Message::Commit {
                        watermark,
                        last,
                        done,
                    });
                    post.first(async move {
                        Ok(done.await.map(|()| Message::Committed(purpose, watermark))?)
                    });
                }
            }
            Message::Committed(purpose, Position { offset, .. }) => {
                let mut figures = figures.lock();
                figures.last_commit = Some(SystemTime::now());
                if figures.committed_offset.replace(offset) != Some(offset) {
                    self.term.node.log.publish(self.term.partition(), offset);
                }
                match purpose {
                    Purpose::Look | Purpose::Interval => {}
                    Purpose::Settle(agent, reply) => {
                        _ = reply.send(self.watermark.lowest_of(agent))
                    }
                    Purpose::Last(done) => {
                        _ = done.send(());
                        post.stop();
                    }
                }
            }
        }
        Ok(())
    }

    fn fail(&mut self, failure: Failure, post: &mut Post<Self>) {
        self.term.report(ActorPath::Commit(self.term.partition()), failure, None);
        post.stop();
    }

    fn is_obsolete(&self) -> bool {
        self.term.is_over()
    }
}
