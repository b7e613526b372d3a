//! An event on its way through the processor: its bytes as they came, and what was read of them.
//!
//! Events lie end to end wherever they are: in a round, on an agent's shelf, in an emission. So
//! they cost no allocation each, and memory is read in the order in which it was written.

mod admit;
mod emitted;
mod rejection;
mod shelf;

use std::ops::Range;
use std::sync::Arc;

use provstream_proto::{IdentityOp, IdentityScope, Reader};

pub(crate) use self::admit::{admit, agent_in_key};
pub use self::emitted::Events;
pub(crate) use self::rejection::Reject;
pub use self::rejection::{MAX_EVENT_BYTES, Rejection};
pub(crate) use self::shelf::{Place, Shelf};
use crate::identity::{Object, Shape, Subject};
use crate::order::{SortKey, Sortable};
use crate::position::{LogTime, Position};

/// `B` tells where its [`Body`] is.
#[derive(Clone, Debug)]
pub(crate) struct Event<B> {
    pub key: SortKey,
    pub log_time: LogTime,
    pub body: B,
}

/// An event whose body is among those of its round.
pub(crate) type Admitted = Event<Range<usize>>;

/// One agent's events of a round.
pub(crate) struct Batch {
    pub events: Vec<Admitted>,
    /// Of the whole round.
    pub bodies: Arc<Vec<u8>>,
}

/// What is kept of an event, as one run of bytes:
///
/// ```text
/// event id | its own `late` | per object: op, scope, <shape> (empty if absent) | the record's value
/// ```
pub(crate) struct Body<'a> {
    pub subject: Subject<'a>,
    pub claims_late: bool,
    pub value: &'a [u8],
}

impl<B> Sortable for Event<B> {
    fn key(&self) -> SortKey {
        self.key
    }

    fn position(&self) -> Position {
        Position { offset: self.key.offset, log_time: self.log_time }
    }
}

impl Admitted {
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.body.len()
    }
}

impl Event<Place> {
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.body.len()
    }
}

impl Batch {
    pub fn memory(&self) -> usize {
        self.events.iter().map(Admitted::memory).sum()
    }
}

impl<'a> Body<'a> {
    /// For bytes that [`admit`] wrote.
    #[inline(always)]
    pub fn read(bytes: &'a [u8]) -> Self {
        let (event_id, rest) = bytes.split_first_chunk().expect("it starts with the id");
        let mut reader = Reader::new(&rest[1..]);
        let mut object = || {
            let &[op, scope] = reader.take(2).ok()? else { return None };
            let shape = reader.bytes().ok().filter(|shape| !shape.is_empty())?;
            let op = IdentityOp::try_from(i32::from(op)).ok()?;
            let scope = IdentityScope::try_from(i32::from(scope)).ok()?;
            Some(Object::new(op, scope, Shape::trusted(shape)))
        };
        let subject = Subject { event_id, objects: [object(), object()] };
        Self { subject, claims_late: rest[0] != 0, value: reader.rest() }
    }
}
