//! State changes that wait for the commit, merged so that each key is written once or not at all.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use uuid::Uuid;

use crate::state::{Change, RecordKey, StateKey, Value};

const ENTRY_BYTES: usize = 2 * size_of::<(StateKey, Latest)>();

#[derive(Default)]
pub(super) struct Unwritten {
    /// An agent's records stay together, which compresses well.
    agents: BTreeMap<Uuid, HashMap<StateKey, Latest>>,
    bytes: usize,
}

struct Latest {
    value: Option<Value>,
    first: bool,
}

fn memory(value: &Option<Value>) -> usize {
    match value {
        Some(Value::Own(bytes)) => ENTRY_BYTES + bytes.capacity(),
        Some(Value::Shared(_)) | None => ENTRY_BYTES,
    }
}

impl Unwritten {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn merge(&mut self, agent: Uuid, changes: impl IntoIterator<Item = Change>) {
        let unwritten = self.agents.entry(agent).or_default();
        for Change { key, value, first } in changes {
            match unwritten.entry(key) {
                Entry::Occupied(entry) if value.is_none() && entry.get().first => {
                    self.bytes -= memory(&entry.remove().value);
                }
                Entry::Occupied(mut entry) => {
                    self.bytes = self.bytes + memory(&value) - memory(&entry.get().value);
                    entry.get_mut().value = value;
                }
                Entry::Vacant(entry) => {
                    self.bytes += memory(&value);
                    entry.insert(Latest { value, first });
                }
            }
        }
    }

    pub fn into_records(self) -> impl Iterator<Item = (RecordKey, Option<Value>)> {
        self.agents.into_iter().flat_map(|(agent, changes)| {
            changes
                .into_iter()
                .map(move |(key, latest)| (RecordKey::Agent(agent, key), latest.value))
        })
    }
}
