//! `provstream groups`: consumer groups, their members and their lag.

use std::io::{self, Write};

use anyhow::bail;

use crate::browse::Kafka;
use crate::browse::groups::{self, GroupReport};
use crate::config::Config;
use crate::stdout::stdout;
use crate::table::{self, or_dash};

/// List consumer groups with their lag, or show one in full
///
/// Lag is 0 once a group has read every committed record, even if a transaction marker follows.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream groups eventprocessor --config throughputmon.toml")]
pub struct Args {
    /// Show this group's members and partitions
    group: Option<String>,
    /// Print a JSON object a line, with members and partitions
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let groups = groups::list(&Kafka::connect(&config.kafka)?, args.group.as_deref())?;
    if let (Some(name), []) = (&args.group, &groups[..]) {
        bail!("there is no group {name:?}; `provstream groups` lists those that this user may see");
    }
    let mut out = stdout();
    if args.json {
        groups.iter().try_for_each(|group| table::json_line(&mut out, group))?;
    } else {
        let header = ["GROUP", "STATE", "MEMBERS", "LAG", "TOPICS"];
        table::write(&mut out, header, groups.iter().map(summary))?;
        if args.group.is_some() {
            details(&mut out, &groups[0])?;
        }
    }
    Ok(out.flush()?)
}

fn summary(group: &GroupReport) -> [String; 5] {
    let mut topics: Vec<_> = group.partitions.iter().map(|row| row.topic.as_str()).collect();
    topics.dedup();
    let (members, lag) = (group.members.len().to_string(), group.lag.to_string());
    [group.name.clone(), group.state.clone(), members, lag, topics.join(", ")]
}

fn details(out: &mut impl Write, group: &GroupReport) -> io::Result<()> {
    writeln!(out)?;
    let members = group.members.iter().map(|member| {
        let owned: usize = member.partitions.values().map(Vec::len).sum();
        [member.id.clone(), member.client.clone(), member.host.clone(), owned.to_string()]
    });
    table::write(&mut *out, ["MEMBER", "CLIENT", "HOST", "PARTITIONS"], members)?;
    writeln!(out)?;
    let rows = group.partitions.iter().map(|row| {
        [
            row.topic.clone(),
            row.partition.to_string(),
            or_dash(row.committed),
            row.end.to_string(),
            row.lag.to_string(),
            or_dash(row.member.as_ref()),
        ]
    });
    table::write(out, ["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"], rows)
}
