//! Bounds for `[processor]`. They are wide: they catch a slip of the unit, not a poor choice.

use std::fmt::Display;
use std::time::Duration;

use bytesize::ByteSize;
use humantime::format_duration;
use provstream_actors::Settings;

use super::KafkaConfig;

const MOMENT: Duration = Duration::from_millis(10);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// As humantime counts it.
const YEAR: Duration = Duration::from_secs(31_557_600);

pub(super) fn faults(settings: &Settings, kafka: &KafkaConfig) -> Vec<String> {
    let count = |key, value: usize, most| within(key, value, 1, most, |count| count);
    let time = |key, value, least, most| within(key, value, least, most, format_duration);
    let size = |key, value| within(key, value, ByteSize::kib(64), ByteSize::tib(64), |size| size);
    let interval = settings.offset_commit_interval;
    let mut faults = Vec::from_iter(
        [
            count("workers", settings.workers.map_or(1, usize::from), 1024),
            count("buffer_limit", settings.buffer_limit, 100_000_000),
            count("max_tracked_identities", settings.max_tracked_identities, 1_000_000_000),
            count("max_agents_per_partition", settings.max_agents_per_partition, 100_000_000),
            time("flush_timeout", settings.flush_timeout, MOMENT, 12 * HOUR),
            time("late_grace", settings.late_grace, Duration::ZERO, 24 * HOUR),
            // Brokers allow a transaction 15 minutes by default.
            time("offset_commit_interval", interval, MOMENT, 5 * MINUTE),
            time("identity_retention", settings.identity_retention, MINUTE / 60, 100 * YEAR),
            size("max_buffered_bytes", settings.max_buffered_bytes),
            size("max_state_bytes", settings.max_state_bytes),
        ]
        .into_iter()
        .flatten(),
    );
    if settings.group.as_deref().is_some_and(|group| group.trim().is_empty()) {
        faults.push("processor.group is empty; name a group, or remove the key".to_owned());
    }
    let timeout = kafka.client.get("transaction.timeout.ms").and_then(|ms| ms.parse().ok());
    if timeout.is_some_and(|ms| Duration::from_millis(ms) <= interval) {
        faults.push(format!(
            "kafka.client.transaction.timeout.ms must be longer than \
             processor.offset_commit_interval ({}), or no transaction could commit",
            format_duration(interval)
        ));
    }
    faults
}

fn within<T: PartialOrd + Copy, Shown: Display>(
    key: &str,
    value: T,
    least: T,
    most: T,
    show: fn(T) -> Shown,
) -> Option<String> {
    let fault = !(least..=most).contains(&value);
    let [value, least, most] = [value, least, most].map(show);
    fault.then(|| format!("processor.{key} is {value}; set it between {least} and {most}"))
}
