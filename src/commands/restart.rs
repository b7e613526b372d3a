//! `provstream restart`: restarts one actor of a running node.

use std::io::Write;
use std::time::Instant;

use crate::config::Config;
use crate::debug::client::{Client, NodeArgs, Target};
use crate::stdout::stdout;
use crate::table;
use crate::terminal::inert;

/// Restart one actor of a running node, and wait until it runs again
///
/// No event is lost or repeated, and the node keeps its partitions.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream restart partition/3/changelog")]
pub struct Args {
    /// consumer, partition/N, partition/N/changelog, partition/N/commit, or an agent's path or UUID
    path: Target,
    /// Print the actor as it is afterwards
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let began = Instant::now();
    let actor = Client::new(args.node, &config.debug).restart(args.path)?;
    let mut out = stdout();
    if args.json {
        table::json_line(&mut out, &actor)?;
    } else {
        let path = inert(actor["path"].as_str().unwrap_or_default());
        writeln!(out, "{path} runs again after {} ms", began.elapsed().as_millis())?;
    }
    Ok(out.flush()?)
}
