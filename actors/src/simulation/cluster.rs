//! Nodes on one embedded log, and what a `read_committed` reader sees of their work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use actix::{Arbiter, System};
use parking_lot::Mutex;
use prost::Message;
use provstream_proto::ProvenanceEvent;
use rand::prelude::*;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use uuid::Uuid;

use super::faulty::{Faulty, Weather};
use super::model::Expected;
use super::trips;
use super::workload::{Input, PARTITIONS};
use crate::log::embedded::{EmbeddedLog, Entry, Topic};
use crate::state::{RecordKey, StateKey};
use crate::{Inspector, Processor, Settings, Stopped};

/// Runs a test on a clock that jumps to the next timer whenever all is quiet.
pub(super) fn simulate<T>(test: impl Future<Output = T>) -> T {
    trips::reset();
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    System::with_tokio_rt(runtime).block_on(test)
}

pub(super) async fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("waited ten minutes until {what}");
}

pub(super) struct Cluster {
    pub log: EmbeddedLog,
    pub weather: Arc<Mutex<Weather>>,
    pub settings: Settings,
}

/// It stops when dropped, as on SIGTERM.
pub(super) struct Node {
    pub log: Arc<Faulty>,
    pub inspector: Inspector,
    pub ended: JoinHandle<Result<(), Stopped>>,
    _running: oneshot::Sender<()>,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        let weather = Weather { rng: StdRng::seed_from_u64(0), failures: 0.0, tells_ends: true };
        Self { log: EmbeddedLog::new(PARTITIONS), weather: Arc::new(Mutex::new(weather)), settings }
    }

    pub fn start_node(&self) -> Node {
        let log = Arc::new(Faulty::new(self.log.join(), self.weather.clone()));
        let processor =
            Processor::start_on(log.clone(), self.settings.clone(), vec![Arbiter::current()]);
        let ((_running, stop), inspector, leaving) =
            (oneshot::channel(), processor.inspector(), log.clone());
        let ended = actix::spawn(async move {
            let outcome = processor.run_until(async { _ = stop.await }).await;
            leaving.member.expel();
            outcome
        });
        Node { log, inspector, ended, _running }
    }

    pub fn send<'a>(&self, input: impl IntoIterator<Item = &'a Input>) {
        for Input { partition, entry, .. } in input {
            self.log.append(Topic::Raw, *partition, entry.clone());
        }
    }

    pub fn has_no_lag(&self) -> bool {
        (0..PARTITIONS)
            .all(|it| self.log.group_offset(it) == Some(self.log.extent(Topic::Raw, it).end))
    }

    pub async fn drain(&self) {
        wait_until("the lag is zero", || self.has_no_lag()).await;
    }

    pub fn committed(&self, topic: Topic) -> Vec<Entry> {
        let mut entries = Vec::new();
        for partition in 0..PARTITIONS {
            self.log.read(topic, partition, 0, |_, entry| {
                entries.push(entry.clone());
                true
            });
        }
        entries
    }

    pub fn output(&self) -> BTreeMap<Uuid, Vec<ProvenanceEvent>> {
        let mut output = BTreeMap::<_, Vec<_>>::new();
        for Entry { key, value, .. } in self.committed(Topic::Processed) {
            let agent = Uuid::try_parse_ascii(&key.unwrap()).unwrap();
            output
                .entry(agent)
                .or_default()
                .push(ProvenanceEvent::decode(&*value.unwrap()).unwrap());
        }
        output
    }

    /// Partitions and offsets with their reasons, sorted.
    pub fn rejected(&self) -> Vec<((i32, i64), String)> {
        let reject = |entry: Entry| {
            let headers = BTreeMap::from_iter(entry.headers);
            (
                (headers["partition"].parse().unwrap(), headers["offset"].parse().unwrap()),
                headers["reason"].clone(),
            )
        };
        let mut rejected: Vec<_> =
            self.committed(Topic::Rejected).into_iter().map(reject).collect();
        rejected.sort();
        rejected
    }

    /// The changelog's keys that have a value.
    pub fn state(&self) -> Vec<RecordKey> {
        let latest: BTreeMap<_, _> =
            self.committed(Topic::Changelog).into_iter().map(|it| (it.key, it.value)).collect();
        let live = latest.into_iter().filter(|(_, value)| value.is_some());
        live.map(|(key, _)| RecordKey::parse(key.as_deref()).unwrap()).collect()
    }

    pub fn identities(&self) -> BTreeSet<(Uuid, Uuid)> {
        let identity = |key| match key {
            RecordKey::Agent(agent, StateKey::Identity(id)) => Some((agent, id)),
            _ => None,
        };
        self.state().into_iter().filter_map(identity).collect()
    }

    pub fn assert_output_is(&self, expected: &Expected) {
        assert_same_output(self.output(), expected);
        let rejected: Vec<_> = self.rejected().into_iter().map(|(place, _)| place).collect();
        assert_eq!(rejected, Vec::from_iter(expected.rejected.iter().copied()));
    }
}

pub(super) fn assert_same_output(
    mut output: BTreeMap<Uuid, Vec<ProvenanceEvent>>,
    expected: &Expected,
) {
    let objects = |event: &ProvenanceEvent| {
        [event.source.clone(), event.destination.clone()].into_iter().flatten()
    };
    let real: BTreeSet<_> = expected
        .output
        .values()
        .flatten()
        .flat_map(objects)
        .map(|it| it.persistent_identifier)
        .collect();
    for event in output.values_mut().flatten() {
        for object in [&mut event.source, &mut event.destination].into_iter().flatten() {
            if !real.contains(&object.persistent_identifier) {
                object.persistent_identifier.fill(0);
            }
        }
    }
    assert!(output.keys().eq(expected.output.keys()), "the agents differ");
    for (found, wanted) in output.values().zip(expected.output.values()) {
        for (place, (found, wanted)) in found.iter().zip(wanted).enumerate() {
            assert_eq!(found, wanted, "at place {place} of its agent's output");
        }
        assert_eq!(found.len(), wanted.len(), "events of an agent");
    }
}
