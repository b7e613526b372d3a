//! Asks the brokers again and again where the partitions end, and whether the topics are still fit.
//! A consumer's own end-of-partition is not withdrawn when its broker goes away.

use std::thread::sleep;
use std::time::{Duration, Instant};

use provstream_actors::log::{LogError, PROBE_INTERVAL};
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::fetchers::Fetchers;
use super::group::Member;
use super::offsets::plain_offsets;

const TIMEOUT: Duration = Duration::from_secs(2);
const LAYOUT_INTERVAL: Duration = Duration::from_secs(5);

/// Runs until the node leaves. It also takes the log and error reports of `fetchers`.
pub fn probe(member: &Member, fetchers: &Fetchers) {
    let (group, mut checked_at) = (member.context(), Instant::now());
    while !group.is_leaving() {
        sleep(PROBE_INTERVAL);
        fetchers.take_reports();
        if checked_at.elapsed() >= LAYOUT_INTERVAL {
            match group.cluster.recheck() {
                Ok(input) => group.membership.send_modify(|membership| {
                    // Ends that were found earlier may be those of a topic with another id.
                    (membership.input, membership.ends) = (input, Default::default());
                    membership.probes += 1;
                }),
                Err(LogError::Interrupted(why)) => tracing::warn!(actor = "consumer", "{why}"),
                Err(fatal) => group.note(fatal),
            }
            checked_at = Instant::now();
        }
        probe_ends(member);
    }
}

fn probe_ends(member: &Member) {
    let group = member.context();
    let partitions = group.membership.borrow().partitions.clone();
    if partitions.is_empty() {
        return;
    }
    let asked = group.cluster.list(partitions.iter().map(|&partition| (partition, Offset::End)));
    let ends = member.offsets_for_times(asked, TIMEOUT).map(|found| plain_offsets(&found));
    let complete = ends.as_ref().is_ok_and(|ends| ends.len() == partitions.len());
    if let Ok(ends) = ends {
        group.membership.send_modify(|membership| {
            membership.ends = ends;
            membership.probes += 1;
        });
    }
    if !complete {
        // librdkafka would go on asking a leader that is gone, or nobody, for many minutes.
        _ = member.fetch_metadata(Some(&group.cluster.topics.raw), TIMEOUT);
    }
}
