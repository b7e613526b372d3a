//! Events that have been resolved.

use provstream_proto::{STAMP_BYTES, stamp};
use uuid::Uuid;

use super::Body;

/// Encoded events with their identifiers, each agent's in its order.
#[derive(Default)]
pub struct Events {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

impl Events {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().map(move |&length| rest.split_off(..length).expect("they add up"))
    }

    pub(crate) fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Makes room for further events whose bodies take `bytes` in all.
    pub(crate) fn reserve(&mut self, events: usize, bytes: usize) {
        self.bytes.reserve(bytes + events * STAMP_BYTES);
        self.lengths.reserve(events);
    }

    #[inline]
    pub(crate) fn push(&mut self, body: &Body, identifiers: [Option<Uuid>; 2], late: bool) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(body.value);
        stamp(&mut self.bytes, identifiers, (late != body.claims_late).then_some(late));
        self.lengths.push(self.bytes.len() - start);
    }

    pub(crate) fn append(&mut self, mut more: Self) {
        if self.lengths.is_empty() {
            *self = more;
        } else {
            self.bytes.append(&mut more.bytes);
            self.lengths.append(&mut more.lengths);
        }
    }
}
