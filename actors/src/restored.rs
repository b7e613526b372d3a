//! A partition's state, put together from its changelog records.

use hashbrown::HashMap;
use uuid::Uuid;

use crate::identity::Resolver;
use crate::order::Cursor;
use crate::state::{Mark, RecordKey, StateKey, Unreadable, decode};

#[derive(Default)]
pub(crate) struct Restoring {
    /// Leaves out every other agent.
    only: Option<Uuid>,
    mark: Option<Mark>,
    agents: HashMap<Uuid, Box<(Option<Cursor>, Resolver)>>,
}

pub(crate) struct Restored {
    pub mark: Option<Mark>,
    pub agents: Vec<RestoredAgent>,
}

pub(crate) struct RestoredAgent {
    pub id: Uuid,
    pub cursor: Cursor,
    pub resolver: Resolver,
}

impl Restoring {
    pub fn of(only: Option<Uuid>) -> Self {
        Self { only, ..Self::default() }
    }

    pub fn apply(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), Unreadable> {
        let RecordKey::Agent(agent, key) = RecordKey::parse(key)? else {
            self.mark = value.map(decode).transpose()?;
            return Ok(());
        };
        if self.only.is_some_and(|only| only != agent) {
            return Ok(());
        }
        let state =
            self.agents.entry(agent).or_insert_with(|| Box::new((None, Resolver::new(agent))));
        let (cursor, resolver) = &mut **state;
        match key {
            StateKey::Identity(id) => resolver.load_identity(id, value)?,
            StateKey::Ended(page) => resolver.load_losses(page, value)?,
            StateKey::Boot => resolver.load_boot(value)?,
            StateKey::Cursor => *cursor = value.map(decode).transpose()?,
        }
        if value.is_none()
            && cursor.is_none()
            && resolver.memory() == 0
            && resolver.boot().is_none()
        {
            self.agents.remove(&agent);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Restored, Unreadable> {
        let mut agents = Vec::with_capacity(self.agents.len());
        for (id, state) in self.agents {
            let (cursor, mut resolver) = *state;
            resolver.loaded()?;
            agents.push(RestoredAgent {
                id,
                cursor: cursor.ok_or(Unreadable::MissingCursor(id))?,
                resolver,
            });
        }
        agents.sort_by_cached_key(|agent| agent.id);
        Ok(Restored { mark: self.mark, agents })
    }
}
