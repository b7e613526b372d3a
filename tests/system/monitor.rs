//! The monitor, over HTTP. Its page is tested in tests/browser.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::browse::{Transactions, event};
use crate::support::{Endpoint, Process, Role, Run, Site, Stack, assert_contains};

fn start(site: &Site, args: &[&str]) -> (Process, Endpoint) {
    let mut process = site.command(Role::ThroughputMon, &["monitor"]).args(args).start();
    let endpoint = Endpoint(process.url());
    (process, endpoint)
}

fn switch(monitor: &Endpoint, topic: &str) -> (u16, String) {
    monitor.call("PUT api/topic", &[], &json!({ "topic": topic }).to_string())
}

fn after_counting(monitor: &Endpoint, events: u64) -> Value {
    let enough = |report: &Value| report["total"]["events"].as_u64() >= Some(events);
    let report = monitor.once("GET api/rates", "the count", enough);
    assert_eq!(report["total"]["events"], events);
    report
}

#[test]
fn counts_new_committed_records_and_leaves_no_trace() {
    let site = Stack::shared().site();
    let transactions = Transactions::on(&site, &site.topics.processed);
    transactions.begin(0..50);
    transactions.commit();
    let (_process, monitor) = start(&site, &["--topic", "ProcessedEvents"]);
    transactions.begin(0..20);
    transactions.abort();
    transactions.begin(0..7);
    transactions.commit();
    let report = after_counting(&monitor, 7);
    // Later seconds settle only if the trailing marker is stepped over.
    let seconds = report["history"].as_array().unwrap().len();
    monitor.once("GET api/rates", "two more seconds", |later| {
        later["history"].get(seconds + 1).is_some()
    });
    after_counting(&monitor, 7);
    let metric =
        format!("provstream_monitor_events_total{{topic=\"{}\"}} 7", site.topics.processed);
    assert_contains(&monitor.text("GET metrics"), &metric);
    let group = format!("{}provstream-browser", site.prefix);
    site.command(Role::Admin, &["groups", &group]).finish().failure(1, "there is no group");
}

#[test]
fn says_so_while_it_is_behind() {
    let site = Stack::shared().site();
    let (_process, monitor) = start(&site, &["--topic", "ProcessedEvents"]);
    let transactions = Transactions::on(&site, &site.topics.processed);
    transactions.begin(0..30);
    let report = monitor.once("GET api/rates", "the warning", |report| report["state"] == "behind");
    assert_eq!((&report["rates"], &report["total"]["events"]), (&Value::Null, &json!(0)));
    assert_eq!(monitor.call("GET readyz", &[], "").0, 503);
    transactions.commit();
    // They were written long ago, so they are no part of the current rate.
    let report = after_counting(&monitor, 30);
    assert_eq!(report["rates"]["events_per_second"], 0.0, "{report}");
}

#[test]
fn a_switch_reaches_every_stream_and_a_refused_one_changes_nothing() {
    let site = Stack::shared().site();
    let (process, monitor) = start(&site, &[]);
    let open_stream = || {
        let mut socket =
            TcpStream::connect(&monitor.0["http://".len()..monitor.0.len() - 1]).unwrap();
        socket.write_all(b"GET /api/live HTTP/1.0\r\n\r\n").unwrap();
        BufReader::new(socket)
    };
    let streams = [open_stream(), open_stream()];
    site.produce(&site.topics.raw, &[event(1, 1), event(2, 1)]);
    after_counting(&monitor, 2);

    for topic in ["IdentityChangelog", "Nothing"] {
        let (status, body) = switch(&monitor, topic);
        assert_eq!(status, 403);
        assert_contains(&body, "user throughputmon has no right (ACL) to read topic");
    }
    for topic in ["", "a\0b", "a b", &"a".repeat(300)] {
        assert_eq!(switch(&monitor, topic).0, 400, "{topic:?}");
    }
    assert_eq!(after_counting(&monitor, 2)["topic"], site.topics.raw);

    assert_eq!(switch(&monitor, "ProcessedEvents").0, 200);
    for stream in streams {
        let mut lines = stream.lines().take(1000).map(Result::unwrap);
        assert!(
            lines.any(|line| line.starts_with("data: ") && line.contains(&site.topics.processed))
        );
    }
    site.produce(&site.topics.raw, &[event(1, 2)]);
    site.produce(&site.topics.processed, &[event(1, 1), event(1, 2), event(1, 3)]);
    after_counting(&monitor, 3);
    let _still_open = open_stream();
    process.stop().success();
}

#[test]
fn messages_are_paged_in_both_directions() {
    let site = Stack::shared().site();
    let events: Vec<_> = (0..300).map(|number| event(u128::from(number % 6), number)).collect();
    site.produce(&site.topics.raw, &events);
    let (_process, monitor) = start(&site, &[]);
    let walk = |from: &str| {
        let agent = Uuid::from_u128(4);
        let first = format!("GET api/messages?topic=RawEvents&agent={agent}&limit=20&from={from}");
        let (mut next, mut numbers) = (Some(first.clone()), Vec::new());
        while let Some(line) = next {
            let page = monitor.json(&line);
            let messages = page["messages"].as_array().unwrap().iter();
            numbers.extend(messages.map(|found| found["value"]["agent_monotonic_time"].as_u64()));
            next = page["more"].as_str().map(|more| format!("{first}&more={more}"));
        }
        numbers
    };
    let expected = (4..300_u16).step_by(6).map(|number| Some(u64::from(number)));
    assert_eq!(walk("start"), Vec::from_iter(expected.clone()));
    assert_eq!(walk("end"), Vec::from_iter(expected.rev()));
    for wrong in ["limit=501", "agent=4", "from=soon", "partition=3", "more=x", "colour=red"] {
        let line = format!("GET api/messages?topic=RawEvents&{wrong}");
        assert_eq!(monitor.call(&line, &[], "").0, 400, "{wrong}");
    }
}

#[test]
fn is_guarded() {
    let site = Stack::shared().site();
    let (_process, monitor) = start(&site, &[]);
    for header in [("origin", "http://other.test"), ("host", "rebound.test")] {
        for line in ["GET api/live", "GET api/messages?topic=RawEvents", "PUT api/topic"] {
            assert_eq!(monitor.call(line, &[header], "").0, 403, "{line} {header:?}");
        }
    }
    assert_contains(&monitor.call("GET api/nothing", &[], "").1, "GET /api/rates");
    site.set(Role::ThroughputMon, "monitor.listen", "0.0.0.0:0");
    site.command(Role::ThroughputMon, &["monitor"]).finish().failure(2, "set [monitor] token");
}

#[test]
fn outlasts_an_outage_and_a_topic_made_anew() {
    let stack = Stack::private(&["--only", "kafka"]);
    let site = stack.site_with_partitions(1);
    let (_process, monitor) = start(&site, &[]);
    let events: Vec<_> = (0..5).map(|number| event(1, number)).collect();
    site.produce(&site.topics.raw, &events);
    after_counting(&monitor, 5);

    stack.stop("kafka");
    let report = monitor.once("GET api/rates", "the outage", |report| report["state"] == "failing");
    assert_contains(report["reason"].as_str().unwrap(), "cannot reach Kafka");
    assert_eq!(report["rates"], Value::Null);
    assert_eq!(monitor.call("GET api/topics", &[], "").0, 503);
    stack.start("kafka");
    site.produce(&site.topics.raw, &events);
    after_counting(&monitor, 10);

    let topics = site.topics.all();
    site.administer(Role::Admin, async |admin, options| {
        admin.delete_topics(&topics, options).await
    })
    .unwrap();
    monitor.once("GET api/rates", "the loss", |report| report["state"] == "failing");
    site.command(Role::Admin, &["init", "--partitions", "1"]).succeed();
    monitor.once("GET api/rates", "a new count", |later| later["since"] != report["since"]);
    site.produce(&site.topics.raw, &events[..3]);
    after_counting(&monitor, 3);
}
