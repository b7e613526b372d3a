//! A log in this process's memory, with Kafka's rules for transactions, fencing and groups. It
//! serves the demo and seeded tests. It is no broker: nothing in it outlives the process.

mod group;
mod member;
mod segment;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

use self::group::Group;
pub use self::member::Member;
use self::segment::{Segment, Transaction};
use super::{Reading, Record};
use crate::position::Offset;

const RAW_RETENTION: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Raw,
    Processed,
    Changelog,
    /// It has one partition.
    Rejected,
}

/// A record with its headers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub timestamp: i64,
    pub key: Option<Box<[u8]>>,
    pub value: Option<Box<[u8]>>,
    pub headers: Vec<(String, String)>,
}

/// Clones share one log.
#[derive(Clone)]
pub struct EmbeddedLog(Arc<Mutex<Store>>);

struct Store {
    partitions: i32,
    input: Uuid,
    segments: BTreeMap<(Topic, i32), Segment>,
    /// The open transaction of each partition's latest writer.
    transactions: BTreeMap<i32, Transaction>,
    group: Group,
}

impl Entry {
    pub fn new(timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        Self {
            timestamp,
            key: key.map(Box::from),
            value: value.map(Box::from),
            headers: Vec::new(),
        }
    }

    fn as_record(&self, offset: Offset) -> Record<'_> {
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        Record { offset, timestamp: self.timestamp, key, value }
    }
}

impl EmbeddedLog {
    pub fn new(partitions: i32) -> Self {
        let (segments, transactions, group) =
            (BTreeMap::new(), BTreeMap::new(), Group::new(partitions));
        let input = Uuid::from_u128(1);
        Self(Arc::new(Mutex::new(Store { partitions, input, segments, transactions, group })))
    }

    pub fn partitions(&self) -> i32 {
        self.0.lock().partitions
    }

    /// Adds a node to the group. Call it on a tokio runtime.
    pub fn join(&self) -> Member {
        Member::join(self.clone())
    }

    /// Appends outside any transaction, as an agent does.
    pub fn append(&self, topic: Topic, partition: i32, entry: Entry) -> Offset {
        self.0.lock().segment(topic, partition).append(entry, None)
    }

    /// From the earliest offset to the high watermark.
    pub fn extent(&self, topic: Topic, partition: i32) -> Range<Offset> {
        self.0.lock().segment(topic, partition).extent()
    }

    /// Hands over committed entries until `each` returns false. It must not call the log.
    pub fn read(
        &self,
        topic: Topic,
        partition: i32,
        from: Offset,
        each: impl FnMut(Offset, &Entry) -> bool,
    ) -> Reading {
        self.0.lock().segment(topic, partition).read(from, each)
    }

    pub fn group_offset(&self, partition: i32) -> Option<Offset> {
        self.0.lock().group.offsets.get(&partition).copied()
    }

    /// Removes what lies before `offset`, as retention does.
    pub fn remove_before(&self, topic: Topic, partition: i32, offset: Offset) {
        self.0.lock().segment(topic, partition).remove_before(offset);
    }

    /// Keeps only each key's last record in the changelog. Old tombstones go too.
    pub fn compact(&self, partition: i32, tombstones_from: Offset) {
        self.0.lock().segment(Topic::Changelog, partition).compact(tombstones_from);
    }

    /// Deletes RawEvents and makes it anew.
    pub fn replace_input(&self) {
        let mut store = self.0.lock();
        store.input = Uuid::from_u128(store.input.as_u128() + 1);
        for partition in 0..store.partitions {
            store.segment(Topic::Raw, partition).clear();
        }
    }
}

impl Store {
    fn segment(&mut self, topic: Topic, partition: i32) -> &mut Segment {
        self.segments.entry((topic, partition)).or_default()
    }

    /// Ends the partition's transaction, if it has one, and opens another.
    fn next_transaction(&mut self, partition: i32, commit: bool) -> Transaction {
        let next = Transaction::default();
        if let Some(ended) = self.transactions.insert(partition, next.clone()) {
            ended.settle(commit);
            for place in
                [(Topic::Processed, partition), (Topic::Changelog, partition), (Topic::Rejected, 0)]
            {
                self.segment(place.0, place.1).mark_end(&ended);
            }
        }
        next
    }
}
