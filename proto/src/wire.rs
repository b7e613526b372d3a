//! Protobuf's wire format, read in place and written without a first pass for lengths.

use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

pub(crate) const VARINT: u32 = 0;
pub(crate) const FIXED64: u32 = 1;
pub(crate) const BYTES: u32 = 2;
const GROUP_START: u32 = 3;
const GROUP_END: u32 = 4;
const FIXED32: u32 = 5;
/// In place of a tag, at the end of a message. A tag has 32 bits.
pub(crate) const END: u64 = 1 << 32;

/// Decoders stop at 100 levels, and an unknown group may sit under three levels of messages.
const MAX_GROUP_DEPTH: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("a varint is longer than 64 bits")]
    Varint,
    #[error("a field has an invalid number or the wrong wire type")]
    Tag,
    #[error("a string is not UTF-8")]
    Utf8,
    #[error("groups are nested more than {MAX_GROUP_DEPTH} deep")]
    Nesting,
    #[error("its Schema Registry frame is broken")]
    Frame,
}

pub(crate) const fn tag(field: u32, wire_type: u32) -> u32 {
    field << 3 | wire_type
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Reads varints and length-prefixed bytes from the front of a slice.
#[derive(Clone)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline(always)]
    pub(crate) fn next_tag(&mut self) -> Result<u64, Malformed> {
        match *self.0 {
            [] => Ok(END),
            [..0x80, ..] => self.varint(),
            _ => Some(self.varint()?).filter(|&tag| tag < END).ok_or(Malformed::Tag),
        }
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        match *self.0 {
            [byte @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(byte.into())
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(low & 0x7f) | u64::from(high) << 7)
            }
            [] => Err(Malformed::Truncated),
            _ => {
                let (value, rest) = long_varint(self.0)?;
                self.0 = rest;
                Ok(value)
            }
        }
    }

    #[inline(always)]
    pub fn fixed64(&mut self) -> Result<u64, Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*bytes))
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.varint()?;
        self.take(usize::try_from(length).map_err(|_| Malformed::Truncated)?)
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed::Truncated)
    }

    /// Skips a field that no arm matched. A known field gets here only with the wrong wire type,
    /// which decoders disagree on, so it is refused.
    #[inline(always)]
    pub(crate) fn skip_unknown(&mut self, tag: u64, known_fields: u32) -> Result<(), Malformed> {
        if tag >> 3 <= known_fields.into() {
            return Err(Malformed::Tag);
        }
        // On a copy, so that the caller's reader can stay in registers.
        let mut copy = self.clone();
        copy.skip(tag as u32, MAX_GROUP_DEPTH)?;
        *self = copy;
        Ok(())
    }

    #[cold]
    fn skip(&mut self, opening: u32, depth_left: u32) -> Result<(), Malformed> {
        let field = opening >> 3;
        match opening & 7 {
            _ if field == 0 => Err(Malformed::Tag),
            VARINT => self.varint().map(drop),
            FIXED64 => self.take(8).map(drop),
            BYTES => self.bytes().map(drop),
            FIXED32 => self.take(4).map(drop),
            GROUP_START => {
                let depth_left = depth_left.checked_sub(1).ok_or(Malformed::Nesting)?;
                loop {
                    match self.next_tag()? {
                        END => return Err(Malformed::Truncated),
                        inner if inner as u32 == tag(field, GROUP_END) => return Ok(()),
                        inner => self.skip(inner as u32, depth_left)?,
                    }
                }
            }
            _ => Err(Malformed::Tag),
        }
    }
}

fn long_varint(mut bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let cut_short = bytes.len() < 10;
    match decode_varint(&mut bytes) {
        Ok(value) => Ok((value, bytes)),
        Err(_) if cut_short => Err(Malformed::Truncated),
        Err(_) => Err(Malformed::Varint),
    }
}

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends `bytes` after their length.
#[inline(always)]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends whatever `write` appends, after its length.
#[inline(always)]
pub fn put_nested(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.push(0);
    write(out);
    match out.len() - at - 1 {
        length @ ..0x80 => out[at] = length as u8,
        length => widen_length(out, at, length),
    }
}

fn widen_length(out: &mut Vec<u8>, at: usize, length: usize) {
    let (end, width) = (out.len(), encoded_len_varint(length as u64));
    out.resize(at + width + length, 0);
    out.copy_within(at + 1..end, at + width);
    encode_varint(length as u64, &mut &mut out[at..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_bytes_follow_their_length_however_wide_it_is() {
        for length in [0, 127, 128, 16_383, 16_384] {
            let bytes = Vec::from_iter((0..length).map(|at| at as u8));
            let (mut nested, mut plain) = (vec![7], vec![7]);
            put_nested(&mut nested, |out| out.extend_from_slice(&bytes));
            put_bytes(&mut plain, &bytes);
            assert_eq!(nested, plain);
        }
    }
}
