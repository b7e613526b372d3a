//! The rules of `docs/ordering.md` once more, as plainly as they can be written and with no care for
//! speed. It shares no code with the processor, whose output must equal this one's.

mod identities;

use std::collections::{BTreeMap, BTreeSet};

use provstream_proto::ProvenanceEvent;
use uuid::Uuid;

use self::identities::Identities;
use super::trips::POISON;
use super::workload::Input;
use crate::position::{LogTime, millis};
use crate::settings::Settings;

const LOG_RETENTION: LogTime = 24 * 3_600_000;

#[derive(Default)]
pub(super) struct Expected {
    /// Each agent's events in order. A placeholder is given as the nil UUID.
    pub output: BTreeMap<Uuid, Vec<ProvenanceEvent>>,
    /// Partitions and offsets.
    pub rejected: BTreeSet<(i32, i64)>,
    /// Agents with their identities at the end.
    pub live: BTreeSet<(Uuid, Uuid)>,
    pub rebases: u64,
}

struct Waiting {
    key: (u32, u64, i64),
    partition: i32,
    log_time: LogTime,
    event: ProvenanceEvent,
}

#[derive(Default)]
struct Host {
    buffer: Vec<Waiting>,
    highest: Option<(u32, u64, i64)>,
    stale_run: Vec<LogTime>,
    clock: LogTime,
    last_seen: LogTime,
    identities: Identities,
}

pub(super) fn expect(input: &[Input], settings: &Settings) -> Expected {
    let (mut expected, mut hosts) = (Expected::default(), BTreeMap::<_, Host>::new());
    let mut partitions = BTreeMap::<_, (i64, LogTime)>::new();
    for Input { partition, entry, event } in input.iter().cloned() {
        let (next, log_time) = partitions.entry(partition).or_default();
        let offset = *next;
        (*next, *log_time) = (offset + 1, entry.timestamp.max(*log_time));
        let Some(event) = event else {
            expected.rejected.insert((partition, offset));
            continue;
        };
        let key = (event.boot_id, event.agent_monotonic_time, offset);
        let host = hosts.entry(Uuid::from_slice(&event.agent_id).unwrap()).or_default();
        host.take(Waiting { key, partition, log_time: *log_time, event }, settings, &mut expected);
    }
    for (agent, mut host) in hosts {
        while !host.buffer.is_empty() {
            host.release(settings, &mut expected);
        }
        expected.live.extend(host.identities.live().map(|id| (agent, id)));
    }
    expected
}

impl Host {
    fn take(&mut self, new: Waiting, settings: &Settings, out: &mut Expected) {
        let (now, timeout) = (new.log_time, millis(settings.flush_timeout));
        while self.buffer.iter().any(|waiting| now - waiting.log_time >= timeout) {
            self.release(settings, out);
        }
        if self.buffer.is_empty() {
            self.pass_time(now, settings);
            if now - self.last_seen > LOG_RETENTION && self.identities.live().count() == 0 {
                *self = Self { clock: now, ..Self::default() };
            }
        }
        self.last_seen = now;

        let Some((boot, time, _)) = self.highest.filter(|&highest| new.key < highest) else {
            self.stale_run.clear();
            self.buffer.push(new);
            if self.buffer.len() > settings.buffer_limit {
                self.release(settings, out);
            }
            return;
        };
        let stale =
            new.key.0 < boot || u128::from(time - new.key.1) > settings.late_grace.as_nanos();
        self.emit(new, Some(stale), settings, out);
        if !stale {
            return self.stale_run.clear();
        }
        self.stale_run.push(now);
        if self.stale_run.len() >= 100 && now - self.stale_run[0] >= timeout {
            (self.highest, self.stale_run) = Default::default();
            self.identities.rebase();
            out.rebases += 1;
        }
    }

    fn release(&mut self, settings: &Settings, out: &mut Expected) {
        self.buffer.sort_by_key(|waiting| waiting.key);
        let first = self.buffer.remove(0);
        self.highest = Some(first.key);
        self.emit(first, None, settings, out);
    }

    fn pass_time(&mut self, to: LogTime, settings: &Settings) {
        self.clock = self.clock.max(to);
        self.identities.expire(self.clock - millis(settings.identity_retention));
    }

    /// `stale` is `None` for an event that is on time.
    fn emit(
        &mut self,
        waiting: Waiting,
        stale: Option<bool>,
        settings: &Settings,
        out: &mut Expected,
    ) {
        let Waiting { mut event, key, partition, log_time } = waiting;
        self.pass_time(log_time, settings);
        if event.event_type == POISON {
            out.rejected.insert((partition, key.2));
            return;
        }
        let step = (settings.identity_retention.as_secs() / 16).clamp(1, 3600) * 1000;
        let seen = (self.clock as u64).next_multiple_of(step) as LogTime;
        let ids = match stale {
            Some(stale) => self.identities.resolve_late(&event, stale),
            None => self.identities.resolve(&event, seen, settings.max_tracked_identities),
        };
        for (object, id) in [&mut event.source, &mut event.destination].into_iter().zip(ids) {
            object
                .iter_mut()
                .for_each(|object| object.persistent_identifier = id.as_bytes().to_vec());
        }
        event.late = stale.is_some();
        out.output.entry(Uuid::from_slice(&event.agent_id).unwrap()).or_default().push(event);
    }
}
