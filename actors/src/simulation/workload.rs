//! Random input over a handful of names, so that every rule of order and identity is met often.

use std::time::Duration;

use prost::Message;
use provstream_proto::IdentifierBehavior::{Optional, OptionalNonauthoritative, Required};
use provstream_proto::{IdentityOp, IdentityScope, ProvenanceEvent, ProvenanceObject};
use rand::prelude::*;
use uuid::Uuid;

use super::trips::{FLAKY, POISON, UNREADABLE};
use crate::log::embedded::Entry;
use crate::position::LogTime;
use crate::settings::Settings;

pub(super) const PARTITIONS: i32 = 2;
pub(super) const START: LogTime = 1_800_000_000_000;

/// A record of RawEvents. Each event's `timestamp` is its place in the input.
#[derive(Clone)]
pub(super) struct Input {
    pub partition: i32,
    pub entry: Entry,
    /// `None` if the partition must reject it.
    pub event: Option<ProvenanceEvent>,
}

impl Input {
    pub fn of(event: ProvenanceEvent, timestamp: LogTime) -> Self {
        let agent = Uuid::from_slice(&event.agent_id).unwrap();
        let entry =
            Entry::new(timestamp, Some(agent.to_string().as_bytes()), Some(&event.encode_to_vec()));
        Self { partition: partition_of(agent), entry, event: Some(event) }
    }
}

pub(super) fn agent(number: u128) -> Uuid {
    Uuid::from_u128(number)
}

pub(super) fn partition_of(agent: Uuid) -> i32 {
    (agent.as_u128() % PARTITIONS as u128) as i32
}

/// The `place`th event of the input, at that time on its host, by a process with this PID.
pub(super) fn simple(agent: Uuid, place: u64, pid: u64) -> ProvenanceEvent {
    let process = ProvenanceObject::new("Process", IdentityOp::Unify, IdentityScope::UntilPowerOff);
    ProvenanceEvent {
        event_id: Uuid::from_u128(place.into()).as_bytes().to_vec(),
        agent_id: agent.as_bytes().to_vec(),
        agent_monotonic_time: place,
        timestamp: place,
        source: Some(process.identified_by("pid", pid, Required, 0)),
        ..ProvenanceEvent::default()
    }
}

pub(super) fn settings(rng: &mut StdRng) -> Settings {
    let usual = Settings::default();
    Settings {
        buffer_limit: *[1, 4, 20, 5000].choose(rng).unwrap(),
        flush_timeout: Duration::from_millis(rng.random_range(100..3000)),
        late_grace: Duration::from_nanos(*[10, 100, 10_000].choose(rng).unwrap()),
        offset_commit_interval: Duration::from_millis(rng.random_range(20..1500)),
        identity_retention: *[Duration::from_secs(2), usual.identity_retention]
            .choose(rng)
            .unwrap(),
        max_tracked_identities: *[3, 12, 1000].choose(rng).unwrap(),
        ..usual
    }
}

struct Host {
    id: Uuid,
    weight: u32,
    boot: u32,
    time: u64,
    /// For this many events it stays in its boot and sends nothing from the future.
    steady_for: u32,
}

pub(super) fn random_input(rng: &mut StdRng, records: u64, with_crashes: bool) -> Vec<Input> {
    let host = |n| Host {
        id: agent(n),
        weight: *[1, 5, 30].choose(rng).unwrap(),
        boot: 1,
        time: 1000,
        steady_for: 0,
    };
    let mut hosts: Vec<_> = (1..=5).map(host).collect();
    let (mut now, mut input) = (START, Vec::new());
    for place in 0..records {
        now += match rng.random_range(0..1000) {
            0 => 25 * 3_600_000,
            1..10 => rng.random_range(0..5000),
            _ => rng.random_range(-10..50),
        };
        let host = hosts.choose_weighted_mut(rng, |host| host.weight).unwrap();
        let (boot_id, agent_monotonic_time) = host.next_time(rng);
        let repeated = rng.random_ratio(1, 15);
        let id = if repeated { place.saturating_sub(rng.random_range(0..4)) } else { place };
        let source = rng.random_ratio(19, 20).then(|| object(rng));
        let destination = (source.is_none() || rng.random_ratio(2, 3)).then(|| object(rng));
        let crashes = [POISON, UNREADABLE, FLAKY, FLAKY]
            .choose(rng)
            .filter(|_| with_crashes && rng.random_ratio(1, 400));
        let event = ProvenanceEvent {
            boot_id,
            agent_monotonic_time,
            timestamp: place,
            event_type: crashes.unwrap_or(&"Information").to_string(),
            late: rng.random_ratio(1, 30),
            source,
            destination,
            ..simple(host.id, id, 0)
        };
        let mut record = Input::of(event, now);
        match rng.random_range(0..100) {
            _ if crashes == Some(&UNREADABLE) => record.event = None,
            0 => (record.entry.value, record.event) = (Some([0xff].into()), None),
            1 => (record.entry.key, record.event) = (None, None),
            _ => {}
        }
        input.push(record);
    }
    input
}

impl Host {
    fn next_time(&mut self, rng: &mut StdRng) -> (u32, u64) {
        self.time += rng.random_range(0..4);
        self.steady_for = self.steady_for.saturating_sub(1);
        let behind = |rng: &mut StdRng, most| self.time.saturating_sub(rng.random_range(0..most));
        match rng.random_range(0..600) {
            0..3 if self.steady_for == 0 => {
                (self.boot, self.time) = (self.boot + 1, 1000);
                (self.boot, self.time)
            }
            3 if self.steady_for == 0 => {
                self.steady_for = 200;
                (self.boot + 9, 0)
            }
            4..12 => (self.boot - 1, behind(rng, 200)),
            12..120 => (self.boot, behind(rng, 200)),
            _ => (self.boot, behind(rng, 12)),
        }
    }
}

fn object(rng: &mut StdRng) -> ProvenanceObject {
    use IdentityOp::*;
    use IdentityScope::*;
    let (kind, properties): (_, &[_]) = match rng.random_range(0..5) {
        0 => ("Process", &[("pid", Required, 0), ("start", Optional, 0)]),
        1 => ("Guid", &[("guid", Optional, 0), ("pid", Required, 1)]),
        2 => ("File", &[("inode", OptionalNonauthoritative, 0), ("path", Required, 1)]),
        3 => ("Ip", &[("address", Required, 0), ("port", Required, 0)]),
        _ => (
            "Odd",
            &[
                ("a", Optional, 0),
                ("b", OptionalNonauthoritative, 0),
                ("c", Required, 2),
                ("d", OptionalNonauthoritative, 2),
                ("e", Required, 7),
            ],
        ),
    };
    let op = *[Unify, Unify, Unify, Unify, Unify, Create, Create, Destroy].choose(rng).unwrap();
    let scope = *[Persistent, UntilPowerOff, TrackRelatedObject].choose(rng).unwrap();
    let mut object = ProvenanceObject::new(kind, op, scope).with("note", rng.random::<u16>());
    for &(name, behavior, priority) in properties {
        object = match (rng.random_range(0..20), rng.random_range(0..3u32)) {
            (0..5, _) => object,
            (5, number) => object.identified_by(name, number.to_string(), behavior, priority),
            (6..9, number) => object.identified_by(name, i64::from(number), behavior, priority),
            (_, number) => object.identified_by(name, number, behavior, priority),
        };
    }
    if rng.random_ratio(1, 30) {
        object.persistent_identifier = vec![7; 16];
    }
    object
}
