//! Confluent Schema Registry framing, which some producers put before the message.

use crate::wire::{Malformed, Reader, unzigzag};

/// A zero byte and a four-byte schema id.
const HEADER_BYTES: usize = 5;

/// The message in a record's value. No protobuf message starts with a zero byte; a frame does.
pub fn unframe(value: &[u8]) -> Result<&[u8], Malformed> {
    if value.first() != Some(&0) {
        return Ok(value);
    }
    let mut reader = Reader::new(value.get(HEADER_BYTES..).ok_or(Malformed::Frame)?);
    // The path to the message in its schema: a count, then that many indexes.
    let indexes = unzigzag(reader.varint().map_err(|_| Malformed::Frame)?);
    for _ in 0..u64::try_from(indexes).map_err(|_| Malformed::Frame)? {
        reader.varint().map_err(|_| Malformed::Frame)?;
    }
    Ok(reader.rest())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skips_a_frame_and_nothing_else() {
        assert_eq!(unframe(b"\x0a\x00"), Ok(&b"\x0a\x00"[..]));
        assert_eq!(unframe(b"\0\0\0\0\x07\0\x0a\x00"), Ok(&b"\x0a\x00"[..]));
        assert_eq!(unframe(b"\0\0\0\0\x07\x04\x02\x00\x0a\x00"), Ok(&b"\x0a\x00"[..]));
    }

    #[test]
    fn refuses_a_broken_frame() {
        for broken in
            [&b"\0\0\0"[..], b"\0\0\0\0\x07", b"\0\0\0\0\x07\x04\x02", b"\0\0\0\0\x07\x01"]
        {
            assert_eq!(unframe(broken), Err(Malformed::Frame));
        }
    }
}
