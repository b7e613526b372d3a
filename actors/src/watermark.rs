//! The lowest offset that has been read but not acknowledged: where a partition may resume.

use hashbrown::HashMap;
use smallvec::SmallVec;
use uuid::Uuid;

use crate::position::{Offset, Position};

/// What has happened in a partition. A batch is always routed before it is acknowledged.
#[derive(Debug)]
pub(crate) enum Progress {
    /// Everything below `read_to` has been rejected or handed to an agent. `batches` has the first
    /// event of each batch that went out now.
    Routed { read_to: Position, batches: Vec<(Uuid, Position)> },
    /// Of the agent's events below `read_to`, the transaction has all but those from `held` on.
    Acknowledged { agent: Uuid, read_to: Offset, held: Option<Position> },
}

pub(crate) struct Watermark {
    read_to: Position,
    agents: HashMap<Uuid, Pending>,
}

#[derive(Default)]
struct Pending {
    batches: SmallVec<[Position; 2]>,
    held: Option<Position>,
}

impl Pending {
    fn lowest(&self) -> Option<Position> {
        self.batches.iter().copied().chain(self.held).min()
    }
}

impl Watermark {
    pub fn new(read_to: Position) -> Self {
        Self { read_to, agents: HashMap::new() }
    }

    pub fn apply(&mut self, progress: Progress) {
        match progress {
            Progress::Routed { read_to, batches } => {
                self.read_to = read_to;
                for (agent, first) in batches {
                    self.agents.entry(agent).or_default().batches.push(first);
                }
            }
            Progress::Acknowledged { agent, read_to, held } => {
                let pending = self.agents.entry(agent).or_default();
                pending.batches.retain(|first| first.offset >= read_to);
                pending.held = held;
                if pending.lowest().is_none() {
                    self.agents.remove(&agent);
                }
            }
        }
    }

    /// With the agent that holds it there, if one does.
    pub fn lowest(&self) -> (Position, Option<Uuid>) {
        let held = self.agents.iter().filter_map(|(&agent, it)| Some((it.lowest()?, Some(agent))));
        held.fold((self.read_to, None), Ord::min)
    }

    pub fn lowest_of(&self, agent: Uuid) -> Option<Position> {
        self.agents.get(&agent)?.lowest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_behind_batches_in_flight_and_events_in_buffers() {
        let at = |offset| Position { offset, log_time: offset * 10 };
        let (a, b) = (Uuid::from_u128(1), Uuid::from_u128(2));
        let mut watermark = Watermark::new(at(0));
        let mut after = |progress| {
            watermark.apply(progress);
            watermark.lowest()
        };
        let routed = |read_to, batches| Progress::Routed { read_to: at(read_to), batches };
        let acked = |agent, read_to, held| Progress::Acknowledged { agent, read_to, held };
        assert_eq!(after(routed(10, vec![(a, at(1)), (b, at(4))])), (at(1), Some(a)));
        assert_eq!(after(routed(20, vec![(a, at(12))])), (at(1), Some(a)));
        assert_eq!(after(acked(a, 10, None)), (at(4), Some(b)));
        assert_eq!(after(acked(b, 10, Some(at(7)))), (at(7), Some(b)));
        assert_eq!(after(acked(b, 20, None)), (at(12), Some(a)));
        assert_eq!(after(acked(a, 20, None)), (at(20), None));
    }
}
