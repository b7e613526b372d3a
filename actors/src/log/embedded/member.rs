//! The embedded log behind the port.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use uuid::Uuid;

use super::group::MemberId;
use super::segment::Transaction;
use super::{EmbeddedLog, Entry, RAW_RETENTION, Topic};
use crate::log::{
    Lane, Log, LogError, LogResult, Membership, Outgoing, Output, PROBE_INTERVAL, Reader, Reading,
    Record, Survey, Writer,
};
use crate::position::{Offset, millis};

/// A node's place in the group. It leaves when dropped.
pub struct Member {
    log: EmbeddedLog,
    id: MemberId,
    membership: watch::Receiver<Membership>,
    prober: AbortHandle,
}

impl Member {
    pub(super) fn join(log: EmbeddedLog) -> Self {
        let mut store = log.0.lock();
        let (told, membership) =
            watch::channel(Membership { input: store.input, ..Default::default() });
        let id = store.group.join(told.clone());
        drop(store);
        let prober = tokio::spawn(probe(log.clone(), told)).abort_handle();
        Self { log, id, membership, prober }
    }

    /// Takes it out of the group without telling it, as a session time-out does.
    pub fn expel(&self) {
        self.log.0.lock().group.expel(self.id);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.prober.abort();
        self.expel();
    }
}

async fn probe(log: EmbeddedLog, told: watch::Sender<Membership>) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let mut store = log.0.lock();
        told.send_modify(|told| {
            let end =
                |&partition: &i32| (partition, store.segment(Topic::Raw, partition).extent().end);
            told.ends = told.partitions.iter().map(end).collect();
            told.probes += 1;
            told.input = store.input;
        });
    }
}

#[async_trait]
impl Log for Member {
    fn partitions(&self) -> i32 {
        self.log.partitions()
    }

    fn membership(&self) -> watch::Receiver<Membership> {
        self.membership.clone()
    }

    fn let_go(&self, rebalance: u64) {
        self.log.0.lock().group.let_go(self.id, rebalance);
    }

    async fn confirm_owner(&self, partition: i32) -> LogResult<()> {
        let owns = self.log.0.lock().group.owns(self.id, partition);
        owns.then_some(()).ok_or_else(|| interrupted("the group does not confirm this owner"))
    }

    async fn fence(&self, partition: i32) -> LogResult<Box<dyn Writer>> {
        let transaction = self.log.0.lock().next_transaction(partition, false);
        Ok(Box::new(EmbeddedWriter { log: self.log.clone(), partition, transaction }))
    }

    async fn survey(&self, partition: i32) -> LogResult<Survey> {
        let mut store = self.log.0.lock();
        Ok(Survey {
            input: store.input,
            raw: store.segment(Topic::Raw, partition).extent(),
            changelog: store.segment(Topic::Changelog, partition).extent(),
            raw_retention: Some(RAW_RETENTION),
            tombstone_retention: Duration::MAX,
        })
    }

    fn read(
        &self,
        lane: Lane,
        partition: i32,
        from: Offset,
        wake: Arc<Notify>,
    ) -> LogResult<Box<dyn Reader>> {
        let topic = if lane == Lane::Changelog { Topic::Changelog } else { Topic::Raw };
        self.log.0.lock().segment(topic, partition).wake_on_change(&wake);
        Ok(Box::new(EmbeddedReader { log: self.log.clone(), topic, partition, next: from }))
    }

    fn publish(&self, partition: i32, watermark: Offset) {
        let group = &mut self.log.0.lock().group;
        if group.owns(self.id, partition) {
            group.offsets.insert(partition, watermark);
        }
    }
}

struct EmbeddedReader {
    log: EmbeddedLog,
    topic: Topic,
    partition: i32,
    next: Offset,
}

impl Reader for EmbeddedReader {
    fn read(&mut self, each: &mut dyn FnMut(Record) -> bool) -> LogResult<Reading> {
        let each = |offset, entry: &Entry| each(entry.as_record(offset));
        let reading = self.log.read(self.topic, self.partition, self.next, each);
        self.next = reading.next;
        Ok(reading)
    }
}

struct EmbeddedWriter {
    log: EmbeddedLog,
    partition: i32,
    transaction: Transaction,
}

impl EmbeddedWriter {
    /// As with Kafka, a writer that has been fenced may find out only when it commits.
    fn append(&self, topic: Topic, partition: i32, entries: impl IntoIterator<Item = Entry>) {
        let mut store = self.log.0.lock();
        for entry in entries.into_iter().filter(|_| self.transaction.is_open()) {
            store.segment(topic, partition).append(entry, Some(&self.transaction));
        }
    }
}

#[async_trait]
impl Writer for EmbeddedWriter {
    fn write(&mut self, topic: Output, records: &[Outgoing]) -> LogResult<()> {
        let topic = if topic == Output::Changelog { Topic::Changelog } else { Topic::Processed };
        let now = now();
        let entries = records.iter().map(|&(key, value)| Entry::new(now, Some(key), value));
        self.append(topic, self.partition, entries);
        Ok(())
    }

    fn reject(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, String)],
    ) -> LogResult<()> {
        let headers = headers.iter().map(|(name, text)| (name.to_string(), text.clone())).collect();
        self.append(Topic::Rejected, 0, [Entry { headers, ..Entry::new(now(), key, value) }]);
        Ok(())
    }

    fn is_crowded(&mut self) -> bool {
        false
    }

    async fn make_room(&mut self) -> LogResult<()> {
        Ok(())
    }

    async fn commit(&mut self, input: Uuid) -> LogResult<()> {
        let mut store = self.log.0.lock();
        if !self.transaction.is_open() {
            return Err(interrupted("a newer writer has fenced this one"));
        }
        if store.input != input {
            return Err(LogError::input_made_anew());
        }
        self.transaction = store.next_transaction(self.partition, true);
        Ok(())
    }
}

fn interrupted(why: &str) -> LogError {
    LogError::Interrupted(why.to_owned())
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}
