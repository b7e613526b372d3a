//! Changelog keys. They are text and carry their kind, so that a tombstone can be understood.

use std::io::Write;

use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::Unreadable;

/// One of the records of an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum StateKey {
    Identity(Uuid),
    Ended(u64),
    Boot,
    Cursor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordKey {
    Agent(Uuid, StateKey),
    Mark(i32),
}

impl RecordKey {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Agent(_, StateKey::Identity(_)) => "id",
            Self::Agent(_, StateKey::Ended(_)) => "ended",
            Self::Agent(_, StateKey::Boot) => "boot",
            Self::Agent(_, StateKey::Cursor) => "cursor",
            Self::Mark(_) => "mark",
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.kind().as_bytes());
        let mut put_id = |id: Uuid| {
            out.push(b':');
            out.extend_from_slice(
                id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes(),
            );
        };
        let number = match self {
            Self::Mark(partition) => i128::from(partition),
            Self::Agent(agent, key) => {
                put_id(agent);
                match key {
                    StateKey::Ended(page) => page.into(),
                    StateKey::Identity(id) => return put_id(id),
                    StateKey::Boot | StateKey::Cursor => return,
                }
            }
        };
        write!(out, ":{number}").expect("a vector takes any write");
    }

    #[inline]
    pub fn parse(key: Option<&[u8]>) -> Result<Self, Unreadable> {
        key.and_then(Self::parse_known).ok_or(Unreadable::UnknownKey)
    }

    #[inline(always)]
    fn parse_known(key: &[u8]) -> Option<Self> {
        let colon = key.iter().position(|&byte| byte == b':')?;
        let (kind, rest) = (&key[..colon], &key[colon + 1..]);
        if kind == b"mark" {
            return str::from_utf8(rest).ok()?.parse().ok().map(Self::Mark);
        }
        let (agent, rest) = rest.split_at_checked(Hyphenated::LENGTH)?;
        let state = match (kind, rest) {
            (b"id", [b':', id @ ..]) => StateKey::Identity(Uuid::try_parse_ascii(id).ok()?),
            (b"ended", [b':', page @ ..]) => {
                StateKey::Ended(str::from_utf8(page).ok()?.parse().ok()?)
            }
            (b"boot", []) => StateKey::Boot,
            (b"cursor", []) => StateKey::Cursor,
            _ => return None,
        };
        Some(Self::Agent(Uuid::try_parse_ascii(agent).ok()?, state))
    }
}
