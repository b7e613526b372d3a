//! Sums up a stream of events. Two streams have the same digest if each agent's events come in the
//! same order, with the same identities and the same number of properties.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use provstream_proto::EventView;

use crate::backlog::is_closer;

#[derive(Default)]
pub struct Digest {
    agents: BTreeMap<Vec<u8>, DefaultHasher>,
    pub events: u64,
}

impl Digest {
    /// False for an event that is no part of the workload.
    pub fn add(&mut self, value: &[u8]) -> anyhow::Result<bool> {
        let event = EventView::parse(value)?;
        if is_closer(&event) {
            return Ok(false);
        }
        // Encoders order a map as they like, so properties count only by their number.
        let hasher = self.agents.entry(event.agent_id.to_vec()).or_default();
        (event.event_id, event.event_type, event.late, event.properties.len()).hash(hasher);
        for object in [&event.source, &event.destination].into_iter().flatten() {
            (object.persistent_identifier, object.properties.len()).hash(hasher);
        }
        self.events += 1;
        Ok(true)
    }

    pub fn finish(&self) -> String {
        let sum = self.agents.values().map(Hasher::finish).fold(0, u64::wrapping_add);
        format!("{} events of {} agents, {sum:016x}", self.events, self.agents.len())
    }
}
