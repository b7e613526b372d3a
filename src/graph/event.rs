//! A resolved event, read once for everything that the graph takes from it.

use std::borrow::Cow;

use jiff::Timestamp;
use provstream_proto::{EventView, IdentityOp, Malformed, ObjectView, ValueView};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::values::Changes;
use super::{Edge, End, Flow, Hosts, Moment};

const MAX_HOST_NAME_BYTES: usize = 255;

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it does not decode: {0}")]
    Malformed(#[from] Malformed),
    #[error("its {0} is not a UUID of 16 bytes")]
    Identifier(&'static str),
    #[error("it has neither a source nor a destination")]
    NoObject,
}

pub struct Event<'a> {
    pub id: Uuid,
    pub agent_id: Uuid,
    /// To the microsecond, as PostgreSQL keeps it.
    pub time: Timestamp,
    pub moment: Moment,
    pub flow: Option<Flow>,
    pub source: Option<Uuid>,
    pub destination: Option<Uuid>,
    pub(super) view: EventView<'a>,
}

impl<'a> Event<'a> {
    /// `offset` is the event's place in its ordered stream.
    pub fn parse(value: &'a [u8], offset: i64) -> Result<Self, Unusable> {
        let view = EventView::parse(value)?;
        let uuid = |bytes, field| Uuid::from_slice(bytes).map_err(|_| Unusable::Identifier(field));
        let identity = |object: &Option<ObjectView<'a>>, field| {
            object.as_ref().map(|object| uuid(object.persistent_identifier, field)).transpose()
        };
        let event = Self {
            id: uuid(view.event_id, "event_id")?,
            agent_id: uuid(view.agent_id, "agent_id")?,
            time: Timestamp::from_microsecond((view.timestamp / 1000).cast_signed())
                .expect("2^64 ns are 585 years"),
            moment: Moment {
                boot: view.boot_id.into(),
                monotonic: view.agent_monotonic_time.try_into().unwrap_or(i64::MAX),
                offset,
            },
            flow: Flow::of(&view),
            source: identity(&view.source, "source's persistent_identifier")?,
            destination: identity(&view.destination, "destination's persistent_identifier")?,
            view,
        };
        if event.source.or(event.destination).is_none() {
            return Err(Unusable::NoObject);
        }
        Ok(event)
    }

    pub fn is_late(&self) -> bool {
        self.view.late
    }

    pub fn event_type(&self, changes: &mut Changes) -> Cow<'a, str> {
        changes.text(self.view.event_type.as_str())
    }

    /// Adds its agent, with the host's name if this event tells one.
    pub fn note_host(&self, hosts: &mut Hosts) {
        let known = hosts.entry(self.agent_id).or_default();
        if let Some(ValueView::String(name)) = self.view.property("host")
            && name.as_bytes().len() <= MAX_HOST_NAME_BYTES
        {
            *known = Some(Changes::default().text(name.as_str()).into_owned());
        }
    }

    /// The event's own properties, and its monotonic time where a moment cannot hold it.
    pub fn properties(&self, changes: &mut Changes) -> Map<String, Value> {
        let mut properties: Map<_, _> =
            self.view.properties.iter().map(|property| changes.entry(property)).collect();
        if i64::try_from(self.view.agent_monotonic_time).is_err() {
            changes.note();
            properties.insert("agent_monotonic_time".into(), self.view.agent_monotonic_time.into());
        }
        properties
    }

    /// The identities that the event names, the source first.
    pub fn identities(&self) -> impl Iterator<Item = (End, Uuid)> + use<> {
        let ends = End::BOTH.into_iter().zip([self.source, self.destination]);
        ends.filter_map(|(end, id)| Some((end, id?)))
    }

    /// For an end that `identities` gave.
    pub(super) fn object(&self, end: End) -> &ObjectView<'a> {
        let object = match end {
            End::Source => &self.view.source,
            End::Destination => &self.view.destination,
        };
        object.as_ref().expect("an identity comes from an object")
    }

    pub(super) fn ends(&self, end: End) -> bool {
        let acted_on = if self.destination.is_some() { End::Destination } else { End::Source };
        self.object(end).op == i32::from(IdentityOp::Destroy)
            || (end == acted_on && self.view.event_type.as_bytes() == b"ProcessStop")
    }

    pub(super) fn edge(&self) -> Option<Edge> {
        let (flow, source, destination) = (self.flow?, self.source?, self.destination?);
        (source != destination).then(|| Edge {
            event_id: self.id,
            event_type: self.event_type(&mut Changes::default()).into_owned(),
            time: self.time,
            moment: self.moment,
            flow,
            source,
            destination,
        })
    }
}
