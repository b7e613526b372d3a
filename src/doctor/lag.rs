//! How long the oldest unread event has left before retention removes it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Finding, Findings, failure, good, once_coordinated};
use crate::cluster::roles::Role;
use crate::cluster::topic_specs::EVENT_RETENTION;
use crate::config::{Config, KafkaConfig};
use crate::kafka::admin::{Admin, TIMEOUT};
use crate::kafka::client::client_config;
use crate::kafka::explain;
use crate::kafka::layout::Survey;
use crate::kafka::topics::Topics;
use crate::kafka::watch::Watch;

#[derive(Default)]
struct Backlog {
    has_committed: bool,
    /// Offsets, which transaction markers have too.
    unread: i64,
    lost: i64,
    oldest_age: Option<Duration>,
}

pub(super) fn check(admin: &Admin, role: Role, config: &Config) -> Findings {
    let kafka = admin.kafka();
    let topics = Topics::of(kafka);
    let survey = role.sees_settings().then(|| Survey::take(admin)).transpose()?;
    let mut findings = Vec::new();
    for (reader, topic, command) in
        [(Role::EventProcessor, &topics.raw, "run"), (Role::Database, &topics.processed, "store")]
    {
        let Some(group) = reader.group(config).filter(|_| [reader, Role::Admin].contains(&role))
        else {
            continue;
        };
        let doing = format!("read topic {topic} as group {group}");
        let backlog =
            measure(kafka, topic, &group).map_err(|error| explain::error(kafka, &doing, &error))?;
        // The store is optional.
        if (role, reader) == (Role::Admin, Role::Database) && !backlog.has_committed {
            continue;
        }
        let retention = match survey.as_ref().and_then(|survey| survey.get(topic)) {
            Some(topic) => topic.limit("retention.ms").map(Duration::from_millis),
            None => Some(EVENT_RETENTION),
        };
        let mut finding = judge(&backlog, retention, command);
        finding.text = format!("group {group} on {topic}: {}", finding.text);
        if survey.is_none() && backlog.oldest_age.is_some() {
            finding.text += " (if the topic keeps events for a day, which admin can check)";
        }
        findings.push(finding);
    }
    Ok(findings)
}

fn judge(backlog: &Backlog, retention: Option<Duration>, command: &str) -> Finding {
    let cure =
        format!("start `provstream {command}` or give it more capacity, or raise retention.ms");
    if backlog.lost > 0 {
        return failure(format!("about {} events were removed unread; {cure}", backlog.lost));
    }
    let Some(age) = backlog.oldest_age else { return good("nothing is unread") };
    let behind =
        format!("about {} events are unread, the oldest for {}", backlog.unread, rough(age));
    match retention.map(|retention| retention.saturating_sub(age)) {
        None => good(format!("{behind}; they are kept for ever")),
        Some(left) if left > age => good(format!("{behind}; it is kept {} more", rough(left))),
        Some(Duration::ZERO) => {
            failure(format!("{behind}; events may be lost at any moment; {cure}"))
        }
        Some(left) => {
            failure(format!("{behind}; events will be lost in about {}; {cure}", rough(left)))
        }
    }
}

fn rough(time: Duration) -> String {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    let seconds = time.as_secs_f64();
    let (size, unit) = units.into_iter().find(|unit| seconds >= 2.0 * unit.0).unwrap_or((1.0, "s"));
    format!("{:.0} {unit}", seconds / size)
}

/// Never joins the group, and commits nothing.
fn measure(kafka: &KafkaConfig, topic: &str, group: &str) -> KafkaResult<Backlog> {
    let consumer: BaseConsumer<_> = client_config(kafka, &[("max.partition.fetch.bytes", "1024")])
        .remove("group.instance.id")
        .set("group.id", group)
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("auto.offset.reset", "earliest")
        .set("fetch.wait.max.ms", "50")
        .create_with_context(Watch::silent(kafka))?;
    let mut partitions = TopicPartitionList::new();
    let metadata = consumer.fetch_metadata(Some(topic), TIMEOUT)?;
    for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
        partitions.add_partition(topic, partition.id());
    }
    let mut backlog = Backlog::default();
    let mut behind = TopicPartitionList::new();
    let offsets = || consumer.committed_offsets(partitions.clone(), TIMEOUT);
    for committed in once_coordinated(offsets, KafkaError::rdkafka_error_code)?.elements() {
        committed.error()?;
        let (low, high) = consumer.fetch_watermarks(topic, committed.partition(), TIMEOUT)?;
        let mut next = low;
        if let Offset::Offset(offset) = committed.offset() {
            backlog.has_committed = true;
            backlog.lost += (low - offset).max(0);
            next = offset.max(low);
        }
        if next < high {
            backlog.unread += high - next;
            behind.add_partition_offset(topic, committed.partition(), Offset::Offset(next))?;
        }
    }
    let age = |ms| SystemTime::now().duration_since(UNIX_EPOCH + Duration::from_millis(ms));
    let oldest = oldest_timestamp(&consumer, &behind)?;
    backlog.oldest_age = oldest.map(|ms| age(ms).unwrap_or_default());
    Ok(backlog)
}

/// Among the first records from these positions.
fn oldest_timestamp(
    consumer: &BaseConsumer<Watch>,
    positions: &TopicPartitionList,
) -> KafkaResult<Option<u64>> {
    consumer.assign(positions)?;
    let mut waiting: BTreeSet<_> = positions.elements().iter().map(|at| at.partition()).collect();
    let mut timestamps = Vec::new();
    let deadline = Instant::now() + TIMEOUT;
    while !waiting.is_empty() {
        match consumer.poll(deadline.saturating_duration_since(Instant::now())) {
            Some(Ok(record)) => {
                waiting.remove(&record.partition());
                timestamps
                    .extend(record.timestamp().to_millis().and_then(|ms| u64::try_from(ms).ok()));
                let mut done = TopicPartitionList::new();
                done.add_partition(record.topic(), record.partition());
                consumer.pause(&done)?;
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = waiting.remove(&partition),
            Some(Err(error)) => return Err(error),
            None if Instant::now() < deadline => {}
            None => {
                return Err(KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut));
            }
        }
    }
    Ok(timestamps.into_iter().min())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Verdict::{Failure, Good};

    #[test]
    fn a_backlog_fails_once_half_of_its_time_is_gone() {
        for (hours, lost, verdict, words) in [
            (3, 0, Good, "the oldest for 3 h; it is kept 21 h more"),
            (21, 0, Failure, "events will be lost in about 3 h; start `provstream run`"),
            (72, 0, Failure, "for 3 days; events may be lost at any moment"),
            (1, 7, Failure, "about 7 events were removed unread"),
        ] {
            let oldest_age = Some(Duration::from_secs(hours * 3600));
            let backlog = Backlog { has_committed: true, unread: 5, lost, oldest_age };
            let finding = judge(&backlog, Some(EVENT_RETENTION), "run");
            assert!(finding.verdict == verdict && finding.text.contains(words), "{finding:?}");
        }
    }
}
