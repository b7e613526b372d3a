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
use super::group::{Group, Member};
use super::prober::probe;
use super::reader::{KafkaReader, fetcher_config};
use super::writer::{KafkaWriter, off_thread};
use crate::cluster::roles::Role;
use crate::config::Config;
use crate::kafka::explain;
use crate::kafka::native::batch::Fetch;
use crate::kafka::watch::Watch;

const SURVEY_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_DEADLINE: Duration = Duration::from_secs(3);

/// A client has one fetch at a time with each broker, so a partition that starts waits for the last
/// one to return. The client for restores is otherwise idle, and can afford short waits.
const FETCH_WAIT_MS: u32 = 100;
const RESTORE_FETCH_WAIT_MS: u32 = 10;

pub struct KafkaLog {
    cluster: Arc<Cluster>,
    member: Arc<Member>,
    fetcher: Arc<BaseConsumer<Watch>>,
    restorer: Arc<BaseConsumer<Watch>>,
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
        let new_fetcher = |wait_ms| {
            let fetcher = fetcher_config(&config.kafka, cluster.layout.partitions, wait_ms)
                .create_with_context(cluster.watch.clone());
            fetcher
                .map(Arc::new)
                .map_err(|error| explain::error(&config.kafka, "start a consumer", &error))
        };
        let fetchers = [new_fetcher(FETCH_WAIT_MS)?, new_fetcher(RESTORE_FETCH_WAIT_MS)?];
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
        let [fetcher, restorer] = fetchers.clone();
        spawn("prober", &member, move |member| probe(member, &fetchers))?;
        let commit_interval = config.processor.offset_commit_interval;
        let fencing = (0..cluster.layout.partitions).map(|_| Arc::default()).collect();
        Ok(Self { cluster, member, fetcher, restorer, commit_interval, fencing, left: left.into() })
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
        let (member, restorer) = (self.member.clone(), self.restorer.clone());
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
        let cluster = self.cluster.clone();
        let (client, topic) = match lane {
            Lane::Raw => (&self.fetcher, cluster.topics.raw.clone()),
            Lane::RawAgain => (&self.restorer, cluster.topics.raw.clone()),
            Lane::Changelog => (&self.restorer, cluster.topics.changelog.clone()),
        };
        let fetch =
            Fetch::start(client.clone(), &topic, partition, from, wake).map_err(|failure| {
                cluster.failure(&format!("read topic {topic}"), failure.code, &failure.reason)
            })?;
        Ok(Box::new(KafkaReader::new(cluster, fetch, topic, from)))
    }

    fn publish(&self, partition: i32, watermark: i64) {
        self.member.context().offsets.publish(partition, watermark);
    }
}
