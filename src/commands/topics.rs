//! `provstream topics`: topics, their offsets and their settings.

use std::io::{self, Write};

use crate::browse::Kafka;
use crate::browse::topics::{self, Topic};
use crate::config::Config;
use crate::stdout::stdout;
use crate::table::{self, or_dash};

/// List the topics that this config's user may see, or show one in full
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream topics RawEvents --config admin.toml")]
pub struct Args {
    /// Show this topic's partitions and settings
    topic: Option<String>,
    /// Print a JSON object a line, with partitions and settings
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let kafka = Kafka::connect(&config.kafka)?;
    let topics = match &args.topic {
        Some(name) => vec![topics::describe(&kafka, &topics::full_name(&kafka, name))?],
        None => topics::list(&kafka)?,
    };
    let mut out = stdout();
    if args.json {
        topics.iter().try_for_each(|topic| table::json_line(&mut out, topic))?;
    } else {
        let header = ["TOPIC", "PARTITIONS", "OFFSETS", "READABLE", "CLEANUP", "RETENTION"];
        table::write(&mut out, header, topics.iter().map(summary))?;
        if args.topic.is_some() {
            details(&mut out, &topics[0])?;
        }
    }
    Ok(out.flush()?)
}

fn summary(topic: &Topic) -> [String; 6] {
    [
        topic.name.clone(),
        topic.partitions.len().to_string(),
        topic.offsets.to_string(),
        if topic.readable { "yes" } else { "no" }.to_owned(),
        or_dash(topic.settings.as_ref().and_then(|settings| settings.get("cleanup.policy"))),
        or_dash(topic.retention.as_ref()),
    ]
}

fn details(out: &mut impl Write, topic: &Topic) -> io::Result<()> {
    writeln!(out)?;
    let rows = topic.partitions.iter().map(|held| {
        [held.partition as i64, held.start, held.end, held.end - held.start].map(|n| n.to_string())
    });
    table::write(&mut *out, ["PARTITION", "START", "END", "OFFSETS"], rows)?;
    writeln!(out)?;
    let Some(settings) = &topic.settings else {
        return writeln!(out, "Settings are shown to a user with DescribeConfigs, such as admin.");
    };
    let rows = settings.iter().map(|(key, value)| [key.clone(), value.clone()]);
    table::write(out, ["SETTING", "VALUE"], rows)
}
