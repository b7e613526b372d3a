//! The group's offsets. They follow the marks, so that the usual tools show the lag. They are
//! committed after the transaction and not in it, where a rebalance could abort it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use provstream_actors::log::LogResult;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::cluster::Cluster;

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Offsets {
    cluster: Arc<Cluster>,
    partitions: Mutex<BTreeMap<i32, Published>>,
    changed: Condvar,
    /// Held through each commit, so that an older offset cannot overtake a newer one.
    turn: Mutex<()>,
}

#[derive(Clone, Copy)]
struct Published {
    wanted: i64,
    committed: Option<i64>,
    /// Where this node took the partition over.
    first: i64,
}

impl Offsets {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            partitions: Mutex::default(),
            changed: Condvar::new(),
            turn: Mutex::default(),
        }
    }

    pub fn publish(&self, partition: i32, offset: i64) {
        let new = Published { wanted: offset, committed: None, first: offset };
        self.partitions.lock().entry(partition).or_insert(new).wanted = offset;
        self.changed.notify_one();
    }

    pub fn forget(&self, partitions: &[i32]) {
        self.partitions.lock().retain(|partition, _| !partitions.contains(partition));
    }

    /// Waits a little for something to be published, and commits it.
    pub fn keep_up<C: ConsumerContext>(&self, member: &BaseConsumer<C>) {
        let all_committed =
            |all: &mut BTreeMap<_, Published>| all.values().all(Published::is_committed);
        self.changed.wait_while_for(&mut self.partitions.lock(), all_committed, RETRY_INTERVAL);
        if !self.flush(member) {
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    /// False if the group refused, as it does during a rebalance. That is just tried again.
    pub fn flush<C: ConsumerContext>(&self, member: &BaseConsumer<C>) -> bool {
        let _turn = self.turn.lock();
        let mut due = self.partitions.lock().clone();
        due.retain(|_, offset| !offset.is_committed());
        if due.is_empty() {
            return true;
        }
        let taken_over = due.iter().filter(|(_, offset)| offset.committed.is_none());
        let found = self.fetch(member, taken_over.map(|(&partition, _)| partition));
        let wanted = due.iter().map(|(&partition, offset)| (partition, offset.wanted));
        let found = match found.and_then(|found| self.commit(member, wanted).map(|()| found)) {
            Ok(found) => found,
            Err(error) => {
                tracing::debug!(actor = "consumer", %error, "the group did not take its offsets yet");
                return false;
            }
        };
        for (partition, group_offset) in
            found.into_iter().filter(|(it, found)| due[it].first != *found)
        {
            let mark = due[&partition].first;
            let cause = if group_offset < mark {
                "the last owner ended abruptly"
            } else {
                "the changelog was lost (see docs/runbook.md)"
            };
            tracing::warn!(
                actor = "consumer",
                partition,
                group_offset,
                mark,
                "resumed from the mark, not the group's offset: {cause}, or the offset was \
                 reset, which has no effect"
            );
        }
        for (partition, published) in self.partitions.lock().iter_mut() {
            published.committed = due.get(partition).map(|it| it.wanted).or(published.committed);
        }
        true
    }

    /// The coordinator takes an offset only from a member of the group's present generation.
    pub fn prove_membership<C: ConsumerContext>(
        &self,
        member: &BaseConsumer<C>,
        partition: i32,
    ) -> LogResult<()> {
        let _turn = self.turn.lock();
        let recommit = |found: BTreeMap<_, _>| {
            self.commit(member, [(partition, found.get(&partition).copied().unwrap_or(0))])
        };
        let proof = self.fetch(member, [partition]).and_then(recommit);
        proof.map_err(|error| {
            self.cluster.error("confirm that this node still owns the partition", &error)
        })
    }

    fn fetch<C: ConsumerContext>(
        &self,
        member: &BaseConsumer<C>,
        partitions: impl IntoIterator<Item = i32>,
    ) -> KafkaResult<BTreeMap<i32, i64>> {
        let asked =
            self.cluster.list(partitions.into_iter().map(|partition| (partition, Offset::Invalid)));
        let found =
            if asked.count() == 0 { asked } else { member.committed_offsets(asked, TIMEOUT)? };
        Ok(plain_offsets(&found))
    }

    fn commit<C: ConsumerContext>(
        &self,
        member: &BaseConsumer<C>,
        offsets: impl IntoIterator<Item = (i32, i64)>,
    ) -> KafkaResult<()> {
        let offsets =
            offsets.into_iter().map(|(partition, offset)| (partition, Offset::Offset(offset)));
        member.commit(&self.cluster.list(offsets), CommitMode::Sync)
    }
}

impl Published {
    fn is_committed(&self) -> bool {
        self.committed == Some(self.wanted)
    }
}

/// Leaves out the partitions with an error or with no offset.
pub fn plain_offsets(list: &TopicPartitionList) -> BTreeMap<i32, i64> {
    let elements = list.elements();
    let offsets = elements.iter().filter_map(|it| match (it.error(), it.offset()) {
        (Ok(()), Offset::Offset(offset)) => Some((it.partition(), offset)),
        _ => None,
    });
    offsets.collect()
}
