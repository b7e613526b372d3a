//! Small logs, read through the resolver.

mod audit_boots;
mod audit_files;
mod audit_log;
mod audit_processes;
mod audit_records;
mod following;
mod inputs;
mod runs;
mod sysmon;

use std::io::Cursor;

use prost::Message;
use provstream_actors::Settings;
use provstream_proto::property_data::Value;
use provstream_proto::{PropertyData, ProvenanceEvent, ProvenanceObject};

use super::{Input, Options, Tally};

struct Resolved {
    events: Vec<ProvenanceEvent>,
    tally: Tally,
}

fn inputs(logs: &[&[u8]]) -> Vec<Input> {
    let input = |(at, log): (usize, &&[u8])| {
        Input::from_reader(&format!("log{at}"), Cursor::new(log.to_vec()))
    };
    logs.iter().enumerate().map(input).collect()
}

fn resolve(log: impl AsRef<[u8]>) -> Resolved {
    resolve_all(&[log.as_ref()], &Options::default()).unwrap()
}

fn resolve_all(logs: &[&[u8]], options: &Options) -> anyhow::Result<Resolved> {
    let mut events = Vec::new();
    let tally = super::resolve(inputs(logs), options, &Settings::default(), |event| {
        events.push(ProvenanceEvent::decode(event)?);
        Ok(())
    })?;
    Ok(Resolved { events, tally })
}

fn plain(data: Option<&PropertyData>) -> String {
    match data.and_then(|data| data.value.as_ref()) {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::UintValue(number)) => number.to_string(),
        Some(Value::BoolValue(flag)) => flag.to_string(),
        other => other.map(|value| format!("{value:?}")).unwrap_or_default(),
    }
}

fn property(object: &Option<ProvenanceObject>, name: &str) -> String {
    plain(object.as_ref().and_then(|object| object.properties.get(name)))
}

impl Resolved {
    /// A line for each event. A process is its PID, with a `'` for each earlier holder of it.
    /// Anything else is its name, and after `#` which of its type it is.
    fn story(&self) -> Vec<String> {
        let mut seen: Vec<(String, &[u8])> = Vec::new();
        let mut lines = Vec::new();
        for event in &self.events {
            assert!(!event.late, "{event:?}");
            let mut line = event.event_type.clone();
            for slot in [&event.source, &event.destination] {
                let Some(object) = slot else { continue };
                let (id, is_process) =
                    (&object.persistent_identifier[..], object.object_type == "Process");
                let group =
                    if is_process { property(slot, "pid") } else { object.object_type.clone() };
                if !seen.iter().any(|(_, other)| *other == id) {
                    seen.push((group.clone(), id));
                }
                let group = &seen.iter().find(|(_, other)| *other == id).unwrap().0;
                let mut peers = seen.iter().filter(|(other, _)| other == group);
                let nth = peers.position(|(_, other)| *other == id).unwrap();
                let names = ["path", "name", "address", "port"].map(|name| property(slot, name));
                let name = Vec::from_iter(names.into_iter().filter(|it| !it.is_empty())).join(":");
                line += &match is_process {
                    true => format!(" {group}{}", "'".repeat(nth)),
                    false => format!(" {name}#{}", nth + 1),
                };
            }
            lines.push(line);
        }
        lines
    }

    /// The lines of the story whose event type starts with `kind`.
    fn only(&self, kind: &str) -> Vec<String> {
        self.story().into_iter().filter(|line| line.starts_with(kind)).collect()
    }

    fn last(&self) -> &ProvenanceEvent {
        self.events.last().unwrap()
    }

    fn left_out(&self, kind: &str) -> u64 {
        self.tally.left_out.get(kind).copied().unwrap_or(0)
    }
}
