//! The time from handing an event to a producer until a `read_committed` reader has it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use prost::Message;
use provstream::fleet::{Fleet, Plan};
use provstream::kafka::native::batch::Fetched;
use provstream::kafka::sender::Sender;
use provstream_proto::{EventView, ProvenanceEvent};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::bench::Bench;

/// Events of the first seconds make the agents' actors and the producers' connections.
const WARM_UP: Duration = Duration::from_secs(2);
/// Events of the last seconds come out when there is no load any more.
const COOL_DOWN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    agents: u32,
    #[arg(long)]
    rate: u64,
    #[arg(long)]
    seconds: u64,
}

pub fn measure(bench: &Bench, Args { agents, rate, seconds }: Args) -> anyhow::Result<Value> {
    // With no rate to speak of, a fleet sends in order: so every event is held for the whole timeout.
    let events_per_agent = rate * seconds / u64::from(agents);
    let plan = Plan { agents, events_per_agent, rate: Some(0.0), ..Plan::default() };
    let events = Vec::from_iter(Fleet::new(plan).map(|(id, it)| (id, it.event.encode_to_vec())));
    let (mut unread, mut delays) = (events.len(), Vec::new());
    let sender = Sender::connect(&bench.kafka)?;
    let began = Instant::now();
    let sending = thread::spawn(move || send(sender, events, rate, began));
    bench.read_output(|fetched| {
        if let Fetched::Record(record) = fetched {
            let event = EventView::parse(record.value.unwrap_or_default())?;
            ensure!(!event.late, "an event came out late");
            let sent = Duration::from_nanos(event.timestamp);
            if (WARM_UP..Duration::from_secs(seconds) - COOL_DOWN).contains(&sent) {
                delays.push(began.elapsed() - sent);
            }
            unread -= 1;
        }
        Ok(unread > 0)
    })?;
    let rate = sending.join().expect("no panic")?;
    delays.sort_unstable();
    let percentile = |share: usize| delays[delays.len() * share / 100].as_secs_f64();
    Ok(json!({"rate": rate, "p50": percentile(50), "p99": percentile(99)}))
}

/// Gives the rate that it reached.
fn send(
    mut sender: Sender,
    events: Vec<(Uuid, Vec<u8>)>,
    rate: u64,
    began: Instant,
) -> anyhow::Result<f64> {
    for (agent, mut event) in events {
        while Duration::from_secs_f64(sender.sent() as f64 / rate as f64) > began.elapsed() {
            thread::sleep(Duration::from_millis(1));
        }
        // A field that is given again replaces the first.
        let timestamp = began.elapsed().as_nanos() as u64;
        ProvenanceEvent { timestamp, ..ProvenanceEvent::default() }.encode(&mut event)?;
        sender.send(agent, &event)?;
    }
    sender.flush()?;
    Ok(sender.sent() as f64 / began.elapsed().as_secs_f64())
}
