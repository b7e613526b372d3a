//! What `find` and `trace` share: where the graph comes from, and which part of it counts.

use std::convert::Infallible;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::config::Config;
use crate::exit::Misuse;
use crate::graph::{Graph, MemoryGraph, Period};
use crate::store::StoredGraph;
use crate::{logs, moment};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading logs instead of PostgreSQL")]
pub struct Source {
    /// Audit or Sysmon logs, or events as protobuf; - is standard input
    #[arg(long = "file", value_name = "LOG", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: logs::Options,
}

impl Source {
    /// A damaged file fails the command only after `ask` has answered from what could be read.
    pub fn consult(
        &self,
        config: &Config,
        ask: impl FnOnce(&dyn Graph) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.files.is_empty() {
            if config.store.url.is_none() {
                let fault = "name logs with --file, or a config that has store.url with --config";
                return Err(Misuse(fault.to_owned()).into());
            }
            return ask(&StoredGraph::open(&config.store)?);
        }
        let (inputs, mut graph) = (logs::Input::open_all(&self.files)?, MemoryGraph::default());
        let add = |event: &[u8]| Ok(graph.add(event)?);
        let tally = logs::resolve(inputs, &self.options, &config.processor, add)?;
        eprintln!("{tally}");
        let answered = ask(&graph);
        // The process is about to end, and freeing a large graph would only delay that.
        std::mem::forget(graph);
        tally.verdict().and(answered)
    }
}

#[derive(clap::Args)]
pub struct Times {
    /// Leave out what came before: 2026-03-01, 2026-03-01T14:30 (UTC unless it has an offset), or
    /// 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Leave out what came after
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

impl Times {
    pub fn period(&self) -> Result<Period, Misuse> {
        let all = Period::ALL;
        let within = |time: Timestamp| time.clamp(all.since, all.until);
        let since = self.since.map_or(all.since, within);
        let until = self.until.map_or(all.until, within);
        if since > until {
            return Err(Misuse(format!("--since {since} is after --until {until}; swap them")));
        }
        Ok(Period { since, until })
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    moment::parse(text)
        .ok_or("write it as 2026-03-01, 2026-03-01T14:30, 2026-03-01T14:30+01:00 or 2h")
}

pub fn lower_case(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_lowercase())
}
