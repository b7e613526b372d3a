//! The port to the log. Kafka implements it, and so does the [embedded log](embedded).

pub mod embedded;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use crate::position::Offset;

/// How often a log should refresh [`Membership::ends`].
pub const PROBE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    /// Waiting and recovering the partition may help: an outage, a lost partition, a commit in doubt.
    #[error("{0}")]
    Interrupted(String),
    /// Only an operator can mend it, so the node stops.
    #[error("{0}")]
    Fatal(String),
}

impl LogError {
    pub fn input_made_anew() -> Self {
        Self::Interrupted("RawEvents has been made anew".to_owned())
    }
}

pub type LogResult<T> = Result<T, LogError>;

/// One node's view of the log, as a member of its group.
#[async_trait]
pub trait Log: Send + Sync + 'static {
    fn partitions(&self) -> i32;

    fn membership(&self) -> watch::Receiver<Membership>;

    /// Says that the node has stopped work on whatever that rebalance took away.
    fn let_go(&self, rebalance: u64);

    /// Asks the group whether this node still owns the partition.
    async fn confirm_owner(&self, partition: i32) -> LogResult<()>;

    /// Fences the partition's last writer, whoever it is, and settles its open transaction.
    async fn fence(&self, partition: i32) -> LogResult<Box<dyn Writer>>;

    async fn survey(&self, partition: i32) -> LogResult<Survey>;

    /// A partition may have one reader in each lane. `wake` is notified when there is more to read.
    fn read(
        &self,
        lane: Lane,
        partition: i32,
        from: Offset,
        wake: Arc<Notify>,
    ) -> LogResult<Box<dyn Reader>>;

    /// Makes it the group's offset, soon and for show: partitions resume from their marks.
    fn publish(&self, partition: i32, watermark: Offset);
}

#[derive(Clone, Debug, Default)]
pub struct Membership {
    /// Zero until the node has joined.
    pub rebalances: u64,
    pub partitions: BTreeSet<i32>,
    /// The id of RawEvents.
    pub input: Uuid,
    /// Counts the answers that `ends` came from.
    pub probes: u64,
    /// The high watermarks of RawEvents.
    pub ends: BTreeMap<i32, Offset>,
    /// Why the node must stop.
    pub fatal: Option<String>,
}

/// A partition as it is now. Each range ends at the high watermark, past any open transaction.
#[derive(Clone, Debug)]
pub struct Survey {
    pub input: Uuid,
    pub raw: Range<Offset>,
    pub changelog: Range<Offset>,
    /// `None` keeps events for ever.
    pub raw_retention: Option<Duration>,
    pub tombstone_retention: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Raw,
    /// RawEvents a second time, for an agent that is rebuilt while the others go on.
    RawAgain,
    Changelog,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// How a call of [`Reader::read`] ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The next offset to read. It also steps over transaction markers at the end of the log.
    pub next: Offset,
    /// Offsets that retention removed before they were read.
    pub removed: u64,
    /// Whether to call again without waiting.
    pub more: bool,
}

pub trait Reader: Send {
    /// Hands over committed records in the order of their offsets, and never waits. It stops once
    /// `each` has returned false, though a few more records may come first. It is also called
    /// after each probe, with or without anything to read.
    fn read(&mut self, each: &mut dyn FnMut(Record) -> bool) -> LogResult<Reading>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Processed,
    Changelog,
}

/// A key and a value, or a tombstone.
pub type Outgoing<'a> = (&'a [u8], Option<&'a [u8]>);

/// A partition's transactional producer. A transaction is always open, and writing never waits.
/// After any error the outcome is in doubt: drop the writer and recover the partition.
#[async_trait]
pub trait Writer: Send {
    /// Writes to the partition of the same number.
    fn write(&mut self, topic: Output, records: &[Outgoing]) -> LogResult<()>;

    fn reject(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, String)],
    ) -> LogResult<()>;

    /// Whether to call [`make_room`](Self::make_room) before writing more.
    fn is_crowded(&mut self) -> bool;

    /// Waits until it is no longer crowded or, if it was not, until all is delivered.
    async fn make_room(&mut self) -> LogResult<()>;

    /// Commits, unless RawEvents is no longer `input`: its records might then be of either topic.
    async fn commit(&mut self, input: Uuid) -> LogResult<()>;
}
