//! Loads a backlog as if it had built up at a steady rate. A last event in each partition, much
//! later in log time, releases all the others, so that no contender ends by waiting for a timeout.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use prost::Message;
use provstream::fleet::{Fleet, Mix, Plan};
use provstream::kafka::client::client_config;
use provstream::logs::{self, Input, Options};
use provstream_actors::{Offline, Settings};
use provstream_proto::{EventView, ProvenanceEvent, ProvenanceObject};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::bench::{Bench, PATIENCE};
use crate::digest::Digest;

const EVENTS_PER_LOG_MILLISECOND: u64 = 10;
const AGE: Duration = Duration::from_secs(7200);
const CLOSER: &str = "EndOfBacklog";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    agents: u32,
    /// Of all agents together
    #[arg(long)]
    events: u64,
    #[arg(long)]
    seed: u64,
    #[arg(long, value_enum, default_value_t)]
    mix: Mix,
    /// Every agent sends the start of this host log, in place of simulated events
    #[arg(long)]
    log: Option<PathBuf>,
}

pub fn is_closer(event: &EventView) -> bool {
    event.event_type.as_bytes() == CLOSER.as_bytes()
}

pub fn load(bench: &Bench, args: Args) -> anyhow::Result<Value> {
    let tuning = [
        ("compression.type", "lz4"),
        ("linger.ms", "20"),
        ("enable.idempotence", "true"),
        ("partitioner", "murmur2_random"),
        ("delivery.report.only.error", "true"),
        ("queue.buffering.max.messages", "0"),
    ];
    let producer: BaseProducer = client_config(&bench.kafka, &tuning).create()?;
    let start = (SystemTime::UNIX_EPOCH.elapsed()? - AGE).as_millis() as u64;
    let send = |event: &ProvenanceEvent, partition, millis: u64| -> anyhow::Result<_> {
        let (key, value) = (Uuid::from_slice(&event.agent_id)?.to_string(), event.encode_to_vec());
        let record = BaseRecord::to(&bench.topics.raw).timestamp((start + millis) as i64);
        let record = BaseRecord { partition, ..record.key(&key).payload(&value) };
        producer.send(record).map_err(|(error, _)| error)?;
        Ok(value)
    };
    let unlimited = Settings { max_buffered_bytes: ByteSize::tib(1), ..Settings::default() };
    let mut reference = Offline::new(&unlimited);
    let (mut raw, mut resolved, mut bytes) = (Digest::default(), Digest::default(), 0);

    bench.stamp_raw_events_with("CreateTime")?;
    for event in events(args)? {
        let value = send(&event, None, raw.events / EVENTS_PER_LOG_MILLISECOND)?;
        bytes += value.len();
        raw.add(&value)?;
        reference.push(&value)?.iter().try_for_each(|it| resolved.add(it).map(drop))?;
    }
    while let Some(rest) = reference.finish() {
        rest.iter().try_for_each(|it| resolved.add(it).map(drop))?;
    }
    producer.flush(PATIENCE)?;
    for partition in 0..bench.partitions {
        send(&closer(partition), Some(partition), AGE.as_millis() as u64 / 2)?;
    }
    producer.flush(PATIENCE)?;
    bench.stamp_raw_events_with("LogAppendTime")?;
    Ok(json!({
        "events": raw.events, "bytes": bytes, "raw": raw.finish(), "resolved": resolved.finish()
    }))
}

fn events(args: Args) -> anyhow::Result<Box<dyn Iterator<Item = ProvenanceEvent>>> {
    let Args { agents, events, seed, mix, log } = args;
    let events_per_agent = events / u64::from(agents);
    let Some(log) = log else {
        let rate = Some(1000.0 * EVENTS_PER_LOG_MILLISECOND as f64);
        let plan = Plan { agents, events_per_agent, seed, mix, rate, start: 1 << 60 };
        return Ok(Box::new(Fleet::new(plan).map(|(_, observed)| observed.event)));
    };
    let mut recorded = Vec::new();
    logs::read(Input::open_all(&[log])?, &Options::default(), |_, event| {
        recorded.push(ProvenanceEvent::decode(event)?);
        Ok(())
    })?;
    // Each host starts with other events, or their batches would compress to nothing.
    let of_agent = move |turn: usize, agent: u32| {
        let event = recorded.get(turn.checked_sub(agent as usize)?)?;
        let id = Uuid::new_v5(&Uuid::from_u64_pair(seed, 0), &agent.to_be_bytes());
        let event_id = Uuid::new_v5(&id, &event.event_id).into();
        Some(ProvenanceEvent { event_id, agent_id: id.into(), ..event.clone() })
    };
    let turns = (0..events_per_agent as usize + agents as usize)
        .flat_map(move |turn| (0..agents).map(move |agent| (turn, agent)));
    let events = turns.filter_map(move |(turn, agent)| of_agent(turn, agent)).take(events as usize);
    Ok(Box::new(events))
}

fn closer(partition: i32) -> ProvenanceEvent {
    let id = Vec::from(Uuid::from_u64_pair(1, partition as u64));
    ProvenanceEvent {
        event_id: id.clone(),
        agent_id: id,
        event_type: CLOSER.to_owned(),
        source: Some(ProvenanceObject { object_type: "Process".to_owned(), ..Default::default() }),
        ..ProvenanceEvent::default()
    }
}
