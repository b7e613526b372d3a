//! `provstream trace`: the causes or the effects of one identity.

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::bail;
use clap::ValueEnum;
use uuid::Uuid;

use super::graph_args::{Source, Times, lower_case};
use crate::config::Config;
use crate::graph::{Cut, Direction, Graph, Limits, Node, Trace, print, trace};
use crate::stdout::stdout;

/// Show what led to an identity, or what it led to
///
/// Follows the flow of information in the order in which the host saw it, so a write that came
/// after a read is not its cause. A remote address ends a trace.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  provstream trace 5f3a9c1e --file /var/log/audit/audit.log
  provstream trace 5f3a9c1e --forward --output dot --config database.toml | dot -Tsvg >trace.svg")]
pub struct Args {
    /// An ID from `provstream find`, or enough of its start to be unique
    #[arg(value_name = "UUID", value_parser = hex_digits)]
    start: String,
    /// Its causes (the default)
    #[arg(long, conflicts_with = "forward")]
    backward: bool,
    /// Its effects
    #[arg(long)]
    forward: bool,
    /// A tree, JSON for NetworkX's node_link_graph, or Graphviz's DOT
    #[arg(long, default_value = "text")]
    output: Output,
    /// Follow at most N edges from the start
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Keep the nearest N nodes
    #[arg(long, value_name = "N", default_value_t = default(|limits| limits.nodes))]
    max_nodes: NonZeroUsize,
    /// Look at the N nearest in time of a node's reads, of its writes, and so on
    #[arg(long, value_name = "N", default_value_t = default(|limits| limits.edges))]
    max_edges: NonZeroUsize,
    /// Follow only these types of object, such as process,file
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = lower_case)]
    types: Vec<String>,
    /// Leave out these types of event or object, such as ImageLoad,Dns
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = lower_case)]
    skip: Vec<String>,
    #[command(flatten)]
    times: Times,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
    Dot,
}

fn default(limit: fn(Limits) -> usize) -> NonZeroUsize {
    NonZeroUsize::new(limit(Limits::default())).expect("no default limit is zero")
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let limits = Limits {
        depth: args.depth.unwrap_or(usize::MAX),
        nodes: args.max_nodes.get(),
        edges: args.max_edges.get(),
        period: args.times.period()?,
        types: args.types,
        skip: args.skip,
    };
    let direction = if args.forward { Direction::Forward } else { Direction::Backward };
    args.source.consult(config, |graph| {
        let start = node_starting_with(&args.start, graph)?;
        show(&trace(graph, start, direction, &limits)?, args.output, graph)
    })
}

fn show(trace: &Trace, output: Output, graph: &dyn Graph) -> anyhow::Result<()> {
    let mut out = stdout();
    match output {
        Output::Text => print::tree(trace, &mut out)?,
        Output::Json => print::node_link(trace, &graph.hosts()?, &mut out)?,
        Output::Dot => print::dot(trace, &mut out)?,
    }
    out.flush()?;
    if trace.links.is_empty() && trace.cut == Cut::default() {
        let (missing, other_way) = match trace.direction {
            Direction::Backward => ("causes", "--forward"),
            Direction::Forward => ("effects", "--backward"),
        };
        eprintln!("no {missing} were found; {other_way} looks the other way");
    }
    if !matches!(output, Output::Text) {
        print::cuts(trace).iter().for_each(|cut| eprintln!("cut: {cut}"));
    }
    Ok(())
}

fn hex_digits(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().trim_matches(['[', ']', '{', '}']).replace('-', "");
    let fits = (1..=32).contains(&digits.len()) && digits.bytes().all(|c| c.is_ascii_hexdigit());
    fits.then_some(digits).ok_or("it is not the start of a UUID; `provstream find` gives one")
}

fn node_starting_with(digits: &str, graph: &dyn Graph) -> anyhow::Result<Node> {
    const SHOWN: usize = 5;
    let ids = format!("{digits:0<32}").parse::<Uuid>()?..=format!("{digits:f<32}").parse()?;
    let mut found = graph.nodes_in(ids, SHOWN)?;
    match found.len() {
        0 => bail!(
            "no identity starts with {digits}; take one from `provstream find` on the same database, \
             or on the same files with the same options"
        ),
        1 => Ok(found.remove(0)),
        _ => {
            let some = Vec::from_iter(found.iter().map(print::heading)).join("\n  ");
            bail!("several identities start with {digits}; give more of it. Among them:\n  {some}")
        }
    }
}
