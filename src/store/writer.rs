//! Reads ProcessedEvents into PostgreSQL.
//!
//! There is one way to recover: whatever goes wrong, the writer drops what it holds and leaves the
//! group, waits until both services answer, and resumes from the offsets in PostgreSQL. So a commit
//! whose outcome is unknown needs no guess, and nothing piles up during an outage.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use uuid::Uuid;

use super::offsets::{self, Claim, Extent};
use super::rows::{self, Record};
use super::{Database, Metrics, schema};
use crate::config::Config;
use crate::kafka::admin::{self, Admin};
use crate::kafka::client::client_config;
use crate::kafka::explain;
use crate::kafka::topics::Topics;
use crate::kafka::watch::Watch;

const CLIENT_PREFIX: &str = "provstream-store-";
const BATCH_RECORDS: usize = 50_000;
const BATCH_BYTES: usize = 32 << 20;
/// The longest that a record waits for others.
const BATCH_TIME: Duration = Duration::from_millis(500);
const POLL_TIME: Duration = Duration::from_millis(50);
/// Below librdkafka's `max.poll.interval.ms`.
const DATABASE_PATIENCE: Duration = Duration::from_secs(240);
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

const TUNING: &[(&str, &str)] = &[
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("fetch.queue.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "2000"),
];

/// One member of the group, with a connection of its own.
pub struct Writer<'a> {
    /// Among the writers of this process.
    number: usize,
    config: &'a Config,
    database: Database,
    metrics: &'a Metrics,
    admin: Admin,
    topic: String,
}

impl<'a> Writer<'a> {
    pub fn new(number: usize, config: &'a Config, metrics: &'a Metrics) -> anyhow::Result<Self> {
        let (admin, topic) = (Admin::new(&config.kafka)?, Topics::of(&config.kafka).processed);
        let database = Database::new(&config.store)?;
        let writer = Self { number, config, database, metrics, admin, topic };
        if writer.topic_id()?.is_none() {
            return Err(writer.explain(RDKafkaErrorCode::UnknownTopic));
        }
        Ok(writer)
    }

    /// Until `stop` is set, or something fails that waiting will not mend.
    pub fn run(&self, stop: &AtomicBool) -> anyhow::Result<()> {
        let mut pause = FIRST_PAUSE;
        while !stop.load(Ordering::Relaxed) {
            let started = Instant::now();
            let Err(error) = self.take_part(stop) else { break };
            if explain::is_lasting(&error) {
                return Err(error);
            }
            tracing::warn!("{error:#}; trying again");
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        Ok(())
    }

    /// One membership of the group.
    fn take_part(&self, stop: &AtomicBool) -> anyhow::Result<()> {
        self.database.run(async |client| schema::migrate(client).await)?;
        let topic_id = self.topic_id()?.with_context(|| format!("topic {} is gone", self.topic))?;
        let consumer = self.join(topic_id)?;
        let outcome = self.consume(&consumer, topic_id, stop);
        // Closing the consumer revokes its partitions, which must not write anything any more.
        consumer.context().work.lock().closing = true;
        outcome.inspect_err(|_| self.metrics.interrupted(self.number))
    }

    /// Names this writer after its database. Writers of two databases in one group would share the
    /// partitions, and each database would lack a part of the events.
    fn client_id(&self) -> anyhow::Result<String> {
        const NAME: &str = "SELECT system_identifier || '-' || oid FROM pg_control_system(), \
                            pg_database WHERE datname = current_database()";
        let name: String =
            self.database.run(async |client| Ok(client.query_one(NAME, &[]).await?.get(0)))?;
        let group = self.config.store.group(&self.config.kafka);
        let members =
            self.admin.ask(&format!("describe group {group}"), |cluster| {
                match cluster.describe_group(&group) {
                    Err(failure) if failure.code == RDKafkaErrorCode::GroupIdNotFound => {
                        Ok(Vec::new())
                    }
                    found => found.map(|(_, members)| members),
                }
            })?;
        for member in members {
            if member.client.strip_prefix(CLIENT_PREFIX).is_some_and(|other| other != name) {
                bail!(
                    "a writer at {} fills another database from group {group}; give this one a \
                     store.group of its own",
                    member.host.escape_default()
                );
            }
        }
        Ok(format!("{CLIENT_PREFIX}{name}"))
    }

    fn join(&self, topic_id: Uuid) -> anyhow::Result<BaseConsumer<Member<'_>>> {
        let Config { kafka, store, .. } = self.config;
        let member =
            Member { writer: self, topic_id, watch: Watch::new(kafka), work: Mutex::default() };
        let mut settings = client_config(kafka, TUNING);
        if let Some(id) = kafka.client.get("group.instance.id") {
            settings.set("group.instance.id", format!("{id}-{}", self.number));
        }
        let consumer: BaseConsumer<_> = settings
            .set("client.id", self.client_id()?)
            .set("group.id", store.group(kafka))
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "error")
            .create_with_context(member)
            .map_err(|error| explain::error(kafka, "connect", &error))?;
        consumer.subscribe(&[&self.topic])?;
        Ok(consumer)
    }

    fn consume(
        &self,
        consumer: &BaseConsumer<Member>,
        topic_id: Uuid,
        stop: &AtomicBool,
    ) -> anyhow::Result<()> {
        let Member { watch, work, .. } = &**consumer.context();
        let mut checked = Instant::now();
        while !stop.load(Ordering::Relaxed) {
            let started = Instant::now();
            while started.elapsed() < BATCH_TIME {
                let polled = consumer.poll(POLL_TIME);
                let mut work = work.lock();
                if let Some(failure) = work.failure.take() {
                    return Err(failure);
                }
                match polled {
                    Some(Ok(message)) => work.add(&message),
                    Some(Err(error)) => self.tolerate(&error)?,
                    None if !work.records.is_empty() => break,
                    None => {}
                }
                if work.records.len() >= BATCH_RECORDS || work.bytes >= BATCH_BYTES {
                    break;
                }
            }
            watch.check()?;
            self.flush(consumer, &mut work.lock())?;
            if checked.elapsed() >= CHECK_INTERVAL {
                // A consumer keeps its offsets in a topic that was made anew, and says nothing.
                if self.topic_id()? != Some(topic_id) {
                    bail!("topic {} was deleted", self.topic);
                }
                // Even while idle, notice an outage, or an upgrade by a newer writer.
                let version = async |client: &mut _| schema::version(client).await;
                self.database.run_within(DATABASE_PATIENCE, version)?;
                checked = Instant::now();
            }
        }
        Ok(())
    }

    /// librdkafka rides out most errors itself, and the watch has logged them.
    fn tolerate(&self, error: &KafkaError) -> anyhow::Result<()> {
        use RDKafkaErrorCode::*;
        match (error, error.rdkafka_error_code()) {
            (KafkaError::MessageConsumptionFatal(code), _) => bail!("the consumer failed: {code}"),
            (_, Some(AutoOffsetReset)) => {
                bail!("topic {} no longer has the next offset", self.topic)
            }
            (_, Some(code @ (TopicAuthorizationFailed | GroupAuthorizationFailed))) => {
                Err(self.explain(code))
            }
            _ => {
                tracing::warn!("reading topic {}: {error}", self.topic);
                Ok(())
            }
        }
    }

    fn flush(&self, consumer: &BaseConsumer<Member>, work: &mut Work) -> anyhow::Result<()> {
        // The position, unlike the last record, is past a transaction's marker.
        let mut moved = Vec::new();
        let mut group_offsets = TopicPartitionList::new();
        for entry in consumer.position()?.elements() {
            let (partition, claim) = (entry.partition(), work.claims.get_mut(&entry.partition()));
            if let (Offset::Offset(next), Some(claim)) = (entry.offset(), claim)
                && next > claim.next
            {
                claim.next = next;
                moved.push((partition, *claim));
                group_offsets.add_partition_offset(&self.topic, partition, entry.offset())?;
            }
        }
        let records = std::mem::take(&mut work.records);
        work.bytes = 0;
        let is_covered = |record: &Record| {
            let found = moved.iter().find(|(partition, _)| *partition == record.partition);
            found.is_some_and(|(_, claim)| record.offset < claim.next)
        };
        anyhow::ensure!(records.iter().all(is_covered), "the consumer has lost its position");
        if moved.is_empty() {
            return Ok(());
        }
        let tally = self.database.run_within(DATABASE_PATIENCE, async |client| {
            let day = rows::prepare(client).await?;
            let mut transaction = client.transaction().await?;
            offsets::advance(&transaction, &self.topic, &moved).await?;
            let tally = rows::insert(&mut transaction, &records, day).await?;
            transaction.commit().await?;
            Ok(tally)
        })?;
        self.metrics.committed(&tally);
        // Only for the tools that show lag, so a refusal does not matter.
        let _ = consumer.commit(&group_offsets, CommitMode::Async);
        Ok(())
    }

    /// Claims the partitions, and sets where each is to be read from.
    fn take(
        &self,
        consumer: &BaseConsumer<Member>,
        work: &mut Work,
        partitions: &mut TopicPartitionList,
    ) -> anyhow::Result<()> {
        let (topic, topic_id) = (&self.topic, consumer.context().topic_id);
        for mut entry in partitions.elements() {
            let partition = entry.partition();
            let (first, end) = consumer
                .fetch_watermarks(topic, partition, admin::TIMEOUT)
                .with_context(|| format!("cannot get the offsets of topic {topic}"))?;
            let log = Extent { partition, topic_id, first, end };
            let claiming = async |client: &mut _| offsets::claim(client, topic, &log).await;
            let (claim, lost) = self.database.run_within(DATABASE_PATIENCE, claiming)?;
            self.metrics.lost(partition, lost);
            entry.set_offset(Offset::Offset(claim.next))?;
            work.claims.insert(partition, claim);
        }
        Ok(())
    }

    fn topic_id(&self) -> anyhow::Result<Option<Uuid>> {
        let doing = format!("read topic {}", self.topic);
        let mut found =
            self.admin.ask(&doing, |cluster| cluster.describe_topics(&[&self.topic]))?;
        match found.remove(&self.topic) {
            Some(Ok(topic)) => Ok(Some(topic.id)),
            Some(Err(failure)) if failure.code != RDKafkaErrorCode::UnknownTopicOrPartition => {
                Err(self.admin.explain(&doing, &failure))
            }
            _ => Ok(None),
        }
    }

    fn explain(&self, code: RDKafkaErrorCode) -> anyhow::Error {
        let Config { kafka, store, .. } = self.config;
        let doing = format!("read topic {} in group {}", self.topic, store.group(kafka));
        explain::code(kafka, &doing, code, &code.to_string())
    }
}

/// The consumer's context. Its callbacks run inside `poll`, on the writer's own thread.
struct Member<'a> {
    writer: &'a Writer<'a>,
    topic_id: Uuid,
    watch: Watch,
    work: Mutex<Work>,
}

#[derive(Default)]
struct Work {
    claims: BTreeMap<i32, Claim>,
    records: Vec<Record>,
    bytes: usize,
    /// Of a rebalance, which cannot return it.
    failure: Option<anyhow::Error>,
    closing: bool,
}

impl Work {
    fn add(&mut self, message: &impl Message) {
        let value = message.payload().unwrap_or_default().to_vec();
        self.bytes += value.len();
        self.records.push(Record {
            partition: message.partition(),
            offset: message.offset(),
            value,
        });
    }
}

impl ConsumerContext for Member<'_> {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        change: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let (writer, work) = (self.writer, &mut *self.work.lock());
        let assigned = change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let prepared = match assigned {
            _ if work.closing => Ok(()),
            true => writer.take(consumer, work, partitions),
            false => writer.flush(consumer, work),
        };
        // librdkafka waits for this answer, even after a failure.
        let answered = if assigned {
            consumer.incremental_assign(partitions)
        } else {
            partitions
                .elements()
                .iter()
                .for_each(|entry| _ = work.claims.remove(&entry.partition()));
            consumer.incremental_unassign(partitions)
        };
        match prepared.and(answered.map_err(Into::into)) {
            Ok(()) if work.closing => {}
            Ok(()) => {
                writer.metrics.assigned(writer.number, &Vec::from_iter(work.claims.keys().copied()))
            }
            Err(error) => (work.failure, work.closing) = (Some(error), true),
        }
    }
}

impl ClientContext for Member<'_> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.watch.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.watch.error(error, reason);
    }
}
