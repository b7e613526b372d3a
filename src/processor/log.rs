//! Puts the clients together as a [`Log`].

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use provstream_actors::log::{Lane, Log, LogError, LogResult, Membership, Reader, Survey, Writer};
use rdkafka::consumer::{BaseConsumer, Consumer};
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
        Ok(Self { cluster, member, fetcher, restorer, commit_interval, left: left.into() })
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
        Ok(Box::new(off_thread(move || KafkaWriter::fence(cluster, partition, interval)).await?))
    }

    async fn survey(&self, partition: i32) -> LogResult<Survey> {
        let (cluster, member) = (self.cluster.clone(), self.member.clone());
        off_thread(move || {
            let input = cluster.input()?;
            member.context().membership.send_modify(|membership| membership.input = input);
            let extent =
                |topic: &str| match member.fetch_watermarks(topic, partition, SURVEY_TIMEOUT) {
                    Ok((low, high)) => Ok(low..high),
                    Err(error) => {
                        Err(cluster.error(&format!("find the end of topic {topic}"), &error))
                    }
                };
            Ok(Survey {
                input,
                raw: extent(&cluster.topics.raw)?,
                changelog: extent(&cluster.topics.changelog)?,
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
        Ok(Box::new(KafkaReader { cluster, fetch, topic, next: from }))
    }

    fn publish(&self, partition: i32, watermark: i64) {
        self.member.context().offsets.publish(partition, watermark);
    }
}
