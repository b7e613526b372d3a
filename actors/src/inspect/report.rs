//! What is reported of an actor. Times are serialised as RFC 3339.

use std::time::SystemTime;

use serde::Serialize;
use uuid::Uuid;

use super::ActorPath;
pub use crate::counts::Counts;
use crate::position::Offset;
use crate::relief::Standing;

#[derive(Clone, Debug, Serialize)]
pub struct ActorReport {
    pub path: ActorPath,
    pub state: State,
    pub restarts: u64,
    pub last_failure: Option<FailureReport>,
    /// Since it last began to run.
    pub uptime_seconds: Option<f64>,
    pub queue_depth: usize,
    /// How long it has been at one message, once that is too long.
    pub stuck_seconds: Option<f64>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Restoring,
    Running,
    Restarting,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct FailureReport {
    pub reason: String,
    #[serde(with = "humantime_serde")]
    pub at: SystemTime,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Figures {
    Consumer(ConsumerFigures),
    Partition(PartitionFigures),
    Changelog(ChangelogFigures),
    Commit(CommitFigures),
    Agent(AgentFigures),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ConsumerFigures {
    pub partitions: Vec<i32>,
    pub rebalances: u64,
    /// When the broker last told where the partitions end.
    #[serde(with = "humantime_serde")]
    pub last_heard: Option<SystemTime>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PartitionFigures {
    /// From the committed offset to the end. Events in reorder buffers count.
    pub lag: Option<i64>,
    pub end_offset: Option<Offset>,
    /// The next offset to read.
    pub position: Option<Offset>,
    pub watermark: Option<Offset>,
    pub committed_offset: Option<Offset>,
    pub watermark_held_by: Option<Holder>,
    #[serde(with = "humantime_serde")]
    pub log_time: Option<SystemTime>,
    /// While the partition, or one of its agents, is read from the changelog.
    pub restore: Option<RestoreProgress>,
    pub agents: usize,
    pub identities: usize,
    pub buffered: usize,
    pub stuck_agents: Vec<ActorPath>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Holder {
    pub agent: Uuid,
    /// When the event that it holds reached the broker.
    #[serde(with = "humantime_serde")]
    pub since: SystemTime,
}

/// Offsets of the changelog.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RestoreProgress {
    pub start: Offset,
    pub position: Offset,
    pub end: Offset,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ChangelogFigures {
    pub uncommitted_events: u64,
    /// Merged changes that the next commit will write.
    pub uncommitted_state_bytes: usize,
    pub last_commit_seconds: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CommitFigures {
    pub watermark: Option<Offset>,
    pub committed_offset: Option<Offset>,
    pub watermark_held_by: Option<Holder>,
    #[serde(with = "humantime_serde")]
    pub last_commit: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct AgentFigures {
    pub buffered: usize,
    pub buffered_bytes: usize,
    /// How long its oldest event has waited, in log time.
    pub buffer_age_seconds: Option<f64>,
    pub identities: usize,
    pub state_bytes: usize,
    pub late: u64,
    pub stale: u64,
    pub evicted: u64,
    pub rebases: u32,
    pub boot: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub last_seen: Option<SystemTime>,
    #[serde(skip)]
    pub(crate) oldest_buffered: Option<SystemTime>,
    #[serde(skip)]
    pub(crate) standing: Standing,
}

#[derive(Clone, Debug, Serialize)]
pub struct RestartReport {
    pub path: ActorPath,
    pub cause: RestartCause,
    pub reason: Option<String>,
    #[serde(with = "humantime_serde")]
    pub at: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartCause {
    Operator,
    /// A panic or an error of the actor's own.
    Crash,
    /// An outage, a fenced producer or a commit in doubt.
    Interrupted,
}

/// The whole node since it started.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    /// Records of RawEvents, those read again included.
    pub read: u64,
    /// Offsets that retention removed before they were read.
    pub lost: u64,
    /// Of transactions known to be committed.
    #[serde(flatten)]
    pub committed: Counts,
    pub commits: u64,
    pub operator_restarts: u64,
    pub crashes: u64,
    pub interruptions: u64,
    pub rebalances: u64,
    pub buffered_bytes: usize,
    pub state_bytes: usize,
}
