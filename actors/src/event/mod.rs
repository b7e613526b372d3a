//! An event on its way through the processor: its bytes as they came, and what was read of them.

mod admit;
mod rejection;

use provstream_proto::{IdentityOp, IdentityScope, Reader, stamp};
use uuid::Uuid;

pub(crate) use self::admit::{Scanner, agent_in_key};
pub(crate) use self::rejection::Reject;
pub use self::rejection::{MAX_EVENT_BYTES, Rejection};
use crate::identity::{Object, Shape, Subject};
use crate::order::{SortKey, Sortable};
use crate::position::{LogTime, Position};

/// One allocation holds it all, so that it moves between actors and through the buffer cheaply:
///
/// ```text
/// event id | per object: op, scope, shape (empty if absent) | the record's value | room to stamp
/// ```
#[derive(Debug)]
pub struct Event {
    pub(crate) key: SortKey,
    pub(crate) log_time: LogTime,
    bytes: Vec<u8>,
    value_at: u32,
    claims_late: bool,
}

impl Sortable for Event {
    fn key(&self) -> SortKey {
        self.key
    }

    fn position(&self) -> Position {
        Position { offset: self.key.offset, log_time: self.log_time }
    }
}

impl Event {
    /// The record's value; once the event is resolved, with its identifiers.
    pub fn value(&self) -> &[u8] {
        &self.bytes[self.value_at as usize..]
    }

    pub(crate) fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }

    /// Brings its start into the cache, and all of it if it is of a usual size.
    #[inline]
    pub(crate) fn warm(&self) {
        crate::cache::warm(&self.bytes[..self.bytes.len().min(512)]);
    }

    #[inline(always)]
    pub(crate) fn subject(&self) -> Subject<'_> {
        let (event_id, objects) = self.bytes.split_first_chunk().expect("written by the scanner");
        let mut reader = Reader::new(objects);
        let mut object = || {
            let &[op, scope] = reader.take(2).ok()? else { return None };
            let shape = reader.bytes().ok().filter(|shape| !shape.is_empty())?;
            Some(Object {
                op: IdentityOp::try_from(i32::from(op)).ok()?,
                scope: IdentityScope::try_from(i32::from(scope)).ok()?,
                shape: Shape::trusted(shape),
            })
        };
        Subject { event_id, objects: [object(), object()] }
    }

    pub(crate) fn stamp(&mut self, identifiers: [Option<Uuid>; 2], late: bool) {
        stamp(&mut self.bytes, identifiers, (late != self.claims_late).then_some(late));
    }
}
