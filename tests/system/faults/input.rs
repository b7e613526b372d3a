//! RawEvents changes under the processor, or holds what is hard to pass on.

use std::thread::sleep;
use std::time::Duration;

use prost::Message;
use provstream_actors::MAX_EVENT_BYTES;
use provstream_proto::IdentifierBehavior::Optional;
use provstream_proto::ProvenanceEvent;
use rdkafka::producer::Producer;

use crate::processor::{HOST, brisk_site, expect_times, send_times};
use crate::support::{PATIENCE, Role, Run, Site, Stack, assert_contains, plain_event, wait_until};

#[test]
fn more_partitions_stop_it_while_it_runs_and_at_the_start() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    node.wait_for_work();
    site.raise_partitions(&site.topics.raw, 2);
    for finished in [node.process.wait(), site.command(Role::EventProcessor, &["run"]).finish()] {
        let log = finished.failure(1, "identities do not follow").stderr;
        let (raw, changelog) = (&site.topics.raw, &site.topics.changelog);
        assert_contains(&log, &format!("{changelog} has 1 partitions and {raw} has 2"));
    }
}

fn remake_input(site: &Site, gone_for: Duration) {
    site.delete_topic(&site.topics.raw);
    sleep(gone_for);
    site.init(1);
}

#[test]
fn input_made_anew_while_stopped_is_read_from_its_start() {
    let site = brisk_site(&Stack::shared());
    // Refilled to below the old offsets, and then to above them.
    for times in [0..20, 20..25, 25..100] {
        let made_anew = times.start > 0;
        send_times(&site, times.clone());
        let node = site.node();
        expect_times(&site, 0..times.end);
        assert_eq!(node.stop().contains("RawEvents was made anew"), made_anew);
        remake_input(&site, Duration::ZERO);
    }
}

#[test]
fn input_made_anew_while_running_is_read_from_its_start() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    send_times(&site, 0..20);
    expect_times(&site, 0..20);
    for (times, seconds_gone) in [(20..25, 0), (25..100, 0), (100..110, 7)] {
        remake_input(&site, Duration::from_secs(seconds_gone));
        send_times(&site, times.clone());
        expect_times(&site, 0..times.end);
        let count = (times.end - times.start) as i64;
        wait_until("the group's offset", || site.group_offset(0) == Some(count));
    }
    assert_contains(&node.stop(), "RawEvents was made anew");
}

#[test]
fn a_changelog_made_anew_stops_a_running_node() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    send_times(&site, 0..10);
    expect_times(&site, 0..10);
    site.delete_topic(&site.topics.changelog);
    site.init(1);
    node.process.wait().failure(1, "docs/runbook.md");
}

#[test]
fn unread_events_that_are_gone_are_counted_and_the_rest_is_read() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    send_times(&site, 0..10);
    expect_times(&site, 0..10);
    node.stop();
    send_times(&site, 10..50);
    site.remove_before(0, 35);

    let mut node = site.node();
    expect_times(&site, (0..10).chain(35..50));
    assert_contains(&node.process.wait_for_log("retention removed events"), "ERROR");
    assert_eq!(node.metric("events_lost_total"), 25);
    node.stop();

    // With nothing left to read, only the end of the partition shows the gap.
    send_times(&site, 50..60);
    site.remove_before(0, 60);
    let node = site.node();
    wait_until("the group's offset", || site.group_offset(0) == Some(60));
    assert_eq!(node.metric("events_lost_total"), 10);
}

fn event_of_size(time: u64, bytes: usize) -> ProvenanceEvent {
    let mut event = plain_event(HOST, time);
    // Random, so that it does not compress.
    let letter = |_| char::from(rand::random_range(b'!'..=b'~'));
    event.event_type = (0..bytes - event.encoded_len() - 4).map(letter).collect();
    assert_eq!(event.encoded_len(), bytes);
    event
}

#[test]
fn records_at_and_past_the_size_limits_never_fail_a_transaction() {
    let site = brisk_site(&Stack::shared());
    let writer = site.writer(&site.topics.raw);
    writer.send_event(&event_of_size(0, MAX_EVENT_BYTES));
    writer.send_event(&event_of_size(1, MAX_EVENT_BYTES + 1));
    let largest = event_of_size(2, 1_040_000).encode_to_vec();
    writer.send(None, Some(&largest[..40_000]), Some(&largest[40_000..]));
    writer
        .send_event(&ProvenanceEvent { event_type: "a".repeat(30 << 20), ..plain_event(HOST, 3) });
    // Together they would teach the process 1.5 MB.
    for time in 4..104 {
        let mut event = plain_event(HOST, time);
        let (name, value) = (time.to_string(), "a".repeat(15_000));
        event.source = event.source.map(|it| it.identified_by(&name, value, Optional, 0));
        writer.send_event(&event);
    }
    writer.flush();

    let node = site.node();
    site.read_at_least(&site.topics.processed, 101);
    assert_eq!(node.restarts("interrupted"), 0);
    node.stop();
    let _node = site.node();
    send_times(&site, [104]);
    let output = site.read_at_least(&site.topics.processed, 102);
    let identity = |at: usize| output[at].event().source.unwrap().persistent_identifier;
    assert_eq!((output.len(), identity(101)), (102, identity(0)));
    let rejects = site.read(&site.topics.rejected);
    assert_eq!(Vec::from_iter(rejects.iter().map(|it| &it.headers["offset"])), ["1", "2", "3"]);
}

#[test]
fn lag_falls_to_zero_after_an_event_a_reject_and_a_transaction_marker() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    let caught_up = |end: i64| {
        wait_until("the group's offset", || site.group_offset(0) == Some(end));
        assert_eq!(site.end_of(&site.topics.raw, 0), end);
        node.wait_for_figure(0, "lag", 0);
    };
    send_times(&site, 0..10);
    caught_up(10);

    let writer = site.writer(&site.topics.raw);
    writer.send(Some(0), None, None);
    writer.flush();
    caught_up(11);

    let (key, event) = (HOST.to_string(), plain_event(HOST, 10).encode_to_vec());
    let open = || site.open_transaction(&site.topics.raw, key.as_bytes(), &event);
    open().commit_transaction(PATIENCE).unwrap();
    caught_up(13);
    open().abort_transaction(PATIENCE).unwrap();
    caught_up(15);
    expect_times(&site, 0..11);
}
