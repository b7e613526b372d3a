//! Changelog values. Each starts with the version of its format.

use prost::Message;
use provstream_proto::Malformed;
use serde::Serialize;
use uuid::Uuid;

use crate::position::{LogTime, Offset, Position};

/// Never zero, which would read as a Schema Registry frame.
pub(crate) const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0} and this build reads {VERSION}; run a newer provstream")]
    Newer(u8),
    #[error("its key is of no kind that this build knows; a newer provstream may have written it")]
    UnknownKey,
    #[error("its value is corrupt")]
    Corrupt,
    #[error("an identity depends on {0}, which has no record")]
    MissingRelated(Uuid),
    #[error("agent {0} has state but no cursor")]
    MissingCursor(Uuid),
}

impl From<Malformed> for Unreadable {
    fn from(_: Malformed) -> Self {
        Self::Corrupt
    }
}

impl From<uuid::Error> for Unreadable {
    fn from(_: uuid::Error) -> Self {
        Self::Corrupt
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Message)]
pub(crate) struct AgentBoot {
    #[prost(uint32, tag = 1)]
    pub boot_id: u32,
}

/// Where a partition resumes.
#[derive(Clone, PartialEq, Serialize, Message)]
pub(crate) struct Mark {
    /// The lowest offset that was read but not acknowledged.
    #[prost(int64, tag = 1)]
    pub watermark: Offset,
    #[prost(int64, tag = 2)]
    pub log_time: LogTime,
    /// One past the highest offset that the partition rejected.
    #[prost(int64, tag = 3)]
    pub rejected_to: Offset,
    /// The id of the RawEvents that the offsets are of.
    #[prost(string, tag = 4)]
    pub topic_id: String,
    /// Grows when the offsets become void, which voids those of every cursor at once.
    #[prost(uint32, tag = 5)]
    pub generation: u32,
}

impl Mark {
    pub fn position(&self) -> Position {
        Position { offset: self.watermark, log_time: self.log_time }
    }
}

/// What follows the version.
pub(crate) fn body_of(value: &[u8]) -> Result<&[u8], Unreadable> {
    match *value {
        [VERSION, ref body @ ..] => Ok(body),
        [version, ..] if version > VERSION => Err(Unreadable::Newer(version)),
        _ => Err(Unreadable::Corrupt),
    }
}

/// The length goes first, so that a value that was cut between two fields does not pass.
pub(crate) fn encode(message: &impl Message) -> Vec<u8> {
    let mut value = Vec::with_capacity(message.encoded_len() + 3);
    value.push(VERSION);
    message.encode_length_delimited(&mut value).expect("a vector grows");
    value
}

pub(crate) fn decode<M: Message + Default>(value: &[u8]) -> Result<M, Unreadable> {
    let mut body = body_of(value)?;
    let message = M::decode_length_delimited(&mut body).ok().filter(|_| body.is_empty());
    message.ok_or(Unreadable::Corrupt)
}
