//! `provstream ship`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use prost::Message;
use provstream::logs::{self, Input, Options};
use provstream_proto::ProvenanceEvent;
use uuid::Uuid;

use crate::support::{Record, Role, Run, Site, Stack, assert_contains, wait_until};

const BUILD_01: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/demo/build-01.audit.log.gz");
const AGENT: &str = "0b5c6f0e-6f0a-4c56-9d0b-2f1f6a1c7e11";

fn ship(site: &Site, args: &[&str]) -> Command {
    let mut command = site.command(Role::Agent, &["ship"]);
    command.args(args).arg("--state-dir").arg(site.folder().join("state"));
    command
}

fn options() -> Options {
    Options { agent_id: Some(Uuid::parse_str(AGENT).unwrap()), ..Options::default() }
}

fn build_01() -> Vec<Input> {
    Input::open_all(&[BUILD_01.into()]).unwrap()
}

fn raw_events() -> Vec<Vec<u8>> {
    let mut events = Vec::new();
    logs::read(build_01(), &options(), |_, event| {
        events.push(event.to_vec());
        Ok(())
    })
    .unwrap();
    events
}

fn values(records: Vec<Record>) -> Vec<Vec<u8>> {
    records.into_iter().map(|record| record.value.unwrap()).collect()
}

#[test]
fn shipping_and_running_gives_what_resolve_does() {
    let site = Stack::shared().site();
    let mut expected = Vec::new();
    logs::resolve(build_01(), &options(), &Default::default(), |event| {
        expected.push(ProvenanceEvent::decode(event)?);
        Ok(())
    })
    .unwrap();

    let shipped = ship(&site, &["--agent-id", AGENT, BUILD_01]).finish();
    assert_contains(&shipped.stderr, "read 3799 log events in 15600 records");
    shipped.success();
    site.set(Role::EventProcessor, "processor.flush_timeout", "1s");
    site.set(Role::EventProcessor, "processor.offset_commit_interval", "200ms");
    let _processor = site.command(Role::EventProcessor, &["run"]).start();
    let processed = site.read_at_least(&site.topics.processed, expected.len());
    assert!(processed.iter().map(Record::event).eq(expected));
}

#[test]
fn a_second_run_sends_the_same_events() {
    let site = Stack::shared().site();
    for _ in 0..2 {
        ship(&site, &["--agent-id", AGENT, BUILD_01]).succeed();
    }
    assert!(values(site.read(&site.topics.raw)) == [raw_events(), raw_events()].concat());
}

#[test]
fn what_cannot_be_shipped_says_why() {
    let site = Stack::shared().site();
    ship(&site, &[BUILD_01]).finish().failure(2, "pass --agent-id");
    ship(&site, &["--follow", BUILD_01]).finish().failure(2, "only plain UTF-8 text");
    assert_eq!(site.read(&site.topics.raw), []);
    let site = Stack::shared().empty_site();
    ship(&site, &["--agent-id", AGENT, BUILD_01]).finish().failure(1, "provstream init");
}

fn append(path: &Path, bytes: &[u8]) {
    File::options().create(true).append(true).open(path).unwrap().write_all(bytes).unwrap();
}

#[test]
fn following_survives_rotation_a_kill_and_an_outage() {
    let stack = Stack::private(&["--only", "kafka"]);
    let site = stack.site();
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(File::open(BUILD_01).unwrap()));
    let lines = Vec::from_iter(text.as_ref().unwrap().split_inclusive('\n'));
    // The files end in the middle of an event.
    let mut parts = lines.chunks(lines.len() / 6 + 1).map(|part| part.concat());
    let path = |suffix: &str| site.folder().join(format!("audit.log{suffix}"));
    let mut write = || append(&path(""), parts.next().unwrap().as_bytes());
    let rotate = || {
        for (from, to) in [(".2", ".3"), (".1", ".2"), ("", ".1")] {
            let _ = fs::rename(path(from), path(to));
        }
    };
    let start = || ship(&site, &["--follow", "--agent-id", AGENT]).arg(path("")).start();
    let has_checkpoint = || {
        let folders = fs::read_dir(site.folder().join("state")).unwrap();
        let mut files = folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
        files.any(|file| file.unwrap().path().extension().is_some_and(|it| it == "json"))
    };

    write();
    let mut shipper = start();
    site.read_at_least(&site.topics.raw, 100);
    wait_until("a checkpoint", has_checkpoint);
    rotate();
    write();
    site.read_at_least(&site.topics.raw, 1000);

    // What is read during the outage dies with the shipper, unacknowledged.
    stack.kill("kafka");
    write();
    shipper.wait_for_log("cannot reach Kafka");
    rotate();
    write();
    std::thread::sleep(std::time::Duration::from_secs(2));
    shipper.kill();
    rotate();
    write();
    let mut shipper = start();
    shipper.wait_for_log("waiting for it");
    stack.start("kafka");
    write();

    let expected = raw_events();
    let first_of_each = || {
        let mut seen = HashSet::new();
        let sent = values(site.read(&site.topics.raw)).into_iter();
        Vec::from_iter(sent.filter(|event| seen.insert(event[..18].to_vec())))
    };
    wait_until("every event", || first_of_each().len() >= expected.len());
    let sent = first_of_each();
    assert_eq!(sent.len(), expected.len());
    for (sent, expected) in sent.iter().zip(&expected) {
        assert_eq!(ProvenanceEvent::decode(&sent[..]), ProvenanceEvent::decode(&expected[..]));
    }
    shipper.stop().success();
}
