//! Reads stretches of a topic's partitions.

use std::str::FromStr;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use jiff::Timestamp;

use super::{At, Item, Reader, Record, Source, topics};
use crate::exit::Misuse;
use crate::kafka::admin::TIMEOUT;
use crate::kafka::explain::Away;
use crate::moment;

pub const POLL_WAIT: Duration = Duration::from_millis(100);

/// The offsets from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub partition: usize,
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }
}

/// Where a user asks to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Start,
    End,
    Time(Timestamp),
    Offset(i64),
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text {
            "start" => Ok(Self::Start),
            "end" => Ok(Self::End),
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) && !text.is_empty() => {
                text.parse().map(Self::Offset).map_err(|_| format!("offset {text} is too large"))
            }
            _ => moment::parse(text).map(Self::Time).ok_or_else(|| {
                format!(
                    "cannot begin at {text:?}: write start, end, an offset, a time such as \
                     2026-03-01T12:00:00Z, or an age such as 10m"
                )
            }),
        }
    }
}

/// What lies after `origin` in each partition, or in the one given. For `End`, what lies before it.
pub fn spans(
    source: &dyn Source,
    topic: &str,
    partition: Option<usize>,
    origin: Origin,
) -> anyhow::Result<Vec<Span>> {
    let all = topics::partitions(source, topic)?;
    let last = all.len().saturating_sub(1);
    if partition.is_some_and(|partition| partition > last) {
        return Err(Misuse(format!("the partitions of topic {topic} are 0 to {last}")).into());
    }
    let starts = match origin {
        Origin::Start | Origin::End => vec![0; all.len()],
        Origin::Time(time) => source.offsets(topic, At::Time(time))?,
        Origin::Offset(offset) if partition.is_some() || last == 0 => vec![offset; all.len()],
        Origin::Offset(_) => {
            return Err(Misuse("an offset belongs to one partition: name that too".into()).into());
        }
    };
    let spans = all.iter().zip(starts).map(|(held, start)| Span {
        partition: held.partition,
        start: start.max(held.start).min(held.end),
        end: held.end,
    });
    Ok(spans.filter(|span| partition.is_none_or(|only| only == span.partition)).collect())
}

/// Shows `visit` the records of each span in order, until it answers `false` for that span.
pub fn scan(
    reader: &mut dyn Reader,
    spans: &[Span],
    mut visit: impl FnMut(&Record) -> bool,
) -> anyhow::Result<()> {
    let spans = spans.iter().filter(|span| !span.is_empty());
    let mut open: HashMap<usize, &Span> = spans.map(|span| (span.partition, span)).collect();
    reader.assign(&open.values().map(|span| (span.partition, span.start)).collect::<Vec<_>>())?;
    let mut last_heard = Instant::now();
    while !open.is_empty() {
        let mut heard = false;
        reader.poll(POLL_WAIT, &mut |item| {
            let (Item::Record(Record { partition, .. }) | Item::End(partition)) = item;
            let Some(span) = open.get(&partition) else { return };
            heard = true;
            let goes_on = match item {
                Item::End(_) => false,
                Item::Record(record) => {
                    record.offset < span.end && visit(&record) && record.offset + 1 < span.end
                }
            };
            if !goes_on {
                open.remove(&partition);
            }
        })?;
        if heard {
            last_heard = Instant::now();
        } else if last_heard.elapsed() > TIMEOUT {
            let seconds = TIMEOUT.as_secs();
            let reason = format!("Kafka sent no record in {seconds} s; check that its brokers run");
            return Err(Away(reason).into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_are_read_as_people_write_them() {
        let noon = Ok(Origin::Time("2026-03-01T12:00:00Z".parse().unwrap()));
        for text in ["2026-03-01T12:00:00Z", "2026-03-01 13:00+01:00", " 2026-03-01 12:00"] {
            assert_eq!(text.parse(), noon, "{text}");
        }
        assert_eq!("20260301".parse(), Ok(Origin::Offset(20_260_301)));
        for text in ["", "-1", "01/02/2026", "soon"] {
            assert!(text.parse::<Origin>().unwrap_err().contains("write start, end"), "{text}");
        }
    }
}
