//! Why a record goes to RejectedEvents, and the limits behind the reasons.

use provstream_proto::Malformed;

use crate::position::Offset;

/// Leaves room for identifiers, or a reject's key and headers, under Kafka's 1 MB.
pub const MAX_EVENT_BYTES: usize = 900_000;
pub(super) const MAX_PROPERTIES: usize = 256;
pub(super) const MAX_IDENTIFYING_BYTES: usize = 16 * 1024;
const MAX_REJECTED_KEY_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the record has no value")]
    NoValue,
    #[error("the event has {0} bytes; the limit is {MAX_EVENT_BYTES}")]
    TooLarge(usize),
    #[error("the value does not decode as a ProvenanceEvent: {0}")]
    Malformed(#[from] Malformed),
    #[error("{0} is missing, or is not a UUID of 16 bytes")]
    NoId(&'static str),
    #[error("the event has neither a source nor a destination")]
    NoObject,
    #[error("{0} {1} is not known")]
    Unknown(&'static str, i32),
    #[error("the record's key is not its agent_id as UUID text")]
    WrongKey,
    #[error("an object has {0} properties; the limit is {MAX_PROPERTIES}")]
    TooManyProperties(usize),
    #[error(
        "an object's type and identifying properties have {0} bytes; the limit is \
         {MAX_IDENTIFYING_BYTES}"
    )]
    IdentifyingTooLarge(usize),
    #[error("the partition has {0} agents, which is max_agents_per_partition")]
    TooManyAgents(usize),
    #[error("the event kept crashing its actor")]
    Poison,
}

/// A record for RejectedEvents, cut to fit.
#[derive(Debug)]
pub(crate) struct Reject {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub offset: Offset,
    pub reason: Rejection,
}

impl Reject {
    pub fn new(key: Option<&[u8]>, value: Option<&[u8]>, offset: Offset, why: Rejection) -> Self {
        let cut = |bytes: &[u8], limit: usize| bytes[..bytes.len().min(limit)].to_vec();
        Self {
            key: key.map(|key| cut(key, MAX_REJECTED_KEY_BYTES)),
            value: value.map(|value| cut(value, MAX_EVENT_BYTES)),
            offset,
            reason: why,
        }
    }
}
