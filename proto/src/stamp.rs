//! Fills in what the processor sets by appending to an event's bytes. A message field that occurs
//! twice is merged and the last scalar wins, so everything else passes through untouched.

use uuid::Uuid;

/// The most that [`stamp`] appends.
pub const STAMP_BYTES: usize = 2 * (SOURCE_IDENTIFIER.len() + 16) + 2;

const SOURCE_IDENTIFIER: [u8; 4] = [0x3a, 18, 0x2a, 16];
const DESTINATION_IDENTIFIER: [u8; 4] = [0x42, 18, 0x2a, 16];
const LATE: u8 = 0x50;

/// Appends to `event`, which must end with a whole event that has the objects given here.
/// `late` is `None` where the event's own value is right.
#[inline]
pub fn stamp(event: &mut Vec<u8>, [source, destination]: [Option<Uuid>; 2], late: Option<bool>) {
    for (field, id) in [(SOURCE_IDENTIFIER, source), (DESTINATION_IDENTIFIER, destination)] {
        if let Some(id) = id {
            event.extend_from_slice(&field);
            event.extend_from_slice(id.as_bytes());
        }
    }
    if let Some(late) = late {
        event.extend_from_slice(&[LATE, late.into()]);
    }
}
