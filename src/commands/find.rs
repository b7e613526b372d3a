//! `provstream find`: identities by what they are known by.

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::ensure;
use uuid::Uuid;

use super::graph_args::{Source, Times, lower_case};
use crate::config::Config;
use crate::graph::{Graph, Hosts, Period, Search, Term, print};
use crate::stdout::stdout;
use crate::table::json_line;

/// Look up identities by path, command line, address, port or PID
///
/// Each process that held a PID is a row of its own, and a file is found under every name that it
/// has had. The newest come first. Give an ID from here to `provstream trace`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  provstream find /tmp/payload --file /var/log/audit/audit.log
  provstream find 4444 --type ip --since 2d --config database.toml")]
pub struct Args {
    /// A PID or a port; or else any part of a path, command line, address or name, in any case
    #[arg(value_name = "TEXT")]
    term: String,
    /// Look for a number in names, not as a PID or a port
    #[arg(long)]
    text: bool,
    /// Only on this host: its name, or the start of its agent id
    #[arg(long, value_parser = lower_case)]
    host: Option<String>,
    /// Only these types of object, such as process,file,ip
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = lower_case)]
    types: Vec<String>,
    #[command(flatten)]
    times: Times,
    /// Show no more than the newest N
    #[arg(long, value_name = "N", default_value = "1000")]
    limit: NonZeroUsize,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let period = args.times.period()?;
    args.source.consult(config, |graph| list(&args, period, graph))
}

fn list(args: &Args, period: Period, graph: &dyn Graph) -> anyhow::Result<()> {
    let hosts = graph.hosts()?;
    let number = args.term.parse().ok().filter(|number: &i64| number.to_string() == args.term);
    let search = Search {
        term: number.filter(|_| !args.text).map_or(Term::Text(args.term.clone()), Term::Number),
        agents: args.host.as_ref().map_or(Ok(Vec::new()), |host| agents_of(host, &hosts))?,
        types: args.types.clone(),
        period,
        limit: args.limit.get().saturating_add(1),
    };
    let mut found = graph.find(&search)?;
    let is_cut = found.len() > args.limit.get();
    found.truncate(args.limit.get());

    let mut out = stdout();
    if args.json {
        found.iter().try_for_each(|node| json_line(&mut out, &print::node_json(node, &hosts)))?;
    } else if !found.is_empty() {
        print::table(&found, &hosts, &mut out)?;
    }
    out.flush()?;
    match search.term {
        _ if is_cut => {
            eprintln!("cut: these are the newest {}; raise --limit, or add filters", args.limit)
        }
        Term::Number(_) if found.is_empty() => {
            eprintln!("no PID or port matches; add --text to look in paths and command lines");
        }
        Term::Text(_) if found.is_empty() => eprintln!("nothing matches"),
        _ => {}
    }
    Ok(())
}

fn agents_of(host: &str, hosts: &Hosts) -> anyhow::Result<Vec<Uuid>> {
    let having = |is_it: &dyn Fn(&Uuid, &str) -> bool| {
        let matching = hosts.iter().filter(|(id, name)| is_it(id, name.as_deref().unwrap_or("")));
        Vec::from_iter(matching.map(|(id, _)| *id))
    };
    // A name goes first, since one such as "db" could also start another host's id.
    let mut agents = having(&|_, name| name.to_lowercase() == host);
    if agents.is_empty() {
        agents = having(&|id, _| id.to_string().starts_with(host));
    }
    ensure!(
        !agents.is_empty(),
        "no host is called {host:?}; without --host, each row shows its own"
    );
    Ok(agents)
}
