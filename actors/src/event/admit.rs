//! Reads a record once, checks it, and keeps what ordering and identity need.

use provstream_proto::{
    EventView, IdentifierBehavior, IdentityOp, IdentityScope, ObjectView, PropertyView,
    STAMP_BYTES, ValueView, put_nested,
};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::rejection::{MAX_IDENTIFYING_BYTES, MAX_PROPERTIES};
use super::{Event, MAX_EVENT_BYTES, Rejection};
use crate::identity::describe;
use crate::order::SortKey;
use crate::position::Position;

#[derive(Default)]
pub(crate) struct Scanner {
    head: Vec<u8>,
}

impl Scanner {
    /// Gives the event with its agent's id.
    pub fn admit(&mut self, value: &[u8], at: Position) -> Result<(Uuid, Event), Rejection> {
        if value.len() > MAX_EVENT_BYTES {
            return Err(Rejection::TooLarge(value.len()));
        }
        let mut view = EventView::default();
        view.merge(value)?;
        let id = |bytes, name| Uuid::from_slice(bytes).map_err(|_| Rejection::NoId(name));
        let event_id = id(view.event_id, "event_id")?;
        let agent = id(view.agent_id, "agent_id")?;
        if view.source.is_none() && view.destination.is_none() {
            return Err(Rejection::NoObject);
        }
        view.properties.iter().try_for_each(known_behavior)?;

        let head = &mut self.head;
        head.clear();
        head.extend_from_slice(event_id.as_bytes());
        for object in [&view.source, &view.destination] {
            let Some(object) = object else {
                head.extend_from_slice(&[0; 3]);
                continue;
            };
            check(object)?;
            head.extend_from_slice(&[object.op as u8, object.scope as u8]);
            put_nested(head, |head| describe(object, head));
        }

        let mut bytes = Vec::with_capacity(head.len() + value.len() + STAMP_BYTES);
        bytes.extend_from_slice(head);
        bytes.extend_from_slice(value);
        let key =
            SortKey { boot: view.boot_id, time: view.agent_monotonic_time, offset: at.offset };
        let (value_at, claims_late) = (head.len() as u32, view.late);
        Ok((agent, Event { key, log_time: at.log_time, bytes, value_at, claims_late }))
    }
}

/// The agent that a record's key names: a UUID with hyphens, in either case.
pub(crate) fn agent_in_key(key: Option<&[u8]>) -> Option<Uuid> {
    Uuid::try_parse_ascii(key.filter(|key| key.len() == Hyphenated::LENGTH)?).ok()
}

fn check(object: &ObjectView) -> Result<(), Rejection> {
    if !IdentityOp::is_valid(object.op) {
        return Err(Rejection::Unknown("identity_op", object.op));
    }
    if !IdentityScope::is_valid(object.scope) {
        return Err(Rejection::Unknown("identity_scope", object.scope));
    }
    if object.properties.len() > MAX_PROPERTIES {
        return Err(Rejection::TooManyProperties(object.properties.len()));
    }
    let mut identifying = object.object_type.as_bytes().len();
    for property in &object.properties {
        known_behavior(property)?;
        if property.behavior != IdentifierBehavior::Nonidentifier as i32 {
            identifying += property.name.as_bytes().len() + size_of_value(property.value);
        }
    }
    if identifying > MAX_IDENTIFYING_BYTES {
        return Err(Rejection::IdentifyingTooLarge(identifying));
    }
    Ok(())
}

fn known_behavior(property: &PropertyView) -> Result<(), Rejection> {
    if IdentifierBehavior::is_valid(property.behavior) {
        return Ok(());
    }
    Err(Rejection::Unknown("identifier_behavior", property.behavior))
}

fn size_of_value(value: ValueView) -> usize {
    match value {
        ValueView::String(text) => text.as_bytes().len(),
        ValueView::Bytes(bytes) => bytes.len(),
        _ => size_of::<u64>(),
    }
}
