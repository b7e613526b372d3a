//! What counting needs of an event, read without opening its objects or properties.

use crate::framing::unframe;
use crate::wire::{BYTES, END, Malformed, Reader, VARINT, tag};

/// Unlike an [`EventView`](crate::EventView), this does not show that the event is well formed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Glance<'a> {
    pub agent_id: &'a [u8],
    /// Not checked to be UTF-8.
    pub event_type: &'a [u8],
    pub late: bool,
}

impl<'a> Glance<'a> {
    pub fn at(value: &'a [u8]) -> Result<Self, Malformed> {
        const AGENT_ID: u32 = tag(2, BYTES);
        const EVENT_TYPE: u32 = tag(6, BYTES);
        const LATE: u32 = tag(10, VARINT);

        let (mut glance, mut reader) = (Self::default(), Reader::new(unframe(value)?));
        while let tag @ ..END = reader.next_tag()? {
            match tag as u32 {
                AGENT_ID => glance.agent_id = reader.bytes()?,
                EVENT_TYPE => glance.event_type = reader.bytes()?,
                LATE => glance.late = reader.varint()? != 0,
                other if other & 7 == BYTES => _ = reader.bytes()?,
                _ => reader.skip_unknown(tag, 0)?,
            }
        }
        Ok(glance)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::{ProvenanceEvent, ProvenanceObject, stamp};

    #[test]
    fn reads_the_last_value_of_each_field() {
        let event = ProvenanceEvent {
            agent_id: vec![7; 16],
            timestamp: 1,
            event_type: "FileWrite".to_owned(),
            source: Some(ProvenanceObject::default().with("pid", 1_u32)),
            late: true,
            ..ProvenanceEvent::default()
        };
        let mut value = [b"\0\0\0\0\x07\0", &event.encode_to_vec()[..]].concat();
        let late = Glance { agent_id: &[7; 16], event_type: b"FileWrite", late: true };
        assert_eq!(Glance::at(&value), Ok(late));
        stamp(&mut value, [None, None], Some(false));
        assert_eq!(Glance::at(&value), Ok(Glance { late: false, ..late }));
        assert_eq!(Glance::at(&value[..10]), Err(Malformed::Truncated));
    }
}
