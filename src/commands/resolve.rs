//! `provstream resolve`: logs in, ordered and resolved events out, with no broker.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use provstream_proto::EventView;

use crate::config::Config;
use crate::exit::Misuse;
use crate::logs::{self, Input};
use crate::stdout::stdout;
use crate::{json, terminal};

const EXAMPLE: &str = "Example:
  provstream resolve /var/log/audit/audit.log* | jq -c 'select(.event_type == \"TcpConnect\")'";

/// Order and resolve the events of audit or Sysmon logs, with no broker
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Logs, plain or gzipped, in any order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    logs: logs::Options,
    /// How to print the events
    #[arg(long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Output {
    /// One event a line
    #[default]
    Json,
    /// ProvenanceEvent messages, each after its length as a varint
    Proto,
}

pub fn run(mut args: Args, config: &Config) -> anyhow::Result<()> {
    let to_terminal = io::stdout().is_terminal();
    if to_terminal && args.output == Output::Proto {
        return Err(Misuse("--output proto is binary; redirect it to a file".to_owned()).into());
    }
    args.logs.hide_progress = to_terminal;
    let (mut out, mut bytes) = (stdout(), Vec::new());
    let inputs = Input::open_all(&args.files)?;
    let tally = logs::resolve(inputs, &args.logs, &config.processor, |event| {
        bytes.clear();
        if args.output == Output::Proto {
            prost::encode_length_delimiter(event.len(), &mut bytes)?;
            bytes.extend_from_slice(event);
            return Ok(out.write_all(&bytes)?);
        }
        json::write_event(&mut bytes, &EventView::parse(event)?);
        if to_terminal {
            return Ok(writeln!(out, "{}", terminal::inert(str::from_utf8(&bytes)?))?);
        }
        bytes.push(b'\n');
        Ok(out.write_all(&bytes)?)
    })?;
    out.flush()?;
    eprintln!("{tally}");
    tally.verdict()
}
