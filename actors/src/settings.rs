//! The `[processor]` section of the config.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The consumer group. Unset, it is `eventprocessor` after the topic prefix.
    pub group: Option<String>,
    /// Threads that run actors. Unset, one per core.
    pub workers: Option<NonZeroUsize>,
    /// Events that one agent may have waiting for their turn.
    pub buffer_limit: usize,
    /// The longest that an event waits, in log time.
    #[serde(with = "humantime_serde")]
    pub flush_timeout: Duration,
    /// How far behind, in the agent's time, a late event still finds an identity that has ended.
    #[serde(with = "humantime_serde")]
    pub late_grace: Duration,
    #[serde(with = "humantime_serde")]
    pub offset_commit_interval: Duration,
    /// An identity unseen for this long ends.
    #[serde(with = "humantime_serde")]
    pub identity_retention: Duration,
    /// Per agent. Above it, the agent's least recently seen identities end.
    pub max_tracked_identities: usize,
    /// Above it, a new agent's events are rejected unless a long-silent agent can make room.
    pub max_agents_per_partition: usize,
    /// All reorder buffers of the node together.
    pub max_buffered_bytes: ByteSize,
    /// All identities of the node together.
    pub max_state_bytes: ByteSize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            group: None,
            workers: None,
            buffer_limit: 5000,
            flush_timeout: Duration::from_secs(30),
            late_grace: Duration::from_secs(60),
            offset_commit_interval: Duration::from_secs(5),
            identity_retention: Duration::from_secs(365 * 24 * 3600),
            max_tracked_identities: 2_000_000,
            max_agents_per_partition: 50_000,
            max_buffered_bytes: ByteSize::mib(512),
            max_state_bytes: ByteSize::gib(4),
        }
    }
}
