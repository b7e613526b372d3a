//! How long to wait before a restart, and when to give up and escalate.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const CRASH_WINDOW: Duration = Duration::from_secs(60);
const CRASHES_TO_ESCALATE: usize = 10;
/// After this long without a failure, the delay starts small again.
const CALM: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Backoff {
    crashes: VecDeque<Instant>,
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    /// For a failure that is no crash, such as an outage. It never escalates.
    pub fn delay(&mut self, now: Instant) -> Duration {
        let recent = self.last.filter(|&(at, _)| now - at < CALM);
        let delay = recent.map_or(FIRST_DELAY, |(_, delay)| LONGEST_DELAY.min(2 * delay));
        self.last = Some((now, delay));
        delay
    }

    /// `None` if there have been too many.
    pub fn delay_after_crash(&mut self, now: Instant) -> Option<Duration> {
        self.crashes.retain(|&at| now - at < CRASH_WINDOW);
        self.crashes.push_back(now);
        (self.crashes.len() < CRASHES_TO_ESCALATE).then(|| self.delay(now))
    }
}

pub(crate) fn too_many_crashes(who: &str, last: &impl Display) -> String {
    let seconds = CRASH_WINDOW.as_secs();
    format!("{who} crashed {CRASHES_TO_ESCALATE} times in {seconds} s; the last time: {last}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_then_escalates_but_not_for_outages_or_rare_crashes() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let delays: Vec<_> = (0..10).map(|_| backoff.delay_after_crash(now)).collect();
        assert_eq!(delays[..2], [Some(FIRST_DELAY), Some(2 * FIRST_DELAY)]);
        assert_eq!(delays[8..], [Some(LONGEST_DELAY), None]);
        assert!((0..100).all(|_| backoff.delay(now) == LONGEST_DELAY));
        let rare = |minute| backoff.delay_after_crash(now + minute * CRASH_WINDOW);
        assert!((1..100).map(rare).all(|delay| delay == Some(FIRST_DELAY)));
    }
}
