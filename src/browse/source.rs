//! Where records come from: Kafka, or the demo's embedded log.

use std::time::Duration;

use jiff::Timestamp;

use crate::kafka::native::{Member, Offsets, TopicSettings};
use crate::kafka::topics::Topics;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Start,
    /// The end of what is committed.
    End,
    /// The end of what is written, in open transactions too.
    Written,
    /// The first record of this time or later, or else the end.
    Time(Timestamp),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub partition: usize,
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub time: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The headers, which only a reject has: they are not read from other topics.
    pub headers: &'a [(&'a str, &'a [u8])],
}

pub enum Item<'a> {
    Record(Record<'a>),
    /// This partition has no further committed record for now.
    End(usize),
}

pub struct Group {
    pub state: String,
    pub members: Vec<Member>,
    pub committed: Offsets,
}

/// Every call may block, for a bounded time. A missing right or topic is a `Refused`.
pub trait Source: Send + Sync {
    fn our_topics(&self) -> &Topics;

    fn topic_names(&self) -> anyhow::Result<Vec<String>>;

    /// One for each partition, in their order.
    fn offsets(&self, topic: &str, at: At) -> anyhow::Result<Vec<i64>>;

    fn settings(&self, topic: &str) -> anyhow::Result<TopicSettings>;

    fn may_read(&self, topic: &str) -> anyhow::Result<()>;

    fn group_names(&self) -> anyhow::Result<Vec<String>>;

    fn group(&self, name: &str) -> anyhow::Result<Group>;

    fn reader(&self, topic: &str) -> anyhow::Result<Box<dyn Reader>>;
}

/// Reads one topic's committed records. It joins no group and commits nothing.
pub trait Reader: Send {
    /// From now on, reads these partitions from these offsets.
    fn assign(&mut self, starts: &[(usize, i64)]) -> anyhow::Result<()>;

    /// Hands over a batch of what has arrived, after waiting for at most `wait`.
    fn poll(&mut self, wait: Duration, take: &mut dyn FnMut(Item)) -> anyhow::Result<()>;

    /// The next offset of each assigned partition. Unlike the last record's, it steps over
    /// transaction markers and aborted records.
    fn positions(&self) -> anyhow::Result<Vec<(usize, i64)>>;
}
