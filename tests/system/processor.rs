//! `provstream run` in its daily work: order, hand-overs, rejects, and what it refuses to start on.

use std::net::TcpListener;

use prost::Message;
use provstream::fleet::Fleet;
use provstream_actors::MAX_EVENT_BYTES;
use provstream_proto::IdentifierBehavior::Required;
use provstream_proto::{PropertyData, ProvenanceEvent, ProvenanceObject};
use uuid::Uuid;

use crate::support::{
    BUFFER_LIMIT, Role, Run, Site, Stack, Trial, assert_contains, fleet, plain_event, wait_until,
};

pub const HOST: Uuid = Uuid::from_u128(7);

/// One partition, on which events come out soon.
pub fn brisk_site(stack: &Stack) -> Site {
    let site = stack.site_with_partitions(1);
    site.tune("flush_timeout", "200ms");
    site.tune("offset_commit_interval", "200ms");
    site
}

/// Sends an event of [`HOST`] for each time.
pub fn send_times(site: &Site, times: impl IntoIterator<Item = u64>) {
    let events: Vec<_> = times.into_iter().map(|time| plain_event(HOST, time)).collect();
    site.produce(&site.topics.raw, &events);
}

/// The output is exactly the events of these times, and all name one process.
#[track_caller]
pub fn expect_times(site: &Site, times: impl IntoIterator<Item = u64>) {
    let times = Vec::from_iter(times);
    let records = site.read_at_least(&site.topics.processed, times.len());
    let events: Vec<_> = records.iter().map(|record| record.event()).collect();
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.agent_monotonic_time)), times);
    assert!(events.iter().all(|event| event.source == events[0].source && !event.late));
}

#[test]
fn a_fleet_comes_out_in_order_and_resolved_on_the_partitions_it_came_in_on() {
    let trial = Trial::new(Stack::shared().site());
    let node = trial.node();
    trial.send(Fleet::new(fleet(6, 600)));
    trial.verify();
    let places = |topic| {
        let mut places =
            Vec::from_iter(trial.read(topic).into_iter().map(|it| (it.partition, it.key)));
        places.sort();
        places.dedup();
        places
    };
    assert_eq!(places(&trial.topics.processed), places(&trial.topics.raw));
    assert_eq!(node.restarts("interrupted"), 0);
    let log = node.stop();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

#[test]
fn late_events_are_marked_and_resolved_alike_across_a_restart() {
    let trial = Trial::with_buffer_limit(Stack::shared().site(), 20);
    let (node, mut events) = (trial.node(), Fleet::new(fleet(3, 2000)));
    trial.send(events.by_ref().take(3000));
    wait_until("late events", || trial.verdict().late > 0);
    node.stop();
    let _node = trial.node();
    trial.send(events);
    trial.push_out();
    assert!(trial.compare().late > 1000);
}

#[test]
fn three_sigkills_under_load_change_nothing() {
    let trial = Trial::new(Stack::shared().site());
    let load = trial.load(fleet(6, 700));
    for _ in 0..3 {
        let node = trial.node();
        node.wait_for_work();
        trial.wait_for_progress();
        node.process.kill();
    }
    let _node = trial.node();
    load.finish();
    trial.verify();
}

#[test]
fn a_node_joins_and_leaves_in_mid_transaction_and_what_stays_is_not_restored_again() {
    let trial = Trial::new(Stack::shared().site_with_partitions(4));
    trial.tune("offset_commit_interval", "8s");
    let (first, load) = (trial.node(), trial.load(fleet(6, 700)));
    for _ in 0..3 {
        wait_until("the first node to own all", || first.partitions().len() == 4);
        first.wait_for_work();
        let second = trial.node();
        second.wait_for_work();
        assert_eq!((first.partitions().len(), second.partitions().len()), (2, 2));
        assert_eq!(second.restarts("interrupted"), 0);
        second.stop();
    }
    load.finish();
    trial.verify();
    assert_eq!(first.restarts("interrupted"), 0);
    assert_eq!(first.stop().matches("restored; reading").count(), 4 + 3 * 2);
}

#[test]
fn sigterm_commits_what_was_emitted_and_leaves_the_buffer_to_the_next_owner() {
    let trial = Trial::new(Stack::shared().site_with_partitions(1));
    trial.tune("offset_commit_interval", "5m");
    let (node, mut events) = (trial.node(), Fleet::new(fleet(1, 2000)));
    trial.send(events.by_ref().take(1000));
    wait_until("the emissions", || {
        node.is_ready()
            && node.actor("partition/0/changelog")["uncommitted_events"] == 1000 - BUFFER_LIMIT
    });
    node.stop();
    assert_eq!(trial.read_at_least(&trial.topics.processed, 1).len(), 1000 - BUFFER_LIMIT);
    let watermark = trial.group_offset(0).unwrap() as usize;
    assert!((1..=1000 - BUFFER_LIMIT).contains(&watermark), "{watermark}");

    trial.tune("offset_commit_interval", "300ms");
    let _node = trial.node();
    trial.send(events);
    trial.verify();
}

#[test]
fn resetting_the_groups_offset_replays_nothing_and_says_so() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    send_times(&site, 0..10);
    expect_times(&site, 0..10);
    node.stop();
    site.reset_group_offset(0, 3);
    let mut node = site.node();
    node.process.wait_for_log("resumed from the mark");
    send_times(&site, 10..20);
    expect_times(&site, 0..20);
}

/// A key, a value, and words of the reason.
type Bad = (Option<String>, Option<Vec<u8>>, &'static str);

fn bad_records() -> Vec<Bad> {
    let key = || Some(HOST.to_string());
    let good = plain_event(HOST, 50).encode_to_vec();
    let spoil = |reason, change: fn(&mut ProvenanceEvent)| {
        let mut event = plain_event(HOST, 50);
        change(&mut event);
        (key(), Some(event.encode_to_vec()), reason)
    };
    fn source(event: &mut ProvenanceEvent) -> &mut ProvenanceObject {
        event.source.as_mut().unwrap()
    }
    let stranger = Uuid::from_u128(8);
    vec![
        (key(), None, "no value"),
        (key(), Some(b"\xffnot protobuf".to_vec()), "does not decode"),
        (key(), Some(good[..good.len() - 1].to_vec()), "does not decode"),
        (None, Some(good.clone()), "key is not"),
        (Some(stranger.to_string()), Some(good), "key is not"),
        spoil("event_id is missing", |event| event.event_id.clear()),
        spoil("agent_id is missing", |event| event.agent_id.truncate(15)),
        spoil("neither a source", |event| event.source = None),
        spoil("identity_op 9", |event| source(event).identity_op = 9),
        spoil("identity_scope 9", |event| source(event).identity_scope = 9),
        spoil("identifier_behavior 9", |event| {
            source(event).properties.get_mut("pid").unwrap().identifier_behavior = 9;
        }),
        spoil("257 properties", |event| {
            source(event)
                .properties
                .extend((0..256).map(|n| (n.to_string(), PropertyData::plain(true))));
        }),
        spoil("identifying properties have", |event| {
            let long =
                |it: ProvenanceObject| it.identified_by("a", "a".repeat(17_000), Required, 0);
            event.source = event.source.take().map(long);
        }),
        spoil("limit is 900000", |event| event.event_type = "a".repeat(MAX_EVENT_BYTES)),
        (
            Some(stranger.to_string()),
            Some(plain_event(stranger, 1).encode_to_vec()),
            "max_agents_per_partition",
        ),
    ]
}

#[test]
fn each_kind_of_bad_record_is_rejected_once_with_its_reason() {
    let site = brisk_site(&Stack::shared());
    site.tune("max_agents_per_partition", 1);
    // The first event waits in its buffer, so the next node reads every bad record again.
    site.tune("flush_timeout", "1h");
    send_times(&site, [0]);
    let (writer, bad) = (site.writer(&site.topics.raw), bad_records());
    for (key, value, _) in &bad {
        writer.send(Some(0), key.as_deref().map(str::as_bytes), value.as_deref());
    }
    writer.flush();
    let node = site.node();
    site.read_at_least(&site.topics.rejected, bad.len());
    node.stop();
    assert_eq!(site.group_offset(0), Some(0));

    site.tune("flush_timeout", "200ms");
    let _node = site.node();
    send_times(&site, [1]);
    expect_times(&site, 0..2);
    let rejects = site.read(&site.topics.rejected);
    assert_eq!(rejects.len(), bad.len());
    for (offset, (reject, (key, value, reason))) in (1..).zip(rejects.into_iter().zip(bad)) {
        assert_contains(&reject.headers["reason"], reason);
        assert_eq!(reject.headers["partition"], "0");
        assert_eq!(reject.headers["offset"], format!("{offset}"));
        assert_eq!(reject.key, key.map(String::into_bytes));
        let cut = value.map(|value| value[..value.len().min(MAX_EVENT_BYTES)].to_vec());
        assert!(reject.value == cut, "{reason}");
    }
}

#[test]
fn what_keeps_it_from_starting_gives_one_message_with_the_cure() {
    let refuses = |site: &Site, code, words: &[&str]| {
        let failed = site.command(Role::EventProcessor, &["run"]).finish().failure(code, "error: ");
        words.iter().for_each(|words| assert_contains(&failed.stderr, words));
        assert_eq!(failed.stderr.lines().count(), 1, "{}", failed.stderr);
    };
    let site = Stack::shared().empty_site();
    refuses(&site, 1, &["has no right", "provstream init"]);

    site.init(2);
    site.delete_topic(&site.topics.raw);
    refuses(&site, 1, &["there is no topic", &site.topics.raw, "provstream init"]);

    site.init(2);
    for (topic, key, wrong, right) in [
        (&site.topics.changelog, "cleanup.policy", "compact,delete", "compact"),
        (&site.topics.raw, "message.timestamp.type", "CreateTime", "LogAppendTime"),
    ] {
        site.configure(topic, &[(key, wrong)]);
        refuses(&site, 1, &[&format!("--topic {topic} --add-config {key}={right}")]);
        site.configure(topic, &[]);
    }
    site.raise_partitions(&site.topics.processed, 3);
    refuses(&site, 1, &["has 3 partitions", "has 2", "--partitions 3"]);

    // It is ours and accepts nobody.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    site.set(Role::EventProcessor, "kafka.brokers", silent.local_addr().unwrap().to_string());
    refuses(&site, 1, &["cannot reach Kafka", "kafka.brokers"]);

    site.tune("flush_timeot", "1s");
    site.command(Role::EventProcessor, &["run"]).finish().failure(2, "flush_timeot");
}

#[test]
fn a_corrupt_or_newer_changelog_record_stops_its_partition_and_no_other() {
    let site = Stack::shared().site();
    site.tune("flush_timeout", "200ms");
    site.tune("offset_commit_interval", "200ms");
    let (changelog, key) = (site.writer(&site.topics.changelog), format!("boot:{HOST}"));
    changelog.send(Some(0), Some(key.as_bytes()), Some(b"\x01\x09\x08"));
    changelog.send(Some(1), Some(key.as_bytes()), Some(b"\x63\x00"));
    changelog.flush();
    let (raw, event) = (site.writer(&site.topics.raw), plain_event(HOST, 0).encode_to_vec());
    (0..3).for_each(|at| raw.send(Some(at), Some(HOST.to_string().as_bytes()), Some(&event)));
    raw.flush();

    let node = site.node();
    for (partition, words) in [(0, "corrupt"), (1, "run a newer provstream")] {
        node.wait_for_figure(partition, "state", "failed");
        let reason = node.actor(&format!("partition/{partition}"))["last_failure"].to_string();
        for words in [words, &key, "offset 0", "docs/runbook.md"] {
            assert_contains(&reason, words);
        }
    }
    let output = site.read_at_least(&site.topics.processed, 1);
    assert_eq!(Vec::from_iter(output.iter().map(|record| record.partition)), [2]);
    assert!(!node.is_ready());
}
