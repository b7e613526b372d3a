//! Turns records into events, and keeps log time while doing so.

use uuid::Uuid;

use crate::event::{Admitted, Rejection, admit, agent_in_key};
use crate::log::Record;
use crate::position::{Offset, Position};

pub(super) struct Intake {
    /// Records to reject unseen, since reading them keeps crashing the partition.
    poison: Vec<Offset>,
    /// After a panic: the record that was being read.
    pub scanning: Option<Offset>,
}

impl Intake {
    pub fn new(poison: Vec<Offset>) -> Self {
        Self { poison, scanning: None }
    }

    #[inline(always)]
    pub fn admit(
        &mut self,
        record: Record,
        at: Position,
        bodies: &mut Vec<u8>,
    ) -> Result<(Uuid, Admitted), Rejection> {
        if self.poison.contains(&record.offset) {
            return Err(Rejection::Poison);
        }
        let value = record.value.ok_or(Rejection::NoValue)?;
        self.scanning = Some(record.offset);
        #[cfg(test)]
        crate::simulation::trip_on_record(value);
        let admitted = admit(value, at, bodies);
        self.scanning = None;
        let (&agent, event) = admitted?;
        if agent_in_key(record.key) != Some(agent) {
            return Err(Rejection::WrongKey);
        }
        Ok((agent, event))
    }
}

/// Moves `position` past the record, and gives the record's own.
#[inline]
pub(super) fn pass(position: &mut Position, record: Record) -> Position {
    *position =
        Position { offset: record.offset + 1, log_time: position.log_time.max(record.timestamp) };
    Position { offset: record.offset, ..*position }
}
