//! One stretch of work on a partition, from a restore to the next failure, restart or revocation.
//! Its actors share it, and whatever they do once it is over is dropped.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use uuid::Uuid;

use super::failure::Failure;
use super::node::Node;
use crate::inspect::{ActorPath, PartitionBoard};
use crate::position::{LogTime, Offset};

/// The failure of a partition's child.
pub(crate) struct Casualty {
    pub path: ActorPath,
    pub failure: Failure,
    /// The event that it was working on.
    pub suspect: Option<Offset>,
}

type Report = dyn Fn(Arc<Term>, Casualty) + Send + Sync;

pub(crate) struct Term {
    pub node: Arc<Node>,
    pub board: Arc<PartitionBoard>,
    pub commits: AtomicU64,
    /// When each agent next needs to be told the log time. Idle agents cost nothing until then.
    pub alarms: Mutex<BTreeSet<(LogTime, Uuid)>>,
    over: AtomicBool,
    report: Box<Report>,
}

impl Term {
    pub fn begin(node: Arc<Node>, board: Arc<PartitionBoard>, report: Box<Report>) -> Arc<Self> {
        let (commits, alarms, over) = Default::default();
        Arc::new(Self { node, board, commits, alarms, over, report })
    }

    pub fn partition(&self) -> i32 {
        self.board.number
    }

    pub fn end(&self) {
        self.over.store(true, Relaxed);
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Relaxed)
    }

    pub fn report(self: &Arc<Self>, path: ActorPath, failure: Failure, suspect: Option<Offset>) {
        (self.report)(self.clone(), Casualty { path, failure, suspect });
    }
}
