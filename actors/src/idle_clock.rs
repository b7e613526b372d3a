//! Carries log time forward while no record does, so that a quiet partition's buffers drain.

use std::time::Duration;

use tokio::time::Instant;

use crate::position::{LogTime, millis};

/// Probes further apart than this show an outage or a pause, in which hosts may have been unable
/// to send.
const LONGEST_FRESH_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct IdleClock {
    carried: Duration,
    last_seen_at_end: Option<Instant>,
}

impl IdleClock {
    /// How far log time has moved since the last record.
    pub fn carried(&self) -> LogTime {
        millis(self.carried)
    }

    pub fn on_record(&mut self) {
        *self = Self::default();
    }

    /// The broker has just told where the partition ends.
    pub fn on_probe(&mut self, read_to_end: bool, now: Instant) {
        let gap = self.last_seen_at_end.map(|last| now - last);
        self.last_seen_at_end = read_to_end.then_some(now);
        self.carried +=
            gap.filter(|&gap| read_to_end && gap <= LONGEST_FRESH_GAP).unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_only_between_close_probes_at_the_end() {
        let (mut clock, start) = (IdleClock::default(), Instant::now());
        let probes = [(0, true), (1, true), (2, false), (3, true), (60, true), (61, true)];
        let carried = probes.map(|(second, at_end)| {
            clock.on_probe(at_end, start + Duration::from_secs(second));
            clock.carried()
        });
        assert_eq!(carried, [0, 1000, 1000, 1000, 1000, 2000]);
        clock.on_record();
        assert_eq!(clock.carried(), 0);
    }
}
