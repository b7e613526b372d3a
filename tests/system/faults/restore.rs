//! Changelogs whose end is hard to tell.

use std::thread::sleep;
use std::time::Duration;

use provstream::fleet::Fleet;
use rdkafka::producer::Producer;

use crate::processor::{brisk_site, expect_times, send_times};
use crate::support::{PATIENCE, Role, Stack, Trial, assert_contains, fleet, wait_until};

const STALLED: &str = "the restore is waiting";

#[test]
fn a_restore_ends_on_no_record_on_a_commit_marker_and_on_an_aborted_tail() {
    let site = brisk_site(&Stack::shared());
    for round in 1..=3 {
        if round == 3 {
            let tail =
                site.open_transaction(&site.topics.changelog, b"mark:0", b"never to be read");
            tail.abort_transaction(PATIENCE).unwrap();
        }
        let node = site.node();
        send_times(&site, 10 * (round - 1)..10 * round);
        expect_times(&site, 0..10 * round);
        assert!(!node.stop().contains(STALLED));
    }
}

#[test]
fn the_open_transaction_of_a_killed_node_is_aborted() {
    let trial = Trial::new(Stack::shared().site_with_partitions(1));
    trial.tune("offset_commit_interval", "5m");
    let node = trial.node();
    trial.send(Fleet::new(fleet(2, 1000)));
    wait_until("uncommitted output", || trial.end_of(&trial.topics.processed, 0) > 0);
    node.process.kill();
    assert_eq!(trial.verdict().received, 0);
    trial.tune("offset_commit_interval", "300ms");
    let _node = trial.node();
    trial.verify();
}

#[test]
fn a_changelog_that_kafka_has_compacted_restores_the_same_state() {
    let trial = Trial::new(Stack::shared().site_with_partitions(1));
    trial.compact_eagerly("200");
    let (node, mut events) = (trial.node(), Fleet::new(fleet(2, 2500)));
    trial.send(events.by_ref().take(1000));
    for _ in 0..5 {
        let emitted = trial.verdict().received;
        trial.send(events.by_ref().take(500));
        wait_until("a commit", || trial.verdict().received > emitted);
    }
    node.stop();
    let marks = || {
        let records = trial.read(&trial.topics.changelog);
        records.iter().filter(|record| record.key.as_deref() == Some(b"mark:0")).count()
    };
    wait_until("compaction", || {
        sleep(Duration::from_secs(1));
        marks() <= 2
    });
    let node = trial.node();
    trial.send(events);
    trial.verify();
    assert!(!node.stop().contains(STALLED));
}

#[test]
fn state_behind_a_strangers_open_transaction_is_waited_for_without_leaving_the_group() {
    let trial = Trial::new(Stack::shared().site_with_partitions(2));
    let client = toml::toml! {
        "session.timeout.ms" = "6000"
        "max.poll.interval.ms" = "6000"
    };
    trial.set(Role::EventProcessor, "kafka.client", client);
    // The restore outlasts this too, and must then begin again.
    trial.configure(&trial.topics.changelog, &[("delete.retention.ms", "5000")]);
    let stranger = trial.open_transaction(&trial.topics.changelog, b"mark:0", b"never to be read");
    let mut node = trial.node();
    let load = trial.load(fleet(16, 400));
    assert_contains(&node.process.wait_for_log(STALLED), "transaction open");
    node.process.wait_for_log("outlasted the changelog's delete.retention.ms");
    trial.wait_for_progress();
    assert!(!node.is_ready());
    assert_eq!(trial.end_of(&trial.topics.processed, 0), 0);
    assert_eq!(node.actor("consumer")["rebalances"], 1);
    stranger.abort_transaction(PATIENCE).unwrap();
    load.finish();
    trial.verify();
}

#[test]
fn state_committed_after_a_strangers_open_transaction_is_not_missed() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    node.wait_for_work();
    let stranger = site.open_transaction(&site.topics.changelog, b"mark:0", b"never to be read");
    send_times(&site, 0..10);
    expect_times(&site, 0..10);
    node.stop();

    let node = site.node();
    send_times(&site, 10..20);
    wait_until("the restore", || {
        !node.partitions().is_empty() && node.metric("partition_restore_remaining") > 0
    });
    sleep(Duration::from_secs(1));
    assert!(!node.is_ready());
    stranger.abort_transaction(PATIENCE).unwrap();
    expect_times(&site, 0..20);
}

#[test]
fn nothing_is_written_behind_a_transaction_that_fencing_left_open() {
    let site = brisk_site(&Stack::shared());
    let hanging = site.open_transaction(&site.topics.processed, b"key", b"never to be read");
    let mut node = site.node();
    send_times(&site, 0..10);
    node.process.wait_for_log("a transaction is still open at offset 0");
    assert!(!node.is_ready());
    assert_eq!(site.end_of(&site.topics.processed, 0), 1);
    hanging.abort_transaction(PATIENCE).unwrap();
    expect_times(&site, 0..10);
}
