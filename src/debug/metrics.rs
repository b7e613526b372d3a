//! The processor's `/metrics`. No label names an agent: there may be very many.

use std::time::{SystemTime, UNIX_EPOCH};

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use provstream_actors::Inspector;
use provstream_actors::inspect::{ActorReport, PartitionFigures, State, Totals};

use super::partitions;
use crate::web::health::Health;

type Label = [(&'static str, String); 1];
type Figure = fn(&PartitionFigures) -> Option<i64>;

const OF_A_PARTITION: &[(&str, &str, Figure)] = &[
    ("lag", "Offsets from the committed one to the end", |it| it.lag),
    ("watermark", "The lowest offset read but not yet acknowledged", |it| it.watermark),
    ("committed_offset", "The watermark as last committed", |it| it.committed_offset),
    ("end_offset", "The end of RawEvents", |it| it.end_offset),
    ("log_timestamp_seconds", "When the last record read was written", |it| unix(it.log_time?)),
    ("held_since_timestamp_seconds", "When the event at the watermark was written", |it| {
        unix(it.watermark_held_by?.since)
    }),
    ("restore_remaining", "Offsets of the changelog still to be restored", |it| {
        Some(it.restore.map_or(0, |restore| restore.end - restore.position))
    }),
    ("agents", "Agent actors", |it| it.agents.try_into().ok()),
    ("identities", "Live identities", |it| it.identities.try_into().ok()),
    ("buffered_events", "Events in reorder buffers", |it| it.buffered.try_into().ok()),
];

impl Health for Inspector {
    fn unready(&self) -> Option<String> {
        self.unready()
    }

    fn measure(&self, registry: &mut Registry) {
        let (totals, actors) = (self.totals(), self.actors());
        count(registry, &totals);
        let stuck = actors.iter().filter(|actor| actor.stuck_seconds.is_some()).count()
            + partitions(&actors).map(|(_, it)| it.stuck_agents.len()).sum::<usize>();
        for (name, help, value) in [
            ("ready", "1 if /readyz says so", usize::from(self.unready().is_none())),
            ("stuck_actors", "Actors that have been at one message for too long", stuck),
            ("buffered_bytes", "Held against max_buffered_bytes", totals.buffered_bytes),
            ("state_bytes", "Held against max_state_bytes", totals.state_bytes),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        measure_partitions(registry.sub_registry_with_prefix("partition"), &actors);
    }
}

fn count(registry: &mut Registry, totals: &Totals) {
    let done = &totals.committed;
    for (name, help, value) in [
        ("events_read", "Records of RawEvents read, those read again included", totals.read),
        ("events_emitted", "Events committed to ProcessedEvents", done.emitted),
        ("events_rejected", "Records committed to RejectedEvents", done.rejected),
        ("events_late", "Events emitted after a successor", done.late),
        ("events_stale", "Late events from beyond late_grace", done.stale),
        ("events_released_early", "Events released by max_buffered_bytes", done.released_early),
        ("events_lost", "Offsets that retention removed before they were read", totals.lost),
        ("rebases", "Times that a host's clock was taken to be set back", done.rebases),
        ("changelog_records", "Records committed to the changelog", done.changelog_records),
        ("commits", "Transactions committed", totals.commits),
        ("rebalances", "Changes of this node's assignment", totals.rebalances),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    let evictions = [("limit", done.evicted), ("memory", done.evicted_for_memory)];
    registry.register("identities_evicted", "Identities evicted", by_cause(&evictions));
    let restarts = [
        ("operator", totals.operator_restarts),
        ("crash", totals.crashes),
        ("interrupted", totals.interruptions),
    ];
    registry.register("actor_restarts", "Restarts of actors", by_cause(&restarts));
}

fn by_cause(counts: &[(&str, u64)]) -> Family<Label, Counter> {
    let family = Family::<Label, Counter>::default();
    for &(cause, count) in counts {
        family.get_or_create(&[("cause", cause.to_owned())]).inc_by(count);
    }
    family
}

fn measure_partitions(registry: &mut Registry, actors: &[ActorReport]) {
    for &(name, help, figure) in OF_A_PARTITION {
        let known = partitions(actors).filter_map(|(number, it)| Some((number, figure(it)?)));
        registry.register(name, help, by_partition(known));
    }
    let running =
        actors.iter().filter(|actor| actor.path.kind() == "partition").filter_map(|actor| {
            Some((actor.path.partition()?, (actor.state == State::Running).into()))
        });
    registry.register("running", "0 while it restores or restarts", by_partition(running));
}

fn by_partition(values: impl Iterator<Item = (i32, i64)>) -> Family<Label, Gauge> {
    let family = Family::<Label, Gauge>::default();
    for (number, value) in values {
        family.get_or_create(&[("partition", number.to_string())]).set(value);
    }
    family
}

fn unix(time: SystemTime) -> Option<i64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()
}
