//! Turns the logs that hosts already write into events: Linux audit, Sysmon, and our own files.

mod agents;
mod audit;
mod encode;
mod endpoint;
mod files;
mod follow;
mod frames;
mod input;
mod memory;
mod proto;
mod reader;
mod resolved;
mod syslog;
mod sysmon;
mod tally;
#[cfg(test)]
mod tests;
mod text;

use uuid::Uuid;

pub use self::agents::Agents;
pub use self::follow::{Follower, Target};
pub use self::input::Input;
pub use self::memory::Memory;
pub use self::reader::{Reader, State};
pub use self::resolved::resolve;
pub use self::tally::Tally;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Told from the content
    #[default]
    Auto,
    /// Linux audit, RAW or ENRICHED, also inside syslog
    Auditd,
    /// Sysmon as EVTX, XML, JSON or syslog
    Sysmon,
    /// ProvenanceEvent messages, each after its length as a varint
    Proto,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// What the files hold
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// The host's id, where the log names no host or its name is not unique
    #[arg(long, value_name = "UUID", value_parser = agent_id)]
    pub agent_id: Option<Uuid>,
    /// For a caller that prints to the terminal meanwhile.
    #[arg(skip)]
    pub hide_progress: bool,
}

fn agent_id(text: &str) -> Result<Uuid, &'static str> {
    text.parse().or(Err("it is not a UUID; make one with uuidgen, and keep it for that host"))
}

/// Gives `sink` each event of the logs with its agent, as `ship` would send it. All records that
/// name no host count as one host's. The caller shows the tally, then checks its verdict.
pub fn read(
    inputs: Vec<Input>,
    options: &Options,
    sink: impl FnMut(Uuid, &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<Tally> {
    let agents = Agents::new(options.agent_id, Some(String::new()));
    let mut reader = Reader::new(options.format, agents, Memory::default(), State::default());
    reader.read_all(inputs, !options.hide_progress, sink)?;
    Ok(reader.run.tally)
}
