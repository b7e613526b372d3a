//! Orders and resolves events with no log and no actors. Log time stands still, and the end of the
//! input releases everything.

use std::mem;

use hashbrown::HashMap;
use uuid::Uuid;

use crate::agent::{Agent, Rules};
use crate::event::{Events, Rejection, admit};
use crate::identity::Resolver;
use crate::order::Cursor;
use crate::position::Position;
use crate::settings::Settings;

/// An agent's events are handed out this many at a time.
const BATCH: usize = 64;

pub struct Offline {
    rules: Rules,
    max_buffered_bytes: usize,
    body: Vec<u8>,
    agents: Vec<Agent>,
    places: HashMap<Uuid, usize>,
    next: Position,
    buffered_bytes: usize,
    finished: usize,
    out: Events,
}

impl Offline {
    pub fn new(settings: &Settings) -> Self {
        Self {
            rules: Rules::of(settings, None),
            max_buffered_bytes: settings.max_buffered_bytes.as_u64() as usize,
            body: Vec::new(),
            agents: Vec::new(),
            places: HashMap::new(),
            next: Position::default(),
            buffered_bytes: 0,
            finished: 0,
            out: Events::default(),
        }
    }

    /// Takes an encoded ProvenanceEvent, and gives events whose turn has come: often none.
    pub fn push(&mut self, value: &[u8]) -> Result<&Events, Rejection> {
        let mut body = mem::take(&mut self.body);
        body.clear();
        self.out = Events::default();
        let (&id, event) = admit(value, self.next, &mut body)?;
        let place = *self.places.entry(id).or_insert_with(|| {
            let cursor = Cursor::starting(0, self.next);
            self.agents.push(Agent::new(id, self.rules, cursor, Resolver::new(id)));
            self.agents.len() - 1
        });
        self.next.offset += 1;
        self.work(place, BATCH, |agent| agent.take(&event, &body));
        self.body = body;
        if self.buffered_bytes > self.max_buffered_bytes {
            self.relieve_fullest();
        }
        Ok(&self.out)
    }

    /// Gives more of what is left, until there is none.
    pub fn finish(&mut self) -> Option<&Events> {
        self.out = Events::default();
        self.agents.get(self.finished)?;
        self.work(self.finished, 0, |agent| agent.release_down_to(0));
        self.finished += 1;
        Some(&self.out)
    }

    fn relieve_fullest(&mut self) {
        let sizes: Vec<_> = self.agents.iter().map(Agent::buffered_bytes).collect();
        let level = sizes.iter().max().map_or(0, |fullest| fullest - fullest / 8 - 1);
        for (place, _) in sizes.into_iter().enumerate().filter(|&(_, size)| size > level) {
            self.work(place, 0, |agent| agent.release_down_to(level));
        }
    }

    /// Collects the agent's output once it has `batch` events.
    fn work(&mut self, place: usize, batch: usize, step: impl FnOnce(&mut Agent)) {
        let agent = &mut self.agents[place];
        self.buffered_bytes -= agent.buffered_bytes();
        step(agent);
        self.buffered_bytes += agent.buffered_bytes();
        if agent.unemitted() >= batch {
            self.out.append(agent.take_emission(false).events);
        }
    }
}
