//! `provstream tail`: a topic's records, decoded, as JSON lines.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use uuid::Uuid;

use crate::browse::decode::Contents;
use crate::browse::page::{Direction, Limits, page};
use crate::browse::scan::{self, Origin, POLL_WAIT, Span, scan};
use crate::browse::{Item, Kafka, Reader, Record, Source, topics};
use crate::config::Config;
use crate::stdout::stdout;

const LAST_BY_DEFAULT: usize = 10;

/// Print a topic's committed records, decoded, one JSON object a line
///
/// From the end, it prints the last records or, with --follow, only those still to come.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  provstream tail ProcessedEvents --follow --config throughputmon.toml | jq .value.event_type
  provstream tail RejectedEvents --from 2h --config admin.toml | jq .reason")]
pub struct Args {
    /// RawEvents, ProcessedEvents, IdentityChangelog, RejectedEvents, or any topic's full name
    topic: String,
    /// start, end, a time (2026-03-01T12:00Z; UTC unless it says otherwise), an age (10m), or
    /// with --partition an offset
    #[arg(long, value_name = "PLACE", default_value = "end")]
    from: Origin,
    /// Only this agent's records
    #[arg(long, value_name = "UUID")]
    agent: Option<Uuid>,
    /// Only this partition
    #[arg(long, value_name = "N")]
    partition: Option<usize>,
    /// Print at most this many [default: 10 for the last records, otherwise all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Wait for further records instead of stopping at the end
    #[arg(long, short)]
    follow: bool,
    /// Accepted as by `topics` and `groups`; the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let kafka = Kafka::connect(&config.kafka)?;
    let topic = topics::full_name(&kafka, &args.topic);
    let mut reader = kafka.reader(&topic)?;
    let spans = scan::spans(&kafka, &topic, args.partition, args.from)?;
    let mut printer = Printer {
        out: stdout(),
        contents: Contents::of(&topic),
        agent: args.agent,
        left: args.limit.map_or(usize::MAX, NonZeroUsize::get),
        outcome: Ok(()),
    };
    if args.follow {
        let start = |span: &Span| if args.from == Origin::End { span.end } else { span.start };
        reader.assign(&Vec::from_iter(spans.iter().map(|span| (span.partition, start(span)))))?;
        printer.follow(&mut *reader)?;
    } else if args.from == Origin::End {
        printer.last(
            &mut *reader,
            &spans,
            args.limit.map_or(LAST_BY_DEFAULT, NonZeroUsize::get),
        )?;
    } else {
        scan(&mut *reader, &spans, |record| printer.print(record))?;
    }
    printer.outcome?;
    Ok(printer.out.flush()?)
}

struct Printer<W> {
    out: W,
    contents: Contents,
    agent: Option<Uuid>,
    left: usize,
    outcome: io::Result<()>,
}

impl<W: Write> Printer<W> {
    fn wants_more(&self) -> bool {
        self.left > 0 && self.outcome.is_ok()
    }

    /// Answers whether it wants more.
    fn print(&mut self, record: &Record) -> bool {
        if self.wants_more() && self.contents.is_of(self.agent, record) {
            self.left -= 1;
            self.outcome = writeln!(self.out, "{}", self.contents.decode(record));
        }
        self.wants_more()
    }

    fn follow(&mut self, reader: &mut dyn Reader) -> anyhow::Result<()> {
        while self.wants_more() {
            reader.poll(POLL_WAIT, &mut |item| {
                if let Item::Record(record) = item {
                    self.print(&record);
                }
            })?;
            self.out.flush()?;
        }
        Ok(())
    }

    fn last(
        &mut self,
        reader: &mut dyn Reader,
        spans: &[Span],
        count: usize,
    ) -> anyhow::Result<()> {
        let limits = Limits { records: count, bytes: usize::MAX, deadline: None };
        let matches = |record: &Record| self.contents.is_of(self.agent, record);
        let decode = |record: &Record| self.contents.decode(record);
        let lines = page(reader, spans, Direction::Backward, &limits, matches, decode)?.records;
        Ok(lines.iter().rev().try_for_each(|line| writeln!(self.out, "{line}"))?)
    }
}
