//! What the writer has done. Each notable thing is logged and counted here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::rows::Tally;
use crate::web::health::Health;

/// Clones share their counts.
#[derive(Clone, Default)]
pub struct Metrics {
    stored: Counter,
    duplicates: Counter,
    rejected: Counter,
    changed_values: Counter,
    lost: Counter,
    batches: Counter,
    interruptions: Counter,
    partitions: Gauge,
    ready: Arc<AtomicBool>,
}

impl Metrics {
    pub(super) fn committed(&self, tally: &Tally) {
        self.batches.inc();
        self.stored.inc_by(tally.stored);
        self.duplicates.inc_by(tally.duplicates);
        self.rejected.inc_by(tally.rejected);
        self.changed_values.inc_by(tally.changed_values);
        if tally.rejected > 0 {
            tracing::warn!("some records were no usable events; the table `rejects` has them");
        }
    }

    pub(super) fn lost(&self, partition: i32, offsets: i64) {
        if offsets > 0 {
            self.lost.inc_by(offsets.cast_unsigned());
            tracing::error!(
                partition,
                "Kafka removed up to {offsets} events before they were stored; going on from the \
                 earliest left. Raise the topic's retention.ms, or run more writers"
            );
        }
    }

    pub(super) fn assigned(&self, partitions: &[i32]) {
        self.partitions.set(partitions.len() as i64);
        self.ready.store(true, Ordering::Relaxed);
        tracing::info!("storing partitions {partitions:?}");
    }

    pub(super) fn interrupted(&self) {
        self.interruptions.inc();
        self.partitions.set(0);
        self.ready.store(false, Ordering::Relaxed);
    }
}

impl Health for Metrics {
    fn unready(&self) -> Option<String> {
        let waiting = !self.ready.load(Ordering::Relaxed);
        waiting.then(|| "waiting for PostgreSQL or Kafka; the log says why".to_owned())
    }

    fn measure(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("store");
        for (name, help, counter) in [
            ("events", "Events stored", &self.stored),
            ("duplicates", "Events left out because they were stored before", &self.duplicates),
            ("rejected", "Records put in the table rejects", &self.rejected),
            ("changed_values", "Values not stored exactly as they came", &self.changed_values),
            ("lost_events", "Offsets that Kafka removed before they were read", &self.lost),
            ("batches", "Transactions committed", &self.batches),
            ("interruptions", "Times that the writer had to start over", &self.interruptions),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register(
            "partitions",
            "Partitions that this writer owns",
            self.partitions.clone(),
        );
    }
}
