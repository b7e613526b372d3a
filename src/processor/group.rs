//! The node's membership of its consumer group. A thread of its own polls it, so no restore and no
//! back-pressure can get the node expelled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use provstream_actors::STOP_DEADLINE;
use provstream_actors::log::{LogError, Membership};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tokio::sync::watch;

use super::cluster::Cluster;
use super::offsets::Offsets;
use crate::kafka::client::client_config;
use crate::kafka::explain;

const POLL_TIME: Duration = Duration::from_millis(200);

const TUNING: &[(&str, &str)] = &[
    // How long a killed node's partitions lie idle.
    ("session.timeout.ms", "10000"),
    // How soon a node hears that another has joined.
    ("heartbeat.interval.ms", "1000"),
    ("reconnect.backoff.max.ms", "2000"),
];

pub type Member = BaseConsumer<Group>;

pub struct Group {
    pub cluster: Arc<Cluster>,
    pub membership: watch::Sender<Membership>,
    pub offsets: Offsets,
    /// The last rebalance whose revoked partitions the actors have stopped working on.
    let_go: Mutex<u64>,
    let_go_changed: Condvar,
    leaving: AtomicBool,
}

impl Group {
    pub fn join(cluster: Arc<Cluster>, name: &str) -> anyhow::Result<Member> {
        let (kafka, raw) = (cluster.kafka.clone(), cluster.topics.raw.clone());
        let membership = watch::Sender::new(Membership {
            input: cluster.layout.raw_topic_id,
            ..Default::default()
        });
        let (let_go, let_go_changed, leaving) = Default::default();
        let group = Self {
            offsets: Offsets::new(cluster.clone()),
            cluster,
            membership,
            let_go,
            let_go_changed,
            leaving,
        };
        let explain = |error| explain::error(&kafka, &format!("join group {name}"), &error);
        let member: Member = client_config(&kafka, TUNING)
            .set("group.id", name)
            .set("group.protocol", "classic")
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("enable.auto.commit", "false")
            // It reads no records, and only so does it learn the high watermarks.
            .set("isolation.level", "read_uncommitted")
            .create_with_context(group)
            .map_err(explain)?;
        member.subscribe(&[&raw]).map_err(explain)?;
        Ok(member)
    }

    /// Serves rebalances until the node leaves.
    pub fn serve(member: &Member) {
        let group = member.context();
        while !group.is_leaving() {
            match member.poll(POLL_TIME) {
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    group.note(LogError::Fatal(format!(
                        "the group refuses this node for good: {error}"
                    )));
                }
                Some(Err(error)) => {
                    group.note(group.cluster.error("take part in the group", &error))
                }
                _ => {}
            }
            if let Err(refused) = group.cluster.watch.check() {
                group.note(LogError::Fatal(refused.0));
            }
        }
        group.offsets.flush(member);
        // A static member stays in the group, as is its purpose.
        if member.close_queue().is_ok() {
            while !member.closed() {
                member.poll(Duration::from_millis(10));
            }
        }
    }

    /// Stops the node if the error is fatal. The clients log the passing ones themselves.
    pub fn note(&self, error: LogError) {
        if let LogError::Fatal(why) = error {
            self.membership.send_modify(|membership| _ = membership.fatal.get_or_insert(why));
        }
    }

    pub fn owns(&self, partition: i32) -> bool {
        self.membership.borrow().partitions.contains(&partition)
    }

    pub fn let_go(&self, rebalance: u64) {
        *self.let_go.lock() = rebalance;
        self.let_go_changed.notify_all();
    }

    /// The actors must have stopped.
    pub fn leave(&self) {
        self.leaving.store(true, Ordering::Relaxed);
        self.let_go(u64::MAX);
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }
}

impl ConsumerContext for Group {
    fn rebalance(&self, member: &Member, kind: RDKafkaRespErr, moved: &mut TopicPartitionList) {
        let assigned = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let partitions: Vec<_> = moved.elements().iter().map(|it| it.partition()).collect();
        let mut rebalance = 0;
        self.membership.send_modify(|membership| {
            membership.rebalances += 1;
            rebalance = membership.rebalances;
            membership.partitions.retain(|partition| !partitions.contains(partition));
            membership.partitions.extend(partitions.iter().filter(|_| assigned));
        });
        // librdkafka goes on once it has been told what to fetch, which for this client is nothing.
        let nothing = TopicPartitionList::new();
        let told = if assigned {
            tracing::info!(actor = "consumer", ?partitions, "assigned");
            member.incremental_assign(&nothing)
        } else {
            tracing::info!(actor = "consumer", ?partitions, "revoked");
            self.let_go_changed.wait_while_for(
                &mut self.let_go.lock(),
                |done| *done < rebalance,
                STOP_DEADLINE,
            );
            if !member.assignment_lost() {
                self.offsets.flush(member);
            }
            self.offsets.forget(&partitions);
            member.incremental_unassign(&nothing)
        };
        if let Err(error) = told {
            self.note(LogError::Fatal(format!("cannot follow a rebalance: {error}")));
        }
    }
}

impl ClientContext for Group {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.cluster.watch.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.cluster.watch.error(error, reason);
    }
}
