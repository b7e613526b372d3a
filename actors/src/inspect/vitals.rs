//! What every actor shows, whatever its kind. It outlives the actor's restarts.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::{ActorPath, ActorReport, FailureReport, Figures, State};

const STUCK_AFTER: Duration = Duration::from_secs(5);
const IDLE: u64 = u64::MAX;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) struct Vitals {
    pub path: ActorPath,
    pub queued: AtomicUsize,
    /// In milliseconds after `EPOCH`.
    busy_since: AtomicU64,
    life: Mutex<Life>,
}

#[derive(Default)]
struct Life {
    state: State,
    running_since: Option<Instant>,
    restarts: u64,
    last_failure: Option<Box<FailureReport>>,
}

impl Vitals {
    pub fn new(path: ActorPath) -> Self {
        Self { path, queued: 0.into(), busy_since: IDLE.into(), life: Mutex::default() }
    }

    pub fn state(&self) -> State {
        self.life.lock().state
    }

    pub fn enter(&self, state: State) {
        let mut life = self.life.lock();
        (life.state, life.running_since) = (state, (state == State::Running).then(Instant::now));
    }

    pub fn note_restart(&self) {
        self.life.lock().restarts += 1;
    }

    pub fn note_failure(&self, reason: &str) {
        let report = FailureReport { reason: reason.to_owned(), at: SystemTime::now() };
        self.life.lock().last_failure = Some(Box::new(report));
    }

    pub fn set_busy(&self, busy: bool) {
        self.busy_since
            .store(if busy { EPOCH.elapsed().as_millis() as u64 } else { IDLE }, Relaxed);
    }

    pub fn stuck_for(&self) -> Option<Duration> {
        let since = Some(self.busy_since.load(Relaxed)).filter(|&since| since != IDLE)?;
        Some(EPOCH.elapsed().saturating_sub(Duration::from_millis(since)))
            .filter(|&it| it >= STUCK_AFTER)
    }

    pub fn report(&self, figures: Figures) -> ActorReport {
        let life = self.life.lock();
        ActorReport {
            path: self.path,
            state: life.state,
            restarts: life.restarts,
            last_failure: life.last_failure.as_deref().cloned(),
            uptime_seconds: life.running_since.map(|since| seconds(since.elapsed())),
            queue_depth: self.queued.load(Relaxed),
            stuck_seconds: self.stuck_for().map(seconds),
            figures,
        }
    }
}

/// To the millisecond.
pub(super) fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
