//! Where actors post their figures. Every lock here is held only to copy a few of them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use uuid::Uuid;

use super::vitals::seconds;
use super::{
    ActorPath, ActorReport, AgentFigures, ChangelogFigures, CommitFigures, ConsumerFigures,
    Figures, PartitionFigures, RestartCause, RestartReport, State, Totals, Vitals,
};

const RESTARTS_KEPT: usize = 100;

/// One actor's place on the board.
pub(crate) struct Posted<F> {
    pub vitals: Arc<Vitals>,
    pub figures: Mutex<F>,
}

pub(crate) struct Board {
    pub consumer: Posted<ConsumerFigures>,
    pub partitions: RwLock<BTreeMap<i32, Arc<PartitionBoard>>>,
    pub totals: Mutex<Totals>,
    pub buffered_bytes: AtomicUsize,
    pub state_bytes: AtomicUsize,
    pub restarts: Mutex<VecDeque<RestartReport>>,
}

pub(crate) struct PartitionBoard {
    pub number: i32,
    pub partition: Posted<PartitionFigures>,
    pub changelog: Posted<ChangelogFigures>,
    pub commit: Posted<CommitFigures>,
    pub agents: RwLock<BTreeMap<Uuid, Arc<Posted<AgentFigures>>>>,
}

impl<F: Clone + Default> Posted<F> {
    pub fn new(path: ActorPath) -> Self {
        Self { vitals: Arc::new(Vitals::new(path)), figures: Mutex::default() }
    }

    pub fn figures(&self) -> F {
        self.figures.lock().clone()
    }
}

impl Board {
    pub fn new() -> Self {
        let (partitions, totals, buffered_bytes, state_bytes, restarts) = Default::default();
        let consumer = Posted::new(ActorPath::Consumer);
        Self { consumer, partitions, totals, buffered_bytes, state_bytes, restarts }
    }

    pub fn partition(&self, number: i32) -> Option<Arc<PartitionBoard>> {
        self.partitions.read().get(&number).cloned()
    }

    pub fn all_partitions(&self) -> Vec<Arc<PartitionBoard>> {
        self.partitions.read().values().cloned().collect()
    }

    /// Logs and counts a restart, and shows it.
    pub fn note_restart(&self, vitals: &Vitals, cause: RestartCause, reason: Option<&str>) {
        let (actor, at) = (vitals.path, SystemTime::now());
        vitals.note_restart();
        vitals.enter(State::Restarting);
        reason.inspect(|reason| vitals.note_failure(reason));
        let mut totals = self.totals.lock();
        *match cause {
            RestartCause::Operator => &mut totals.operator_restarts,
            RestartCause::Crash => &mut totals.crashes,
            RestartCause::Interrupted => &mut totals.interruptions,
        } += 1;
        drop(totals);
        match cause {
            RestartCause::Operator => tracing::info!(%actor, "restarting, as an operator asked"),
            RestartCause::Crash => tracing::error!(%actor, reason, "crashed; restarting"),
            RestartCause::Interrupted => tracing::warn!(%actor, reason, "interrupted; recovering"),
        }
        let mut restarts = self.restarts.lock();
        restarts.truncate(RESTARTS_KEPT - 1);
        restarts.push_front(RestartReport {
            path: actor,
            cause,
            reason: reason.map(str::to_owned),
            at,
        });
    }

    pub fn totals(&self) -> Totals {
        let rebalances = self.consumer.figures.lock().rebalances;
        let [buffered_bytes, state_bytes] =
            [&self.buffered_bytes, &self.state_bytes].map(|it| it.load(Relaxed));
        Totals { rebalances, buffered_bytes, state_bytes, ..self.totals.lock().clone() }
    }

    pub fn state(&self, path: ActorPath) -> Option<State> {
        match path.partition() {
            Some(number) => Some(self.partition(number)?.vitals(path)?.state()),
            None => Some(self.consumer.vitals.state()),
        }
    }

    pub fn report(&self, path: ActorPath) -> Option<ActorReport> {
        if path == ActorPath::Consumer {
            return Some(self.consumer.vitals.report(Figures::Consumer(self.consumer.figures())));
        }
        let board = self.partition(path.partition()?)?;
        Some(match path {
            ActorPath::Changelog(_) => {
                board.changelog.vitals.report(Figures::Changelog(board.changelog.figures()))
            }
            ActorPath::Commit(_) => {
                board.commit.vitals.report(Figures::Commit(board.commit.figures()))
            }
            ActorPath::Agent(_, id) => board.report_agent(&*board.agent(id)?),
            _ => board.report_partition(),
        })
    }
}

impl PartitionBoard {
    pub fn new(number: i32) -> Self {
        Self {
            number,
            partition: Posted::new(ActorPath::Partition(number)),
            changelog: Posted::new(ActorPath::Changelog(number)),
            commit: Posted::new(ActorPath::Commit(number)),
            agents: RwLock::default(),
        }
    }

    pub fn agent(&self, id: Uuid) -> Option<Arc<Posted<AgentFigures>>> {
        self.agents.read().get(&id).cloned()
    }

    pub fn vitals(&self, path: ActorPath) -> Option<Arc<Vitals>> {
        Some(match path {
            ActorPath::Changelog(_) => self.changelog.vitals.clone(),
            ActorPath::Commit(_) => self.commit.vitals.clone(),
            ActorPath::Agent(_, id) => self.agent(id)?.vitals.clone(),
            _ => self.partition.vitals.clone(),
        })
    }

    /// Puts the partition and all under it in one state.
    pub fn enter(&self, state: State) {
        // The partition comes last, so that whoever sees it run sees the others run too.
        self.agents.read().values().for_each(|agent| agent.vitals.enter(state));
        for vitals in [&self.changelog.vitals, &self.commit.vitals, &self.partition.vitals] {
            vitals.enter(state);
        }
    }

    pub fn agents_after(
        &self,
        after: Option<Uuid>,
        limit: usize,
        wanted: impl Fn(&Uuid) -> bool,
    ) -> Vec<ActorReport> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let agents = self.agents.read();
        let page = agents.range(range).filter(|(id, _)| wanted(id)).take(limit);
        page.map(|(_, agent)| self.report_agent(agent)).collect()
    }

    fn report_agent(&self, agent: &Posted<AgentFigures>) -> ActorReport {
        let (mut figures, now) = (agent.figures(), self.partition.figures.lock().log_time);
        let age = |(now, oldest): (SystemTime, _)| now.duration_since(oldest).unwrap_or_default();
        figures.buffer_age_seconds = now.zip(figures.oldest_buffered).map(age).map(seconds);
        agent.vitals.report(Figures::Agent(figures))
    }

    fn report_partition(&self) -> ActorReport {
        let CommitFigures { watermark, committed_offset, watermark_held_by, .. } =
            self.commit.figures();
        let mut figures = PartitionFigures {
            watermark,
            committed_offset,
            watermark_held_by,
            ..self.partition.figures()
        };
        figures.end_offset = figures.end_offset.max(figures.position);
        figures.lag =
            figures.end_offset.zip(committed_offset).map(|(end, done)| (end - done).max(0));
        for agent in self.agents.read().values() {
            let AgentFigures { identities, buffered, .. } = *agent.figures.lock();
            figures.agents += 1;
            figures.identities += identities;
            figures.buffered += buffered;
            figures.stuck_agents.extend(agent.vitals.stuck_for().map(|_| agent.vitals.path));
        }
        self.partition.vitals.report(Figures::Partition(figures))
    }
}
