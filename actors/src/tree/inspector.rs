//! The operator's view of a running node. Only a restart waits for an actor.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::shell::Mailbox;
use super::supervisor::{Message, Supervisor};
use crate::inspect::{ActorPath, ActorReport, Board, RestartReport, State, Totals, UnknownPath};

const RESTART_DEADLINE: Duration = Duration::from_secs(120);
const RESTART_POLL_INTERVAL: Duration = Duration::from_millis(2);
const BROKER_SILENCE_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Inspector {
    board: Arc<Board>,
    supervisor: Mailbox<Supervisor>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestartError {
    #[error(transparent)]
    Unknown(#[from] UnknownPath),
    #[error("{} failed again", .0.path)]
    Failed(Box<ActorReport>),
    #[error("{} does not run yet after {} s; the restart goes on", .0.path, RESTART_DEADLINE.as_secs())]
    Slow(Box<ActorReport>),
}

impl Inspector {
    pub(super) fn new(board: Arc<Board>, supervisor: Mailbox<Supervisor>) -> Self {
        Self { board, supervisor }
    }

    pub fn totals(&self) -> Totals {
        self.board.totals()
    }

    /// Every actor but the agents, in the order of the tree.
    pub fn actors(&self) -> Vec<ActorReport> {
        let numbers = self.board.all_partitions().into_iter().map(|board| board.number);
        let paths = numbers
            .flat_map(|n| [ActorPath::Partition(n), ActorPath::Changelog(n), ActorPath::Commit(n)]);
        [ActorPath::Consumer]
            .into_iter()
            .chain(paths)
            .filter_map(|path| self.board.report(path))
            .collect()
    }

    pub fn actor(&self, path: ActorPath) -> Result<ActorReport, UnknownPath> {
        self.board.report(path).ok_or(UnknownPath)
    }

    /// A page of a partition's children: changelog, commit, then the agents by id.
    pub fn children(
        &self,
        path: ActorPath,
        after: Option<ActorPath>,
        limit: usize,
    ) -> Vec<ActorReport> {
        let ActorPath::Partition(number) = path else { return Vec::new() };
        let (skipped, after) = match after {
            Some(ActorPath::Agent(_, id)) => (2, Some(id)),
            Some(ActorPath::Commit(_)) => (2, None),
            Some(ActorPath::Changelog(_)) => (1, None),
            _ => (0, None),
        };
        let own =
            [ActorPath::Changelog(number), ActorPath::Commit(number)].into_iter().skip(skipped);
        let mut page: Vec<_> = own.take(limit).filter_map(|path| self.board.report(path)).collect();
        if let Some(board) = self.board.partition(number) {
            page.extend(board.agents_after(after, limit - page.len(), |_| true));
        }
        page
    }

    /// Agents of any partition whose id contains `text`.
    pub fn find_agents(&self, text: &str, limit: usize) -> Vec<ActorReport> {
        let text = text.trim().to_ascii_lowercase();
        let wanted =
            |id: &Uuid| id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).contains(&text);
        let boards = self.board.all_partitions();
        boards
            .iter()
            .flat_map(|board| board.agents_after(None, limit, wanted))
            .take(limit)
            .collect()
    }

    /// The latest first.
    pub fn recent_restarts(&self) -> Vec<RestartReport> {
        self.board.restarts.lock().iter().cloned().collect()
    }

    /// Why the node is not doing its work, if it is not.
    pub fn unready(&self) -> Option<String> {
        let consumer = self.board.consumer.figures();
        if consumer.rebalances == 0 {
            return Some("the node has not joined its group yet".to_owned());
        }
        let is_restored = |number: &i32| {
            self.board
                .partition(*number)
                .is_some_and(|it| it.partition.vitals.state() == State::Running)
        };
        if let Some(number) = consumer.partitions.iter().find(|number| !is_restored(number)) {
            return Some(format!("partition/{number} is not running"));
        }
        let silence =
            consumer.last_heard.and_then(|heard| SystemTime::now().duration_since(heard).ok());
        let silence = silence.filter(|&silence| silence > BROKER_SILENCE_LIMIT)?;
        Some(format!("no broker has answered for {} s", silence.as_secs()))
    }

    /// Gives the actor once it runs again.
    pub async fn restart(&self, path: ActorPath) -> Result<ActorReport, RestartError> {
        self.actor(path)?;
        let settled = async {
            _ = self.supervisor.ask(|begun| Message::Restart(path, begun)).await;
            while matches!(self.board.state(path), Some(State::Restarting | State::Restoring)) {
                sleep(RESTART_POLL_INTERVAL).await;
            }
        };
        let in_time = timeout(RESTART_DEADLINE, settled).await.is_ok();
        match self.actor(path)? {
            actor if actor.state == State::Failed => Err(RestartError::Failed(Box::new(actor))),
            actor if in_time => Ok(actor),
            actor => Err(RestartError::Slow(Box::new(actor))),
        }
    }
}
