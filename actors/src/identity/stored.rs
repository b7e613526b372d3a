//! An identity as the value of an `id:` record:
//!
//! ```text
//! version | made | seen | scope | the related identity, if the scope has one | shape
//! ```

use provstream_proto::{IdentityScope, Reader, put_varint};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::describe::value_as_json;
use super::shape::Shape;
use crate::state::{Unreadable, VERSION, body_of};

pub(crate) struct StoredIdentity<'a> {
    /// Grows with each identity that the agent makes.
    pub made: u64,
    /// Seconds since the Unix epoch, rounded up.
    pub seen: u32,
    pub ends_with: EndsWith<Uuid>,
    pub shape: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EndsWith<I> {
    Nothing,
    Boot,
    Related(I),
}

impl<'a> StoredIdentity<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.shape.len() + 32);
        out.push(VERSION);
        for number in [self.made, self.seen.into(), self.scope() as u64] {
            put_varint(&mut out, number);
        }
        if let EndsWith::Related(id) = self.ends_with {
            out.extend_from_slice(id.as_bytes());
        }
        out.extend_from_slice(self.shape);
        out
    }

    pub fn decode(value: &'a [u8]) -> Result<Self, Unreadable> {
        let mut reader = Reader::new(body_of(value)?);
        let (made, seen) = (reader.varint()?, reader.varint()? as u32);
        let ends_with = match IdentityScope::try_from(reader.varint()? as i32) {
            Ok(IdentityScope::Persistent) => EndsWith::Nothing,
            Ok(IdentityScope::UntilPowerOff) => EndsWith::Boot,
            Ok(IdentityScope::TrackRelatedObject) => {
                EndsWith::Related(Uuid::from_slice(reader.take(16)?)?)
            }
            Err(_) => return Err(Unreadable::Corrupt),
        };
        Shape::checked(reader.rest()).ok_or(Unreadable::Corrupt)?;
        Ok(Self { made, seen, ends_with, shape: reader.rest() })
    }

    fn scope(&self) -> IdentityScope {
        match self.ends_with {
            EndsWith::Nothing => IdentityScope::Persistent,
            EndsWith::Boot => IdentityScope::UntilPowerOff,
            EndsWith::Related(_) => IdentityScope::TrackRelatedObject,
        }
    }

    pub fn as_json(&self) -> Value {
        let mut shown = shape_as_json(Shape::trusted(self.shape));
        shown["scope"] = self.scope().as_str_name().into();
        if let EndsWith::Related(id) = self.ends_with {
            shown["related"] = json!(id);
        }
        shown["last_seen"] = (u64::from(self.seen) * 1000).into();
        shown
    }
}

pub(super) fn shape_as_json(shape: Shape) -> Value {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let properties = shape.tiers().flat_map(|tier| tier.properties());
    let properties: Map<_, _> =
        properties.map(|property| (text(property.name), value_as_json(property.value))).collect();
    json!({ "type": text(shape.object_type), "properties": properties })
}
