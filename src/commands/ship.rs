//! `provstream ship`: the agent, which sends a host's logs to RawEvents.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish};
use uuid::Uuid;

use crate::config::{Config, KafkaConfig, state_folder};
use crate::exit::Misuse;
use crate::kafka::sender::Sender;
use crate::logs::{self, Agents, Follower, Input, Memory, Reader, State, Target};
use crate::signals;

const EXAMPLE: &str = r#"Examples:
  provstream ship --config agent.toml --follow /var/log/audit/audit.log
  provstream ship --config agent.toml --agent-id "$ID_OF_THAT_HOST" copy/audit.log*"#;

/// Logs in these folders are this machine's own.
const OWN_FOLDERS: [&str; 2] = ["/var/log/audit", "/var/log"];
const MACHINE_ID_FILES: [&str; 2] = ["/etc/machine-id", "/var/lib/dbus/machine-id"];

const IDLE_WAIT: Duration = Duration::from_millis(100);
/// Checkpoints are a second apart, or more if they are larger than this.
const CHECKPOINT_BYTES_PER_SECOND: usize = 256 * 1024;

/// Send audit or Sysmon logs to RawEvents
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Logs, plain or gzipped, in any order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Keep reading as the file grows and is rotated, from where the last --follow stopped
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    logs: logs::Options,
    /// Where checkpoints are kept [default: ~/.local/state/provstream]
    #[arg(long, value_name = "DIR", env = "STATE_DIRECTORY")]
    state_dir: Option<PathBuf>,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let memory = memory(args.state_dir.clone(), &config.kafka)?;
    if args.follow {
        return follow(&args, &config.kafka, &memory);
    }
    let inputs = Input::open_all(&args.files)?;
    let mut sender = Sender::connect(&config.kafka)?;
    let mut reader = Reader::new(args.logs.format, args.agents(), memory, State::default());
    let sent = reader.read_all(inputs, true, |agent, event| sender.send(agent, event));
    let sent = sent.and_then(|()| sender.flush()).and_then(|()| reader.remember_hosts());
    eprintln!("{}", reader.tally());
    sent.and_then(|()| reader.tally().verdict())
}

fn follow(args: &Args, kafka: &KafkaConfig, memory: &Memory) -> anyhow::Result<()> {
    let targets = Target::all(&args.files)?;
    if targets.len() > 1 && args.logs.agent_id.is_some() {
        bail!(Misuse("--agent-id stands for one log; run a `ship --follow` for each".to_owned()));
    }
    let start = |target| Follower::start(target, &args.logs, args.agents(), memory.clone());
    let mut followers = targets.into_iter().map(start).collect::<Result<Vec<_>, _>>()?;
    let stop = signals::stop_flag()?;
    let mut sender = Sender::patient(kafka, stop.clone())?;
    tracing::info!("following; stop with Ctrl-C or SIGTERM");
    let result = send_until(&stop, &mut followers, &mut sender);
    followers.iter().for_each(|follower| eprintln!("{}", follower.reader().tally()));
    result?;
    followers.iter().try_for_each(|follower| follower.reader().remember_hosts())
}

fn send_until(
    stop: &Arc<AtomicBool>,
    followers: &mut [Follower],
    sender: &mut Sender,
) -> anyhow::Result<()> {
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(IDLE_WAIT);
    let mut next_checkpoint = Instant::now();
    loop {
        let (now, is_last, mut is_busy) = (Instant::now(), stop.load(Ordering::Relaxed), false);
        for follower in &mut *followers {
            is_busy |= follower.step(now, |agent, event| sender.send(agent, event))?;
        }
        if (is_last || now >= next_checkpoint) && followers.iter().any(Follower::has_moved) {
            sender.flush()?;
            let sizes = followers.iter_mut().map(Follower::save_checkpoint);
            let seconds = sizes.sum::<anyhow::Result<usize>>()? / CHECKPOINT_BYTES_PER_SECOND;
            next_checkpoint = Instant::now() + Duration::from_secs(seconds.max(1) as u64);
            progress.set_message(format!("{} events acknowledged", sender.sent()));
        }
        if is_last {
            return Ok(());
        }
        sender.poll(if is_busy { Duration::ZERO } else { IDLE_WAIT })?;
    }
}

impl Args {
    fn agents(&self) -> Agents {
        let is_own = |path: &PathBuf| {
            let folder =
                path.parent().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
            let own = OWN_FOLDERS.iter().filter_map(|own| Path::new(own).canonicalize().ok());
            path != Path::new("-") && own.into_iter().any(|own| Some(own) == folder)
        };
        Agents::new(self.logs.agent_id, machine_id().filter(|_| self.files.iter().all(is_own)))
    }
}

/// An image that has not booted yet has an empty one, or the word "uninitialized".
fn machine_id() -> Option<String> {
    let ids = MACHINE_ID_FILES.iter().filter_map(|path| fs::read_to_string(path).ok());
    ids.filter_map(|id| Uuid::try_parse(id.trim()).ok()).find(|id| !id.is_nil()).map(String::from)
}

/// Each cluster and topic prefix has a folder of its own, as what one has says nothing of another.
fn memory(state_dir: Option<PathBuf>, kafka: &KafkaConfig) -> anyhow::Result<Memory> {
    let base = state_dir.or_else(state_folder);
    let base =
        base.ok_or(Misuse("there is no home folder for state; pass --state-dir".to_owned()))?;
    let destination = format!("{} {}", kafka.brokers, kafka.topic_prefix);
    Memory::in_folder(
        base.join(format!("ship-{}", Uuid::new_v5(&Uuid::nil(), destination.as_bytes()))),
    )
}
