//! `topics`, `groups` and `tail`.

use std::time::Duration;

use prost::Message;
use provstream_proto::{ProvenanceEvent, ProvenanceObject};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{PATIENCE, Role, Run, Site, Stack, assert_contains, wait_for, wait_until};

pub fn event(agent: u128, number: u64) -> ProvenanceEvent {
    ProvenanceEvent {
        event_id: Uuid::from_u64_pair(agent as u64, number).into(),
        agent_id: Uuid::from_u128(agent).into(),
        agent_monotonic_time: number,
        event_type: "FileRead".to_owned(),
        source: Some(ProvenanceObject::default().with("pid", number)),
        ..ProvenanceEvent::default()
    }
}

/// Writes to partition 0 of a topic.
pub struct Transactions<'a>(&'a str, ThreadedProducer<DefaultProducerContext>);

impl<'a> Transactions<'a> {
    pub fn on(site: &Site, topic: &'a str) -> Self {
        let mut config = site.client(Role::Admin);
        let this = Self(topic, config.set("transactional.id", &site.prefix).create().unwrap());
        this.1.init_transactions(PATIENCE).unwrap();
        this
    }

    pub fn begin(&self, numbers: std::ops::Range<u64>) {
        self.1.begin_transaction().unwrap();
        for number in numbers {
            let value = event(1, number).encode_to_vec();
            let record = BaseRecord::to(self.0).key("key");
            self.1.send(record.partition(0).payload(&value)).unwrap();
        }
        self.1.flush(PATIENCE).unwrap();
    }

    pub fn commit(&self) {
        self.1.commit_transaction(PATIENCE).unwrap();
    }

    pub fn abort(&self) {
        self.1.abort_transaction(PATIENCE).unwrap();
    }
}

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn lines(site: &Site, role: Role, args: &[&str]) -> Vec<Value> {
    parse(&site.command(role, args).succeed())
}

fn numbers(lines: &[Value]) -> Vec<u64> {
    lines.iter().map(|line| line["value"]["agent_monotonic_time"].as_u64().unwrap()).collect()
}

#[test]
fn tail_selects_by_place_agent_and_partition() {
    let site = Stack::shared().site();
    let writer = site.writer(&site.topics.raw);
    let send = |agent: u128, numbers: std::ops::Range<u64>| {
        for number in numbers {
            writer.send(Some(agent as i32), None, Some(&event(agent, number).encode_to_vec()));
        }
        writer.flush();
        // The broker's times have whole milliseconds.
        std::thread::sleep(Duration::from_millis(3));
    };
    send(1, 0..3);
    send(2, 3..3000);
    let between = jiff::Timestamp::now().to_string();
    send(0, 3000..3004);
    let tail = |args: &[&str]| {
        numbers(&lines(&site, Role::ThroughputMon, &[&["tail", "RawEvents"], args].concat()))
    };
    assert_eq!(tail(&[]), Vec::from_iter(2994..3004));
    assert_eq!(tail(&["--agent", &Uuid::from_u128(1).to_string(), "--limit", "2"]), [1, 2]);
    assert_eq!(tail(&["--from", "start"]).len(), 3004);
    assert_eq!(tail(&["--from", "start", "--partition", "2", "--limit", "2"]), [3, 4]);
    assert_eq!(tail(&["--from", &between]), [3000, 3001, 3002, 3003]);
    assert_eq!(tail(&["--from", "2995", "--partition", "2"]), [2998, 2999]);
    assert_eq!(tail(&["--from", "2200-01-01"]), [0; 0]);

    let refused = |args: &[&str]| site.command(Role::ThroughputMon, args).finish();
    refused(&["tail", "RawEvents", "--partition", "3"]).failure(2, "are 0 to 2");
    refused(&["tail", "RawEvents", "--from", "7"]).failure(2, "one partition");
    refused(&["tail", "IdentityChangelog"]).failure(1, "has no right");
    site.command(Role::Agent, &["tail", "RawEvents"]).finish().failure(1, "has no right");
    site.command(Role::Admin, &["tail", "Nothing"]).finish().failure(1, "no such topic");
}

#[test]
fn tail_shows_committed_records_only_and_follows() {
    let site = Stack::shared().site();
    let transactions = Transactions::on(&site, &site.topics.processed);
    transactions.begin(0..2);
    transactions.commit();
    transactions.begin(2..4);
    transactions.abort();
    transactions.begin(4..6);
    let all = ["tail", "ProcessedEvents", "--from", "start"];
    assert_eq!(numbers(&lines(&site, Role::ThroughputMon, &all)), [0, 1]);
    assert_eq!(numbers(&lines(&site, Role::ThroughputMon, &all[..2])), [0, 1]);

    let follower =
        site.command(Role::ThroughputMon, &all).args(["--follow", "--limit", "4"]).start();
    wait_until("the first lines", || follower.stdout().lines().count() == 2);
    transactions.commit();
    assert_eq!(numbers(&parse(&follower.wait().success())), [0, 1, 4, 5]);
}

#[test]
fn tail_decodes_frames_tombstones_and_rejects() {
    let site = Stack::shared().site_with_partitions(1);
    let markup = "<b>\x1b[2J\u{9b}\u{202e}";
    let plain = ProvenanceEvent { event_type: markup.to_owned(), ..event(1, 1) }.encode_to_vec();
    let framed = [b"\0\0\0\0\x07\0", &plain[..]].concat();
    let writer = site.writer(&site.topics.raw);
    for value in [Some(&framed[..]), None, Some(b"\x0a\x20")] {
        writer.send(None, Some(markup.as_bytes()), value);
    }
    writer.flush();
    let text = site.command(Role::Admin, &["tail", "RawEvents"]).succeed();
    assert!(text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{text:?}");
    let [framed, tombstone, broken] = &parse(&text)[..] else { panic!("{text}") };
    assert_eq!((&framed["schema_id"], &framed["key"]), (&json!(7), &json!(markup)));
    assert_eq!(framed["value"]["event_type"], markup);
    assert_eq!((&tombstone["kind"], tombstone.get("error")), (&json!("tombstone"), None));
    assert_eq!((&broken["kind"], &broken["base64"]), (&json!("undecodable"), &json!("CiA=")));

    let producer: ThreadedProducer<_> = site.client(Role::Admin).create().unwrap();
    let headers = [("reason", "no event_id"), ("partition", "2"), ("offset", "41")]
        .into_iter()
        .fold(OwnedHeaders::new(), |all, (key, value)| {
            all.insert(Header { key, value: Some(value) })
        });
    let reject = BaseRecord::<(), _>::to(&site.topics.rejected).payload(&plain).headers(headers);
    producer.send(reject).unwrap();
    producer.flush(PATIENCE).unwrap();
    let reject = &lines(&site, Role::Admin, &["tail", "RejectedEvents"])[0];
    assert_eq!((&reject["kind"], &reject["reason"]), (&json!("rejected"), &json!("no event_id")));
    assert_eq!(reject["raw"], json!({ "partition": 2, "offset": 41 }));
    assert_eq!(reject["value"]["agent_monotonic_time"], 1);
}

#[test]
fn topics_shows_what_each_role_may_see() {
    let site = Stack::shared().site();
    site.produce(&site.topics.raw, &[event(1, 1), event(2, 2)]);
    let listed = lines(&site, Role::ThroughputMon, &["topics", "--json"]);
    let ours = |topic: &&Value| topic["name"].as_str().unwrap().starts_with(&site.prefix);
    let brief = |topic: &Value| json!([topic["name"], topic["offsets"], topic["settings"]]);
    assert_eq!(
        Vec::from_iter(listed.iter().filter(ours).map(brief)),
        [json!([site.topics.raw, 2, null]), json!([site.topics.processed, 0, null])]
    );
    let table = site.command(Role::Admin, &["topics", "RawEvents"]).succeed();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1], [&site.topics.raw, "3", "2", "yes", "delete", "1day"]);
    assert!(rows.contains(&vec!["message.timestamp.type", "LogAppendTime"]), "{table}");
    assert_eq!(lines(&site, Role::Agent, &["topics", "RawEvents", "--json"])[0]["readable"], false);
}

#[test]
fn a_group_that_has_read_everything_has_no_lag() {
    let site = Stack::shared().site_with_partitions(1);
    let (name, topic) = (format!("{}readers", site.prefix), site.topics.processed.as_str());
    let transactions = Transactions::on(&site, &site.topics.processed);
    transactions.begin(0..5);
    transactions.commit();
    transactions.begin(5..9);
    transactions.abort();
    let mut config = site.client(Role::ThroughputMon);
    config.set("group.id", &name).set("client.id", "reader").set("enable.auto.commit", "false");
    let member: BaseConsumer = config.set("auto.offset.reset", "earliest").create().unwrap();
    member.subscribe(&[topic]).unwrap();
    wait_for("a record", || member.poll(Duration::from_millis(100))?.ok().map(drop));
    let report_at = |offset| {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        member.commit(&list, CommitMode::Sync).unwrap();
        lines(&site, Role::ThroughputMon, &["groups", &name, "--json"]).remove(0)
    };
    assert_eq!(report_at(2)["lag"], 9);
    let report = report_at(5);
    assert_eq!((&report["lag"], &report["state"]), (&json!(0), &json!("Stable")));
    assert_eq!(report["partitions"][0]["end"], 11);
    assert_eq!(report["partitions"][0]["member"], report["members"][0]["id"]);
    assert_eq!(report["members"][0]["partitions"], json!({ topic: [0] }));
    assert_contains(&site.command(Role::ThroughputMon, &["groups"]).succeed(), &name);
    site.command(Role::Admin, &["groups", "nobody"]).finish().failure(1, "no group \"nobody\"");
}
