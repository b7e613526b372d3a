//! The message browser's search.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::browse::decode::Contents;
use crate::browse::page::{Direction, Limits, page};
use crate::browse::scan::{self, Origin, Span};
use crate::browse::{Record, Source, topics};
use crate::exit::Misuse;

const DEFAULT_RECORDS: usize = 25;
const MAX_RECORDS: usize = 500;
const MAX_BYTES: usize = 4 << 20;
/// A search for a rare agent answers with what it has by then, and can be continued.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    topic: String,
    partition: Option<usize>,
    from: Option<String>,
    agent: Option<String>,
    limit: Option<usize>,
    /// The `more` of the page before.
    more: Option<String>,
}

#[derive(Serialize)]
pub struct Found {
    /// From the end, the newest comes first; otherwise the oldest.
    messages: Vec<Box<RawValue>>,
    scanned: u64,
    /// For each partition with more to read: its number, a colon, and the offset to go on at.
    more: Option<String>,
}

impl Search {
    pub fn run(&self, source: &dyn Source) -> anyhow::Result<Found> {
        let origin = self.from.as_deref().map_or(Ok(Origin::End), str::parse).map_err(Misuse)?;
        let agent = self.agent.as_deref().map(agent_id).transpose()?;
        let records = self.limit.unwrap_or(DEFAULT_RECORDS);
        if !(1..=MAX_RECORDS).contains(&records) {
            return Err(Misuse(format!("limit must be between 1 and {MAX_RECORDS}")).into());
        }
        let direction =
            if origin == Origin::End { Direction::Backward } else { Direction::Forward };
        let topic = topics::full_name(source, &self.topic);
        let mut reader = source.reader(&topic)?;
        let mut spans = scan::spans(source, &topic, self.partition, origin)?;
        if let Some(more) = &self.more {
            spans = resume(&spans, more, direction)
                .ok_or_else(|| Misuse("`more` is not from this search; search afresh".into()))?;
        }
        let contents = Contents::of(&topic);
        let limits =
            Limits { records, bytes: MAX_BYTES, deadline: Some(Instant::now() + PATIENCE) };
        let matches = |record: &Record| contents.is_of(agent, record);
        let found = page(&mut *reader, &spans, direction, &limits, matches, |record| {
            RawValue::from_string(contents.decode(record))
        })?;
        let place = |span: &Span| match direction {
            Direction::Forward => format!("{}:{}", span.partition, span.start),
            Direction::Backward => format!("{}:{}", span.partition, span.end),
        };
        let more: Vec<_> = found.rest.iter().map(place).collect();
        Ok(Found {
            messages: found.records.into_iter().collect::<Result<_, _>>()?,
            scanned: found.scanned,
            more: (!more.is_empty()).then(|| more.join(",")),
        })
    }
}

fn agent_id(text: &str) -> Result<Uuid, Misuse> {
    text.trim().parse().map_err(|_| Misuse(format!("agent {text:?} is not a whole UUID")))
}

fn resume(spans: &[Span], more: &str, direction: Direction) -> Option<Vec<Span>> {
    let narrow = |place: &str| {
        let (partition, offset) = place.split_once(':')?;
        let (partition, offset): (usize, i64) = (partition.parse().ok()?, offset.parse().ok()?);
        let span = *spans.iter().find(|span| span.partition == partition)?;
        Some(match direction {
            Direction::Forward => Span { start: span.start.max(offset), ..span },
            Direction::Backward => Span { end: span.end.min(offset), ..span },
        })
    };
    more.split(',').map(narrow).collect()
}
