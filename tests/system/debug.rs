//! The debug endpoint and its clients, on a node that runs against Kafka.

use std::sync::{Arc, mpsc};
use std::thread;

use provstream::config::DebugConfig;
use provstream::debug;
use provstream_actors::log::embedded::{EmbeddedLog, Entry, Topic};
use provstream_actors::{Processor, Settings};
use provstream_proto::IdentifierBehavior::Required;
use provstream_proto::{IdentityOp, IdentityScope, ProvenanceObject};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::browse::{Transactions, event};
use crate::support::{
    Endpoint, Process, Role, Run, Site, Stack, assert_contains, provstream, wait_for, wait_until,
};

const AGENTS: u128 = 12;

/// One partition, on which each agent has sent one event.
fn node(flush_timeout: &str) -> (Site, Process, Endpoint) {
    let site = Stack::shared().site_with_partitions(1);
    site.set(Role::EventProcessor, "processor.flush_timeout", flush_timeout);
    site.set(Role::EventProcessor, "processor.offset_commit_interval", "200ms");
    site.produce(&site.topics.raw, &Vec::from_iter((1..=AGENTS).map(|agent| event(agent, 0))));
    let mut process = site.command(Role::EventProcessor, &["run"]).start();
    let node = Endpoint(process.url());
    node.once("GET debug/agents", "the agents", |all| all.get(AGENTS as usize - 1).is_some());
    (site, process, node)
}

fn agent(number: u128) -> String {
    format!("partition/0/agent/{}", Uuid::from_u128(number))
}

fn paths(actors: &Value) -> Vec<&str> {
    actors.as_array().unwrap().iter().map(|actor| actor["path"].as_str().unwrap()).collect()
}

#[test]
fn shows_every_actor_and_who_holds_the_watermark() {
    let (site, _process, node) = node("1h");
    let held = |all: &Value| all["actors"][1]["buffered"] == 12 && all["actors"][1]["lag"] == 12;
    let overview = node.once("GET debug/actors", "the buffers", held);
    let own = ["consumer", "partition/0", "partition/0/changelog", "partition/0/commit"];
    assert_eq!(paths(&overview["actors"]), own);
    let names_holder = |it: &Value| it["watermark_held_by"]["agent"] == json!(Uuid::from_u128(1));
    node.once("GET debug/actors/partition/0", "the holder", names_holder);

    let (mut children, mut after) = (Vec::new(), Some(String::new()));
    while let Some(query) = after {
        let page = node.json(&format!("GET debug/actors/partition/0?limit=7{query}"));
        assert_eq!(paths(&page["children"]).len(), 7);
        children.extend(paths(&page["children"]).into_iter().map(str::to_owned));
        after = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert_eq!(children[..2], own[2..]);
    assert_eq!(children[2..], Vec::from_iter((1..=AGENTS).map(agent)));
    assert_eq!(paths(&node.json("GET debug/agents?search=00B")), [agent(11)]);

    let metrics = node.text("GET metrics");
    for line in
        ["provstream_partition_lag{partition=\"0\"} 12\n", "provstream_events_read_total 12\n"]
    {
        assert_contains(&metrics, line);
    }
    assert!(!metrics.contains("0000-"), "{metrics}");
    assert_eq!(node.text("GET readyz"), "ready\n");

    let tree = provstream(&["actors", "--node", &node.0]).succeed();
    assert_contains(&tree, "└─ commit");
    assert_contains(&tree, &format!("by {}", Uuid::from_u128(1)));
    let one = provstream(&["actors", &Uuid::from_u128(2).to_string(), "--json", "--node", &node.0])
        .succeed();
    assert_eq!(serde_json::from_str::<Value>(&one).unwrap()["buffered"], 1);
    let group = format!("{}eventprocessor", site.prefix);
    assert_contains(&site.command(Role::ThroughputMon, &["groups", &group]).succeed(), "Stable");
}

#[test]
fn restarts_of_every_kind_lose_nothing_and_cause_no_rebalance() {
    let (site, _process, node) = node("2s");
    let rebalances = node.json("GET debug/actors")["rebalances"].clone();
    let restarted = node.json(&format!("POST debug/actors/{}/restart", agent(3)));
    assert_eq!((&restarted["state"], &restarted["restarts"]), (&json!("running"), &json!(1)));
    let family = node.json("GET debug/actors/partition/0");
    let everyone = family["children"].as_array().unwrap().iter().chain([&family]);
    assert_eq!(everyone.filter(|actor| actor["restarts"] != 0).count(), 1, "{family}");

    let writer = site.writer(&site.topics.raw);
    let kinds =
        ["partition/0/changelog", "partition/0/commit", "partition/0", "consumer", &agent(5)];
    for (number, path) in (1..).zip(kinds) {
        (1..=AGENTS).for_each(|agent| writer.send_event(&event(agent, number)));
        writer.flush();
        let said = provstream(&["restart", path, "--node", &node.0]).succeed();
        assert_contains(&said, &format!("{path} runs again"));
    }
    let sent = AGENTS as usize * (kinds.len() + 1);
    let done = |all: &Value| all["actors"][1]["committed_offset"] == sent;
    assert_eq!(node.once("GET debug/actors", "the last commit", done)["rebalances"], rebalances);
    let output = site.read_at_least(&site.topics.processed, sent);
    let mut ids = Vec::from_iter(output.iter().map(|record| record.event().event_id));
    ids.sort();
    ids.dedup();
    assert_eq!((output.len(), ids.len()), (sent, sent));
    assert_eq!(paths(&node.json("GET debug/restarts"))[..2], [&agent(5), "consumer"]);
    assert_contains(
        &node.text("GET metrics"),
        "provstream_actor_restarts_total{cause=\"operator\"} 6\n",
    );
}

#[test]
fn wrong_requests_say_what_is_right_and_other_origins_get_nothing() {
    let (_site, _process, node) = node("1h");
    for path in ["partition/9", "partition/x", "supervisor", &agent(99)] {
        for line in
            [format!("GET debug/actors/{path}"), format!("POST debug/actors/{path}/restart")]
        {
            let (status, body) = node.call(&line, &[], "");
            assert_eq!(status, 404, "{line}");
            assert_contains(&body, "partition/N/agent/UUID");
        }
    }
    for query in ["limit=10001", "limit=x", "after=x", "after=partition/1/commit"] {
        assert_eq!(node.call(&format!("GET debug/actors/partition/0?{query}"), &[], "").0, 400);
    }
    assert_eq!(node.call("GET debug/actors/consumer/restart", &[], "").0, 404);
    for header in [("origin", "http://other.test"), ("host", "rebound.test")] {
        for line in ["GET debug/actors", "POST debug/actors/consumer/restart"] {
            assert_eq!(node.call(line, &[header], "").0, 403, "{line} {header:?}");
        }
    }
    assert_eq!(node.json("GET debug/restarts"), json!([]));
    let restart = |path| provstream(&["restart", path, "--node", &node.0]).finish();
    restart("partition/9").failure(1, "no such actor");
    restart("partition").failure(2, "partition/N/commit");
}

#[test]
fn a_token_is_needed_beyond_loopback_and_clients_send_it() {
    let site = Stack::shared().site_with_partitions(1);
    let mut open = site.command(Role::EventProcessor, &["run"]);
    open.env("PROVSTREAM_DEBUG__LISTEN", "0.0.0.0:0").finish().failure(2, "set [debug] token");

    site.set(Role::EventProcessor, "debug.token", "sesame");
    let mut process = site.command(Role::EventProcessor, &["run"]).start();
    let node = Endpoint(process.url());
    wait_until("readiness", || node.call("GET readyz", &[], "").0 == 200);
    let restart = ["restart", "consumer", "--node", &node.0];
    provstream(&restart).finish().failure(2, "wants its token");
    site.command(Role::EventProcessor, &restart).succeed();
    assert!(!process.stop().stderr.contains("sesame"));
    provstream(&restart).finish().failure(1, "no node answers");
}

#[test]
fn tail_decodes_every_kind_of_changelog_record() {
    let (site, _process, node) = node("100ms");
    for (number, op, path) in [
        (1, IdentityOp::Create, "/kept"),
        (2, IdentityOp::Create, "/gone"),
        (3, IdentityOp::Destroy, "/gone"),
    ] {
        let file = ProvenanceObject::new("File", op, IdentityScope::Persistent);
        let mut event = event(1, number);
        event.destination = Some(file.identified_by("path", path, Required, 0));
        site.produce(&site.topics.raw, [&event]);
        let done = |it: &Value| it["committed_offset"] == AGENTS as u64 + number;
        node.once("GET debug/actors/partition/0", "the commit", done);
    }
    wait_until("every kind of record", || {
        let text =
            site.command(Role::Admin, &["tail", "IdentityChangelog", "--from", "start"]).succeed();
        assert!(!text.contains("undecodable"), "{text}");
        let kinds = ["id", "boot", "ended", "cursor", "mark", "tombstone"];
        text.contains("\"/kept\"")
            && kinds.iter().all(|kind| text.contains(&format!("\"kind\":\"{kind}\"")))
    });
}

#[test]
fn answers_while_a_partition_restores() {
    let site = Stack::shared().site_with_partitions(1);
    // A restore must read past this, and cannot while it is open.
    let obstacle = Transactions::on(&site, &site.topics.changelog);
    obstacle.begin(0..1);
    let mut process = site.command(Role::EventProcessor, &["run"]).start();
    let node = Endpoint(process.url());
    let stalled = |all: &Value| all["actors"][1]["restore"]["end"] == 1;
    assert_eq!(
        node.once("GET debug/actors", "the restore", stalled)["actors"][1]["state"],
        "restoring"
    );
    let (status, reason) = node.call("GET readyz", &[], "");
    assert_eq!((status, &reason[..]), (503, "not ready: partition/0 is not running\n"));
    assert_eq!(node.text("GET healthz"), "alive\n");
    assert_contains(
        &node.text("GET metrics"),
        "provstream_partition_restore_remaining{partition=\"0\"} 1\n",
    );
    obstacle.abort();
    wait_until("readiness", || node.call("GET readyz", &[], "").0 == 200);
}

#[test]
fn answers_while_an_actor_is_stuck_and_names_it() {
    let log = EmbeddedLog::new(1);
    log.append(Topic::Raw, 0, Entry::default());
    let ((started, inspector), member) = (mpsc::channel(), log.clone());
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let tree = thread::spawn(move || {
        actix::System::new().block_on(async {
            let processor = Processor::start(Arc::new(member.join()), Settings::default());
            started.send(processor.inspector()).unwrap();
            processor.run_until(async { _ = stopped.await }).await
        })
    });
    let config = DebugConfig { listen: "127.0.0.1:0".to_owned(), token: None };
    let server = debug::serve(debug::bind(&config).unwrap(), inspector.recv().unwrap()).unwrap();
    let node = Endpoint(server.url());
    node.once("GET debug/actors/", "a first read", |all| all["totals"]["read"] == 1);
    // The log is locked while it is read, so the next actor to touch it hangs.
    log.read(Topic::Raw, 0, 0, |_, _| {
        let tree = wait_for("a stuck actor", || {
            Some(provstream(&["actors", "--node", &node.0]).succeed())
                .filter(|it| it.contains("STUCK"))
        });
        assert_contains(&node.text("GET metrics"), "provstream_stuck_actors 1\n");
        assert_eq!(tree.matches("STUCK").count(), 1, "{tree}");
        false
    });
    wait_until("it to go on", || node.text("GET metrics").contains("provstream_stuck_actors 0\n"));
    drop(stop);
    tree.join().unwrap().unwrap();
}
