//! Puts the clients together as a [`Log`].

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use provstream_actors::log::{Lane, Log, LogError, LogResult, Membership, Reader, Survey, Writer};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use tokio::sync::{Notify, watch};

use super::cluster::Cluster;
use super::fetchers::{Fetchers, Source};
use super::group::{Group, Member};
use super::off_thread;
use super::prober::probe;
use super::reader::KafkaReader;
use super::writer::KafkaWriter;
use crate::cluster::roles::Role;
use crate::config::Config;

const SURVEY_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_DEADLINE: Duration = Duration::from_secs(3);

pub struct KafkaLog {
    cluster: Arc<Cluster>,
    member: Arc<Member>,
    fetchers: Arc<Fetchers>,
    commit_interval: Duration,
    /// By partition. A call that was abandoned goes on, and must not fence the one after it.
    fencing: Vec<Arc<tokio::sync::Mutex<()>>>,
    /// Closed once the node has left its group.
    left: Mutex<mpsc::Receiver<()>>,
}

impl KafkaLog {
    /// Checks the topics and joins the group.
    pub fn connect(config: &Config) -> anyhow::Result<Self> {
        let cluster = Cluster::connect(&config.kafka)?;
        let fetchers = Arc::new(Fetchers::new(cluster.clone())?);
        let name = Role::EventProcessor.group(config).expect("the processor has a group");
        let member = Arc::new(Group::join(cluster.clone(), &name)?);

        let (in_group, left) = mpsc::channel();
        spawn("group", &member, move |member| {
            Group::serve(member);
            drop(in_group);
        })?;
        spawn("offsets", &member, |member| {
            while !member.context().is_leaving() {
                member.context().offsets.keep_up(member);
            }
        })?;
        let reporting = fetchers.clone();
        spawn("prober", &member, move |member| probe(member, &reporting))?;
        let commit_interval = config.processor.offset_commit_interval;
        let fencing = (0..cluster.layout.partitions).map(|_| Arc::default()).collect();
        Ok(Self { cluster, member, fetchers, commit_interval, fencing, left: left.into() })
    }

    /// Leaves the group, so that others take over at once. With no broker, it gives up soon.
    pub fn leave(&self) {
        self.member.context().leave();
        _ = self.left.lock().recv_timeout(LEAVE_DEADLINE);
    }
}

fn spawn(
    name: &str,
    member: &Arc<Member>,
    work: impl FnOnce(&Member) + Send + 'static,
) -> std::io::Result<()> {
    let member = member.clone();
    thread::Builder::new().name(name.to_owned()).spawn(move || work(&member)).map(drop)
}

/// It ends at the high watermark or, for a `read_committed` client, at the first open transaction.
fn extent<C: ConsumerContext>(
    cluster: &Cluster,
    client: &BaseConsumer<C>,
    topic: &str,
    partition: i32,
) -> LogResult<Range<i64>> {
    // librdkafka would go by the leader that it has cached, even if that is nobody.
    let refreshed = client.fetch_metadata(Some(topic), SURVEY_TIMEOUT);
    match refreshed.and_then(|_| client.fetch_watermarks(topic, partition, SURVEY_TIMEOUT)) {
        Ok((low, high)) => Ok(low..high),
        Err(error) => Err(cluster.error(&format!("find the end of topic {topic}"), &error)),
    }
}

#[async_trait]
impl Log for KafkaLog {
    fn partitions(&self) -> i32 {
        self.cluster.layout.partitions
    }

    fn membership(&self) -> watch::Receiver<Membership> {
        self.member.context().membership.subscribe()
    }

    fn let_go(&self, rebalance: u64) {
        self.member.context().let_go(rebalance);
    }

    async fn confirm_owner(&self, partition: i32) -> LogResult<()> {
        let member = self.member.clone();
        off_thread(move || member.context().offsets.prove_membership(&member, partition)).await?;
        let owned = self.member.context().owns(partition);
        owned
            .then_some(())
            .ok_or_else(|| LogError::Interrupted("the partition was revoked".to_owned()))
    }

    async fn fence(&self, partition: i32) -> LogResult<Box<dyn Writer>> {
        let (cluster, interval) = (self.cluster.clone(), self.commit_interval);
        let (member, restorer) = (self.member.clone(), self.fetchers.restorer.clone());
        let Some(fencing) = self.fencing.get(partition as usize) else {
            let why = format!("partition {partition} of topic {} is new", cluster.topics.raw);
            return Err(LogError::Interrupted(why));
        };
        let turn = fencing.clone().lock_owned().await;
        off_thread(move || {
            let writer = KafkaWriter::fence(cluster.clone(), partition, interval)?;
            drop(turn);
            // A broker may fail to end the last transaction on some partition (KAFKA-20734). Our
            // next commit would then show output that was aborted.
            let topic = &cluster.topics.processed;
            let written = extent(&cluster, &*member, topic, partition)?.end;
            let settled = extent(&cluster, &*restorer, topic, partition)?.end;
            if settled < written {
                return Err(LogError::Interrupted(format!(
                    "a transaction is still open at offset {settled} of topic {topic}; see \
                     docs/runbook.md"
                )));
            }
            Ok(Box::new(writer) as Box<dyn Writer>)
        })
        .await
    }

    async fn survey(&self, partition: i32) -> LogResult<Survey> {
        let (cluster, member) = (self.cluster.clone(), self.member.clone());
        off_thread(move || {
            let input = cluster.input()?;
            // If the topic was made anew, the prober has the old id for a few seconds more. Each
            // probe would pass that on, and restart the partition that has just read the new one.
            member.context().membership.send_modify(|membership| membership.input = input);
            Ok(Survey {
                input,
                raw: extent(&cluster, &*member, &cluster.topics.raw, partition)?,
                changelog: extent(&cluster, &*member, &cluster.topics.changelog, partition)?,
                raw_retention: cluster.layout.raw_retention,
                tombstone_retention: cluster.layout.delete_retention,
            })
        })
        .await
    }

    fn read(
        &self,
        lane: Lane,
        partition: i32,
        from: i64,
        wake: Arc<Notify>,
    ) -> LogResult<Box<dyn Reader>> {
        let source = Source { fetchers: self.fetchers.clone(), lane, partition, wake };
        Ok(Box::new(KafkaReader::start(source, from)?))
    }

    fn publish(&self, partition: i32, watermark: i64) {
        self.member.context().offsets.publish(partition, watermark);
    }
}
