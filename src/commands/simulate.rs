//! `provstream simulate`: a fleet of invented hosts, sent to RawEvents or written to a file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use indicatif::ProgressBar;
use prost::Message;
use provstream_proto::put_bytes;
use uuid::Uuid;

use crate::config::Config;
use crate::fleet::{Fleet, Mix, Plan};
use crate::kafka::sender::Sender;
use crate::stdout::stdout;

/// 2027-01-01, so that a seed always gives the same file.
const FILE_START_SECONDS: u64 = 1_798_761_600;
const EVENTS_PER_PROGRESS: u64 = 4096;

/// Send a simulated fleet's events to RawEvents (as agent), or write them to a file
///
/// The hosts reuse PIDs, inodes and ports, reboot, lose exits and deliver out of order.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  provstream simulate --agents 20 --events 50000 --rate 10000 --config agent.toml
  provstream simulate --agents 3 --events 1000 --out - | provstream resolve --format proto -")]
pub struct Args {
    /// How many hosts
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    agents: u32,
    /// Events per host
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=1_000_000_000_000))]
    events: u64,
    /// Events a second, all hosts together [default: as fast as possible]
    #[arg(long, value_parser = positive)]
    rate: Option<f64>,
    /// The same seed gives the same hosts and events [default: random]
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long, value_enum, default_value_t)]
    mix: Mix,
    /// Write the proto format to this file, or to stdout for -
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&rate| rate >= 0.001).ok_or("it must be a number, 0.001 or more")
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let start = match args.out {
        Some(_) => Duration::from_secs(FILE_START_SECONDS),
        None => SystemTime::UNIX_EPOCH.elapsed()?,
    };
    let Args { agents, events: events_per_agent, rate, mix, .. } = args;
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let plan = Plan { agents, events_per_agent, seed, mix, rate, start: start.as_nanos() as u64 };
    let sent = match args.out.as_deref() {
        None => send(plan, config)?,
        Some(path) if path == Path::new("-") => write(plan, stdout())?,
        Some(path) => {
            let written = File::create(path)
                .map_err(Into::into)
                .and_then(|file| write(plan, BufWriter::new(file)));
            written.with_context(|| format!("cannot write {}", path.display()))?
        }
    };
    eprintln!("simulated {sent} events of {agents} hosts, with seed {seed}");
    Ok(())
}

fn send(plan: Plan, config: &Config) -> anyhow::Result<u64> {
    let mut sender = Sender::connect(&config.kafka)?;
    let sent = play(plan, |agent, event| sender.send(agent, event))?;
    sender.flush()?;
    Ok(sent)
}

fn write(plan: Plan, mut out: impl Write) -> anyhow::Result<u64> {
    let mut framed = Vec::new();
    let written = play(plan, |_, event| {
        framed.clear();
        put_bytes(&mut framed, event);
        Ok(out.write_all(&framed)?)
    })?;
    out.flush()?;
    Ok(written)
}

fn play(
    plan: Plan,
    mut each: impl FnMut(Uuid, &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    let progress = ProgressBar::new(u64::from(plan.agents) * plan.events_per_agent);
    let (began, mut bytes, mut played) = (Instant::now(), Vec::new(), 0);
    for (agent, observed) in Fleet::new(plan) {
        let due = plan.rate.map(|rate| Duration::from_secs_f64(played as f64 / rate));
        let wait = due.and_then(|due| due.checked_sub(began.elapsed()));
        if wait.is_some() || played % EVENTS_PER_PROGRESS == 0 {
            progress.set_position(played);
        }
        // In steps of a millisecond at least: sleeping for each event would cost more than the event.
        wait.inspect(|&wait| std::thread::sleep(wait.max(Duration::from_millis(1))));
        bytes.clear();
        observed.event.encode(&mut bytes)?;
        each(agent, &bytes)?;
        played += 1;
    }
    progress.finish_and_clear();
    Ok(played)
}
