//! `provstream actors`: the actor tree of a running node.

use std::io::Write;

use crate::config::Config;
use crate::debug::client::{Client, NodeArgs, Target};
use crate::debug::tree;
use crate::stdout::stdout;
use crate::table;

/// Show the actors of a running node, or one of them with its children
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  provstream actors\n  provstream actors partition/3 --json")]
pub struct Args {
    /// consumer, partition/N, partition/N/changelog, partition/N/commit, or an agent's path or UUID
    path: Option<Target>,
    /// Print the endpoint's answer
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let node = Client::new(args.node, &config.debug);
    let answer = args.path.map_or_else(|| node.overview(), |path| node.actor(path))?;
    let mut out = stdout();
    match args.path {
        _ if args.json => table::json_line(&mut out, &answer)?,
        Some(_) => tree::write_actor(&mut out, &answer)?,
        None => tree::write_overview(&mut out, &answer)?,
    }
    Ok(out.flush()?)
}
