//! Compares a processor's output with what a simulated fleet knows to be true.

use std::fmt;

use hashbrown::HashMap;
use provstream_proto::EventView;
use uuid::Uuid;

use super::Observed;

/// Past this many objects of one host it starts afresh, so that an endless run takes bounded memory.
const OBJECTS_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct Judge {
    hosts: HashMap<Uuid, Host>,
    verdict: Verdict,
}

#[derive(Default)]
struct Host {
    awaited: HashMap<Vec<u8>, [Option<u64>; 2]>,
    highest: (u32, u64),
    identity_of: HashMap<u64, Uuid>,
    object_of: HashMap<Uuid, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub sent: u64,
    pub received: u64,
    pub late: u64,
    pub objects: u64,
    pub duplicated: u64,
    /// Behind a successor without being marked late, or marked without being behind.
    pub out_of_order: u64,
    /// Times that an identity named a second object.
    pub merged: u64,
    /// Times that an object got a second identity.
    pub split: u64,
}

impl Judge {
    pub fn expect(&mut self, agent: Uuid, observed: &Observed) {
        self.hosts
            .entry(agent)
            .or_default()
            .awaited
            .insert(observed.event.event_id.clone(), observed.truth);
        self.verdict.sent += 1;
    }

    /// Takes the output, each host's in order. False for an event of some other host.
    pub fn receive(&mut self, event: &EventView) -> bool {
        let agent = Uuid::from_slice(event.agent_id).unwrap_or_default();
        let (Some(host), verdict) = (self.hosts.get_mut(&agent), &mut self.verdict) else {
            return false;
        };
        let Some(truth) = host.awaited.remove(event.event_id) else {
            verdict.duplicated += 1;
            return true;
        };
        let time = (event.boot_id, event.agent_monotonic_time);
        verdict.received += 1;
        verdict.late += u64::from(event.late);
        verdict.out_of_order += u64::from(event.late != (time < host.highest));
        host.highest = host.highest.max(time);
        if host.identity_of.len() > OBJECTS_REMEMBERED {
            (host.identity_of, host.object_of) = Default::default();
        }
        for (object, truth) in [&event.source, &event.destination]
            .into_iter()
            .flatten()
            .zip(truth.into_iter().flatten())
        {
            let id = Uuid::from_slice(object.persistent_identifier).unwrap_or_default();
            let earlier = host.identity_of.insert(truth, id);
            verdict.objects += u64::from(earlier.is_none());
            verdict.split += u64::from(earlier.is_some_and(|earlier| earlier != id));
            verdict.merged +=
                u64::from(host.object_of.insert(id, truth).is_some_and(|other| other != truth));
        }
        true
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }
}

impl Verdict {
    /// Events that have not come out, or not yet.
    pub fn missing(&self) -> u64 {
        self.sent - self.received
    }

    pub fn faults(&self) -> u64 {
        self.duplicated + self.out_of_order + self.merged + self.split
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { duplicated, out_of_order, merged, split, .. } = self;
        write!(
            f,
            "{duplicated} duplicated, {out_of_order} out of order, {merged} merged, {split} split"
        )
    }
}
