//! The topics of one benchmark.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use provstream::cluster::topic_specs::specs;
use provstream::config::KafkaConfig;
use provstream::kafka::admin::Admin;
use provstream::kafka::client::client_config;
use provstream::kafka::layout;
use provstream::kafka::native::batch::{Fetch, Fetched};
use provstream::kafka::topics::Topics;
use provstream::kafka::watch::Watch;
use provstream::processor::fetchers::fetcher_config;
use provstream::processor::pace::Pace;
use rdkafka::Offset;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::BaseConsumer;
use tokio::runtime::Runtime;

pub const PATIENCE: Duration = Duration::from_secs(60);
/// For the broker to hear of what the controller has done.
const SETTLING: Duration = Duration::from_millis(400);
const TIMESTAMP_TYPE: &str = "message.timestamp.type";

pub struct Bench {
    pub kafka: KafkaConfig,
    pub topics: Topics,
    pub partitions: i32,
    admin: Admin,
    /// For what the product never does: delete and alter topics.
    editor: AdminClient<DefaultClientContext>,
}

impl Bench {
    pub fn connect(kafka: KafkaConfig) -> anyhow::Result<Self> {
        let (admin, editor) = (Admin::new(&kafka)?, client_config(&kafka, &[]).create()?);
        let partitions = layout::check_with(&admin)?.partitions;
        Ok(Self { topics: Topics::of(&kafka), kafka, partitions, admin, editor })
    }

    /// The new topics stamp their records, so a finished output tells when each was written.
    pub fn reset_outputs(&self) -> anyhow::Result<()> {
        let names = self.admin.ask("list topics", |cluster| cluster.topic_names())?;
        let is_output =
            |name: &&str| name.starts_with(&self.kafka.topic_prefix) && *name != self.topics.raw;
        let outputs = Vec::from_iter(names.iter().map(String::as_str).filter(is_output));
        Runtime::new()?.block_on(self.editor.delete_topics(&outputs, &AdminOptions::new()))?;
        let [_, mut processed, changelog, rejected] = specs(&self.topics, self.partitions, 1);
        processed.settings.push((TIMESTAMP_TYPE, "LogAppendTime".to_owned()));
        for topic in [changelog, rejected, processed] {
            self.admin.ask("make a topic", |cluster| cluster.create_topic(&topic))?;
        }
        // The broker hears of them in order, so the last one stands for all.
        let began = Instant::now();
        loop {
            sleep(SETTLING);
            match self.offsets_written() {
                Ok(0) => return Ok(()),
                other => ensure!(began.elapsed() < PATIENCE, "the output is not new: {other:?}"),
            }
        }
    }

    pub fn stamp_raw_events_with(&self, timestamp_type: &str) -> anyhow::Result<()> {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.topics.raw))
            .set(TIMESTAMP_TYPE, timestamp_type);
        let changing = self.editor.alter_configs([&change], &AdminOptions::new());
        Runtime::new()?.block_on(changing)?.remove(0).map_err(|(_, code)| anyhow!(code))?;
        sleep(SETTLING);
        Ok(())
    }

    /// Of ProcessedEvents, with open transactions and the markers of closed ones.
    pub fn offsets_written(&self) -> anyhow::Result<i64> {
        let ends = self.admin.ask("find the end of the output", |cluster| {
            cluster.offsets(&self.topics.processed, self.partitions, Offset::End, false)
        })?;
        Ok(ends.iter().sum())
    }

    /// Reads what is committed in ProcessedEvents, until `each` returns false.
    pub fn read_output(
        &self,
        mut each: impl FnMut(Fetched) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        let config = fetcher_config(&self.kafka, self.partitions, Pace::Eager);
        let client =
            Arc::<BaseConsumer<_>>::new(config.create_with_context(Watch::new(&self.kafka))?);
        let start =
            |it| Fetch::start(Arc::clone(&client), &self.topics.processed, it, 0, Arc::default());
        let fetches = (0..self.partitions).map(start).collect::<Result<Vec<_>, _>>()?;
        let mut wanted = Ok(true);
        while matches!(wanted, Ok(true)) {
            let mut busy = false;
            for fetch in &fetches {
                busy |= fetch.poll(|fetched| {
                    if matches!(wanted, Ok(true)) {
                        wanted = each(fetched);
                    }
                })?;
            }
            if !busy {
                sleep(Duration::from_millis(1));
            }
        }
        wanted.map(drop)
    }
}
