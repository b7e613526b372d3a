//! Starts and stops the actor tree.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use actix::{Arbiter, ArbiterHandle};
use tokio::sync::oneshot;

use super::inspector::Inspector;
use super::node::Node;
use super::partition::LAST_COMMIT_DEADLINE;
use super::shell::Mailbox;
use super::supervisor::{Message, Supervisor};
use crate::inspect::{ActorPath, Vitals};
use crate::log::Log;
use crate::settings::Settings;

/// The longest that stopping takes, whatever the log and the actors do.
pub const STOP_DEADLINE: Duration = LAST_COMMIT_DEADLINE.saturating_add(Duration::from_secs(1));

/// Why the node stopped by itself.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stopped(pub String);

pub struct Processor {
    node: Arc<Node>,
    supervisor: Mailbox<Supervisor>,
    failed: oneshot::Receiver<String>,
    running: oneshot::Receiver<()>,
}

impl Processor {
    /// Call it inside an actix system. The worker threads end with that system.
    pub fn start(log: Arc<dyn Log>, settings: Settings) -> Self {
        let workers = settings.workers.or(thread::available_parallelism().ok());
        let workers = workers.map_or(1, NonZeroUsize::get).min(log.partitions() as usize);
        Self::start_on(log, settings, (0..workers).map(|_| Arbiter::new().handle()).collect())
    }

    pub(crate) fn start_on(
        log: Arc<dyn Log>,
        settings: Settings,
        workers: Vec<ArbiterHandle>,
    ) -> Self {
        let node = Arc::new(Node::new(log, settings, workers));
        let ((fail, failed), (run, running)) = (oneshot::channel(), oneshot::channel());
        let vitals = Arc::new(Vitals::new(ActorPath::Supervisor));
        let supervisor =
            Mailbox::spawn(Supervisor::new(node.clone(), fail, run), &vitals, &Arbiter::current());
        Self { node, supervisor, failed, running }
    }

    pub fn inspector(&self) -> Inspector {
        Inspector::new(self.node.board.clone(), self.supervisor.clone())
    }

    /// Runs until `stop` or a failure. Either way it commits what was emitted, if it can, and
    /// leaves buffered events for the next owner.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<(), Stopped> {
        let failure = tokio::select! {
            biased;
            why = &mut self.failed => Some(why.unwrap_or_else(|_| "the supervisor is gone".to_owned())),
            () = stop => None,
        };
        self.supervisor.tell(Message::Stop(None));
        if tokio::time::timeout(STOP_DEADLINE, self.running).await.is_err() {
            tracing::warn!(actor = %ActorPath::Supervisor, "stopping without a last commit");
        }
        self.node.stop();
        failure.map_or(Ok(()), |why| Err(Stopped(why)))
    }
}
