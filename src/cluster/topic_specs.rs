//! The topics as `init` makes them.

use std::time::Duration;

use crate::kafka::layout::{MESSAGE_BYTES, Topic};
use crate::kafka::native::NewTopic;
use crate::kafka::topics::Topics;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// Of RawEvents and ProcessedEvents.
pub const EVENT_RETENTION: Duration = Duration::from_millis(DAY_MS);

pub fn specs(topics: &Topics, partitions: i32, replicas: i32) -> [NewTopic; 4] {
    let spec = |name: &str, partitions, own: &[(&'static str, &dyn ToString)]| {
        let mut settings: Vec<_> =
            own.iter().map(|(key, value)| (*key, value.to_string())).collect();
        settings.extend([
            // With three replicas or more, a write is on two and one broker may be away.
            ("min.insync.replicas", (replicas - 1).clamp(1, 2).to_string()),
            ("unclean.leader.election.enable", "false".to_owned()),
            // Pinned, in case this cluster's default is lower.
            ("max.message.bytes", MESSAGE_BYTES.to_owned()),
        ]);
        NewTopic { name: name.to_owned(), partitions, replicas, settings }
    };
    let retention = ("retention.ms", &EVENT_RETENTION.as_millis() as &dyn ToString);
    let delete = ("cleanup.policy", &"delete" as &dyn ToString);
    [
        spec(
            &topics.raw,
            partitions,
            &[delete, retention, ("message.timestamp.type", &"LogAppendTime")],
        ),
        spec(&topics.processed, partitions, &[delete, retention]),
        spec(
            &topics.changelog,
            partitions,
            &[
                ("cleanup.policy", &"compact"),
                ("delete.retention.ms", &DAY_MS),
                // The newest segment is never compacted, and every restore reads all of it.
                ("segment.bytes", &(64 << 20)),
            ],
        ),
        spec(&topics.rejected, 1, &[delete, ("retention.ms", &(7 * DAY_MS))]),
    ]
}

/// How a topic differs from its spec, harmlessly or not.
pub fn differences(spec: &NewTopic, topic: &Topic) -> Vec<String> {
    let counts = [
        ("partitions", topic.description.partitions, spec.partitions),
        ("replicas", topic.description.replicas, spec.replicas),
    ];
    let counts = counts.into_iter().filter(|(_, found, wanted)| found != wanted);
    // Redpanda accepts the settings of Kafka's replication, but has no use for them and shows none.
    let settings = spec
        .settings
        .iter()
        .filter(|(key, wanted)| topic.settings.get(*key).is_some_and(|found| found != wanted));
    counts
        .map(|(what, found, wanted)| format!("{found} {what}, not {wanted}"))
        .chain(settings.map(|(key, wanted)| format!("{key}={}, not {wanted}", topic.setting(key))))
        .collect()
}
