//! What all the actors of a node share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use actix::ArbiterHandle;

use crate::inspect::Board;
use crate::log::Log;
use crate::settings::Settings;

/// All partitions together gather about this much before they hand it to their agents.
const ROUND_BUDGET_BYTES: usize = 16 << 20;

pub(crate) struct Node {
    pub log: Arc<dyn Log>,
    pub settings: Settings,
    pub board: Arc<Board>,
    pub workers: Vec<ArbiterHandle>,
    /// The most that one partition gathers before it hands it to its agents.
    pub round_bytes: usize,
    stopped: AtomicBool,
}

impl Node {
    pub fn new(log: Arc<dyn Log>, settings: Settings, workers: Vec<ArbiterHandle>) -> Self {
        let round_bytes =
            (ROUND_BUDGET_BYTES / log.partitions() as usize).clamp(128 << 10, 4 << 20);
        Self {
            log,
            settings,
            board: Arc::new(Board::new()),
            workers,
            round_bytes,
            stopped: false.into(),
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// A partition's actors all run on one thread, so an event stays in one core's cache and
    /// handing it on wakes nobody.
    pub fn worker(&self, partition: i32) -> &ArbiterHandle {
        &self.workers[partition as usize % self.workers.len()]
    }
}
