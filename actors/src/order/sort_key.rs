//! The order in which an agent's events are emitted.

use serde::Serialize;

/// The fields compare in the order in which they stand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, prost::Message)]
pub(crate) struct SortKey {
    #[prost(uint32, tag = 1)]
    pub boot: u32,
    #[prost(uint64, tag = 2)]
    pub time: u64,
    #[prost(int64, tag = 3)]
    pub offset: i64,
}
