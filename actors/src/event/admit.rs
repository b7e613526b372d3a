//! Reads a record once, checks it, and keeps what ordering and identity need.

use provstream_proto::{
    EventView, IdentifierBehavior, IdentityOp, IdentityScope, ObjectView, PropertyView, ValueView,
    put_nested,
};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::rejection::{MAX_IDENTIFYING_BYTES, MAX_PROPERTIES};
use super::{Admitted, Event, MAX_EVENT_BYTES, Rejection};
use crate::identity::describe;
use crate::order::SortKey;
use crate::position::Position;

/// Appends the event's [body](super::Body) to `bodies`, and gives it with its agent's id. After a
/// rejection, a part of it may have been appended.
pub(crate) fn admit<'a>(
    value: &'a [u8],
    at: Position,
    bodies: &mut Vec<u8>,
) -> Result<(&'a Uuid, Admitted), Rejection> {
    if value.len() > MAX_EVENT_BYTES {
        return Err(Rejection::TooLarge(value.len()));
    }
    let mut view = EventView::default();
    view.merge(value)?;
    let id = |bytes: &'a [u8], name| {
        bytes.as_array().map(Uuid::from_bytes_ref).ok_or(Rejection::NoId(name))
    };
    let event_id = id(view.event_id, "event_id")?;
    let agent = id(view.agent_id, "agent_id")?;
    if view.source.is_none() && view.destination.is_none() {
        return Err(Rejection::NoObject);
    }
    view.properties.iter().try_for_each(known_behavior)?;

    let start = bodies.len();
    bodies.extend_from_slice(event_id.as_bytes());
    bodies.push(view.late.into());
    for object in [&view.source, &view.destination] {
        let Some(object) = object else {
            bodies.extend_from_slice(&[0; 3]);
            continue;
        };
        check(object)?;
        bodies.extend_from_slice(&[object.op as u8, object.scope as u8]);
        put_nested(bodies, |out| describe(object, out));
    }
    bodies.extend_from_slice(value);
    let key = SortKey { boot: view.boot_id, time: view.agent_monotonic_time, offset: at.offset };
    Ok((agent, Event { key, log_time: at.log_time, body: start..bodies.len() }))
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
