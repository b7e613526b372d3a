//! One identity, with all that its events have said about it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use provstream_proto::{PropertyView, ValueView};
use serde_json::Value;
use uuid::Uuid;

use super::values::Changes;
use super::{End, Event, Moment};

const MAX_PROPERTIES: usize = 512;
const MAX_NAMES: usize = 1000;
/// For a node's properties, and again for its names. The largest event fits.
const MAX_BYTES: usize = 1 << 20;

type Properties = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: Uuid,
    pub agent_id: Uuid,
    pub object_type: String,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The latest value of each.
    pub properties: Properties,
    /// Every path, command line and address that it has had, the oldest first.
    pub names: Vec<String>,
    pub ended: Option<Moment>,
}

impl Node {
    /// A node that has yet to observe the event that first names it.
    pub fn new(id: Uuid, event: &Event, end: End, changes: &mut Changes) -> Self {
        Self {
            id,
            agent_id: event.agent_id,
            object_type: changes.text(event.object(end).object_type.as_str()).into_owned(),
            first_seen: event.time,
            last_seen: event.time,
            properties: Properties::new(),
            names: Vec::new(),
            ended: None,
        }
    }

    /// Returns whether more than the times at which it was seen may have changed.
    pub fn observe(&mut self, event: &Event, end: End, changes: &mut Changes) -> bool {
        self.first_seen = self.first_seen.min(event.time);
        self.last_seen = self.last_seen.max(event.time);
        let ends = event.ends(end);
        if ends {
            self.ended = self.ended.max(Some(event.moment));
        }
        let stated = &event.object(end).properties;
        let old_path = event.view.property("old_path").filter(|_| end == End::Destination);
        if old_path.is_none() && stated.iter().all(|property| self.has(property)) {
            return ends;
        }
        if let Some(Value::String(old)) = old_path.map(|path| changes.value(path)) {
            self.add_name(old, changes);
        }
        let told: Properties = stated.iter().map(|property| changes.entry(property)).collect();
        for name in names(&told) {
            self.add_name(name, changes);
        }
        self.learn(told, event.is_late(), changes);
        true
    }

    /// Most events repeat what is known, and this finds out without allocating.
    fn has(&self, property: &PropertyView) -> bool {
        self.properties.get(property.name.as_str()).is_some_and(|known| match property.value {
            ValueView::String(text) => known.as_str().map(str::as_bytes) == Some(text.as_bytes()),
            ValueView::Uint(number) => known.as_u64() == Some(number),
            ValueView::Int(number) => known.as_i64() == Some(number),
            _ => false,
        })
    }

    /// A late event tells of the past, so it only fills gaps.
    fn learn(&mut self, mut told: Properties, late: bool, changes: &mut Changes) {
        told.retain(|key, new| self.properties.get(key).is_none_or(|old| !late && old != new));
        if told.is_empty() {
            return;
        }
        let size = |key: &str, value: &Value| key.len() + value.as_str().map_or(8, str::len);
        let mut bytes: usize = self.properties.iter().map(|(key, value)| size(key, value)).sum();
        for (key, value) in told {
            let replaced = self.properties.get(&key).map(|old| size(&key, old));
            let grown = bytes - replaced.unwrap_or(0) + size(&key, &value);
            let has_place = replaced.is_some() || self.properties.len() < MAX_PROPERTIES;
            if has_place && grown <= MAX_BYTES {
                bytes = grown;
                self.properties.insert(key, value);
            } else {
                changes.note();
            }
        }
    }

    fn add_name(&mut self, name: String, changes: &mut Changes) {
        if name.is_empty() || self.names.contains(&name) {
            return;
        }
        self.names.push(name);
        let mut bytes: usize = self.names.iter().map(String::len).sum();
        while self.names.len() > MAX_NAMES || bytes > MAX_BYTES {
            bytes -= self.names.remove(0).len();
            changes.note();
        }
    }

    /// What it is best known by now.
    pub fn name(&self) -> Option<String> {
        let latest = names(&self.properties).next()?;
        // A file that was opened through its folder's descriptor has a relative path.
        let in_full = |name: &&String| {
            name.starts_with('/') && name.strip_suffix(&latest).is_some_and(|to| to.ends_with('/'))
        };
        let full = self.names.iter().rfind(in_full).filter(|_| self.object_type == "File");
        Some(full.cloned().unwrap_or(latest))
    }

    pub fn pid(&self) -> Option<i64> {
        number(&self.properties, "pid")
    }

    pub fn port(&self) -> Option<i64> {
        number(&self.properties, "port")
    }

    /// Whether it stands for something beyond the host, which unrelated processes use alike.
    pub fn is_remote(&self) -> bool {
        matches!(self.object_type.as_str(), "Ip" | "Dns" | "Account")
    }
}

/// The most telling first.
fn names(properties: &Properties) -> impl Iterator<Item = String> {
    ["command_line", "image", "path", "address", "name"].into_iter().filter_map(|key| {
        let name = properties.get(key)?.as_str().filter(|name| !name.is_empty())?;
        Some(match number(properties, "port").filter(|_| key == "address") {
            Some(port) if name.contains(':') => format!("[{name}]:{port}"),
            Some(port) => format!("{name}:{port}"),
            None => name.to_owned(),
        })
    })
}

fn number(properties: &Properties, key: &str) -> Option<i64> {
    let value = properties.get(key)?;
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
