//! Places and times in a partition of the log.

use std::time::{Duration, SystemTime};

pub type Offset = i64;

/// The highest record timestamp so far in a partition, in milliseconds since the Unix epoch. It
/// comes from the broker, so it is the same on every replay.
pub type LogTime = i64;

/// A place from which a partition can be read again with the same result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The next record to read.
    pub offset: Offset,
    pub log_time: LogTime,
}

pub(crate) fn millis(duration: Duration) -> LogTime {
    // Far beyond any real setting, and small enough to add to a time.
    duration.as_millis().min(1 << 60) as LogTime
}

pub(crate) fn system_time(log_time: LogTime) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(log_time.max(0) as u64)
}
