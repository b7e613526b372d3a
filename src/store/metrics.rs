//! What the writers have done. Each notable thing is logged and counted here.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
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
    /// How many partitions each writer owns, while it is in the group.
    shares: Arc<Mutex<Vec<Option<usize>>>>,
}

impl Metrics {
    pub fn new(writers: usize) -> Self {
        Self { shares: Arc::new(Mutex::new(vec![None; writers])), ..Self::default() }
    }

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

    pub(super) fn assigned(&self, writer: usize, partitions: &[i32]) {
        self.shares.lock()[writer] = Some(partitions.len());
        tracing::info!(writer, "storing partitions {partitions:?}");
    }

    pub(super) fn interrupted(&self, writer: usize) {
        self.interruptions.inc();
        self.shares.lock()[writer] = None;
    }
}

impl Health for Metrics {
    fn unready(&self) -> Option<String> {
        let waiting = self.shares.lock().contains(&None);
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
            ("interruptions", "Times that a writer had to start over", &self.interruptions),
        ] {
            registry.register(name, help, counter.clone());
        }
        let owned = ConstGauge::new(self.shares.lock().iter().flatten().sum::<usize>() as i64);
        registry.register("partitions", "Partitions that this process owns", owned);
    }
}
