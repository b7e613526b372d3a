//! The ways in which an actor fails. The kind picks the cure.

use std::any::Any;

use tokio::sync::oneshot::error::RecvError;

use crate::log::LogError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Restart it, for as long as it takes.
    #[error("{0}")]
    Interrupted(String),
    /// Restart it, and escalate if that happens too often.
    #[error("{0}")]
    Crash(String),
    /// Stop the partition until an operator has looked.
    #[error("{0}")]
    Unreadable(String),
    /// Stop the node.
    #[error("{0}")]
    Fatal(String),
}

impl Failure {
    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let text = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::Crash(format!("panicked: {text}"))
    }
}

impl From<LogError> for Failure {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Interrupted(why) => Self::Interrupted(why),
            LogError::Fatal(why) => Self::Fatal(why),
        }
    }
}

impl From<RecvError> for Failure {
    fn from(_: RecvError) -> Self {
        // The one that stopped reports its own failure, and does so first.
        Self::Interrupted("an actor stopped before it answered".to_owned())
    }
}
