//! A simulated fleet: some hosts busy and some idle, each delivering its events out of order.

mod host;
mod judge;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use uuid::Uuid;

use self::host::Host;
pub use self::host::Observed;
pub use self::judge::{Judge, Verdict};

/// The most places by which an event moves in its host's order.
const MAX_DISORDER: u64 = 200;
/// A busy host sends all its events in this part of the run; an idle one takes all of it.
const BUSY_SPAN: u64 = RUN / 8;
const RUN: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mix {
    /// Mostly reads and writes; one event in six starts or ends a process
    #[default]
    Usual,
    /// Two events in three start or end a process
    Churn,
    /// As usual, with about 4 kB of further properties
    Large,
    /// Every event makes one more file, and none ends
    Growth,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub agents: u32,
    pub events_per_agent: u64,
    pub seed: u64,
    pub mix: Mix,
    /// Events a second in all, if they will be paced. No event is then delayed by more than a few
    /// seconds, so none is late under the default settings.
    pub rate: Option<f64>,
    /// Nanoseconds since the Unix epoch.
    pub start: u64,
}

/// The same plan gives the same events.
pub struct Fleet {
    senders: Vec<Sender>,
    /// When in the run each host sends next.
    turns: BinaryHeap<Reverse<(u64, usize)>>,
    events_per_agent: u64,
    disorder: u64,
    rng: Xoshiro256PlusPlus,
}

struct Sender {
    host: Host,
    pause: u64,
    made: u64,
    /// By the place at which each will be sent, then by its true place.
    delayed: BTreeMap<(u64, u64), Box<Observed>>,
}

impl Fleet {
    pub fn new(plan: Plan) -> Self {
        let Plan { agents, events_per_agent, .. } = plan;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(plan.seed);
        let (mut senders, mut turns) = (Vec::new(), BinaryHeap::new());
        for place in 0..agents as usize {
            let span = if place % 4 == 3 { BUSY_SPAN } else { RUN };
            let pause = span / events_per_agent.max(1);
            let host = Host::new(Xoshiro256PlusPlus::from_rng(&mut rng), plan.mix, plan.start);
            senders.push(Sender { host, pause, made: 0, delayed: BTreeMap::new() });
            turns.push(Reverse((rng.random_range(0..=RUN - span + pause), place)));
        }
        let in_a_second = plan.rate.map_or(u64::MAX, |rate| rate as u64 / u64::from(agents.max(1)));
        let disorder = MAX_DISORDER.min(events_per_agent / 10).min(in_a_second);
        Self { senders, turns, events_per_agent, disorder, rng }
    }
}

impl Iterator for Fleet {
    type Item = (Uuid, Box<Observed>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Reverse((turn, place)) = self.turns.pop()?;
            let sender = &mut self.senders[place];
            while sender.made < self.events_per_agent
                && sender.delayed.first_key_value().is_none_or(|(&(due, _), _)| due >= sender.made)
            {
                let due = sender.made + self.rng.random_range(0..=self.disorder);
                sender.delayed.insert((due, sender.made), Box::new(sender.host.next()));
                sender.made += 1;
            }
            if let Some((_, observed)) = sender.delayed.pop_first() {
                self.turns.push(Reverse((turn + sender.pause, place)));
                return Some((sender.host.id, observed));
            }
        }
    }
}
