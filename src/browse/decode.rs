//! What a record means, by the topic that it is in.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use provstream_actors::explain_changelog_record;
use provstream_proto::{EventView, Glance};
use serde::Serialize;
use uuid::Uuid;

use super::Record;
use crate::json::write_event;
use crate::kafka::topics::Topics;
use crate::terminal::inert_json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Events,
    Changelog,
    Rejects,
}

/// Enough to count a record.
pub struct Outline<'a> {
    pub agent: Option<Uuid>,
    /// The event's type, or the kind of changelog record.
    pub kind: &'a [u8],
    pub late: bool,
}

#[derive(Default, Serialize)]
struct Line {
    partition: usize,
    offset: i64,
    time: Option<String>,
    key: Option<String>,
    kind: Cow<'static, str>,
    /// Why it was rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// Where in RawEvents it was rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_id: Option<u32>,
    /// Why there is no `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

#[derive(Serialize)]
struct Place {
    partition: Option<i64>,
    offset: Option<i64>,
}

impl Contents {
    /// Another installation's topics are known by the end of their names.
    pub fn of(topic: &str) -> Self {
        let Topics { changelog, rejected, .. } = Topics::with_prefix("");
        if topic.ends_with(&changelog) {
            Self::Changelog
        } else if topic.ends_with(&rejected) {
            Self::Rejects
        } else {
            Self::Events
        }
    }

    #[inline]
    pub fn outline<'a>(self, record: &Record<'a>) -> Outline<'a> {
        let key = record.key.unwrap_or_default();
        let agent_in = |text: &[u8]| Uuid::try_parse_ascii(text).ok();
        if self == Self::Changelog {
            let mut parts = key.split(|&byte| byte == b':');
            let kind = parts.next().filter(|_| record.value.is_some()).unwrap_or(b"tombstone");
            return Outline { kind, agent: parts.next().and_then(agent_in), late: false };
        }
        match record.value.map(Glance::at) {
            Some(Ok(Glance { agent_id, event_type, late })) => {
                let agent = Uuid::from_slice(agent_id).ok().or_else(|| agent_in(key));
                Outline {
                    agent,
                    kind: if event_type.is_empty() { b"(no type)" } else { event_type },
                    late,
                }
            }
            _ => Outline { agent: agent_in(key), kind: b"(not an event)", late: false },
        }
    }

    /// Without an agent, every record is.
    pub fn is_of(self, agent: Option<Uuid>, record: &Record) -> bool {
        agent.is_none() || self.outline(record).agent == agent
    }

    /// One line of JSON, safe for a terminal. What does not decode is shown with the reason.
    pub fn decode(self, record: &Record) -> String {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let time = record.time.and_then(|time| Timestamp::from_millisecond(time).ok());
        let mut line = Line {
            partition: record.partition,
            offset: record.offset,
            time: time.map(|time| format!("{time:.3}")),
            key: record.key.map(text),
            kind: "tombstone".into(),
            ..Line::default()
        };
        let mut json = None;
        if let Some(value) = record.value {
            let decoded = match self {
                Self::Changelog => state(record.key, value),
                Self::Events | Self::Rejects => event(value),
            };
            match decoded {
                Ok((kind, decoded)) => {
                    (line.kind, json) = (kind, Some(decoded));
                    if let [0, a, b, c, d, ..] = *value
                        && self != Self::Changelog
                    {
                        line.schema_id = Some(u32::from_be_bytes([a, b, c, d]));
                    }
                }
                Err(error) => {
                    line.kind = "undecodable".into();
                    line.error = Some(format!("{error:#}"));
                    line.base64 = Some(BASE64_STANDARD.encode(value));
                }
            }
        }
        if self == Self::Rejects {
            let header = |name| {
                record.headers.iter().find(|header| header.0 == name).map(|header| text(header.1))
            };
            let number = |name| header(name)?.parse().ok();
            line.kind = "rejected".into();
            line.reason = header("reason");
            line.raw = Some(Place { partition: number("partition"), offset: number("offset") });
        }
        // The value is JSON already. Serde would parse it again, to be sure.
        let json = json.as_deref().unwrap_or(b"null");
        let mut out = Vec::with_capacity(json.len() + 256);
        serde_json::to_writer(&mut out, &line).expect("it has only text for keys");
        out.pop();
        [b",\"value\":", json, b"}"].iter().for_each(|part| out.extend_from_slice(part));
        inert_json(str::from_utf8(&out).expect("JSON is UTF-8")).into_owned()
    }
}

fn event(value: &[u8]) -> anyhow::Result<(Cow<'static, str>, Vec<u8>)> {
    let mut json = Vec::with_capacity(1024);
    write_event(&mut json, &EventView::parse(value)?);
    Ok(("event".into(), json))
}

fn state(key: Option<&[u8]>, value: &[u8]) -> anyhow::Result<(Cow<'static, str>, Vec<u8>)> {
    let explained = explain_changelog_record(key, Some(value))?;
    let kind = explained["kind"].as_str().unwrap_or_default().to_owned();
    Ok((kind.into(), serde_json::to_vec(&explained["state"])?))
}
