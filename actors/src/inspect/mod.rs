//! What operators see of the actors. Actors post their figures on a board as they work, so reading
//! it never waits for one of them.

mod board;
mod path;
mod report;
mod vitals;

pub(crate) use board::{Board, PartitionBoard, Posted};
pub use path::{ActorPath, UnknownPath};
pub use report::{
    ActorReport, AgentFigures, ChangelogFigures, CommitFigures, ConsumerFigures, Counts,
    FailureReport, Figures, Holder, PartitionFigures, RestartCause, RestartReport, RestoreProgress,
    State, Totals,
};
pub(crate) use vitals::Vitals;
