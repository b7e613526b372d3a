//! Changelogs that released builds wrote must open for ever, and one that cannot be read must stop
//! its partition.

use std::time::Duration;

use provstream_proto::IdentifierBehavior::Required;
use provstream_proto::{IdentityOp, IdentityScope, ProvenanceEvent, ProvenanceObject};

use super::cluster::{Cluster, simulate, wait_until};
use super::model;
use super::workload::{Input, START, agent, simple};
use crate::inspect::{ActorPath, State};
use crate::log::embedded::{Entry, Topic};
use crate::{RestartError, Settings, explain_changelog_record};

/// Lines of a key and its value in hex: what was left after the first `WRITTEN` records of `story`.
const VERSION_1: &str = include_str!("../../fixtures/changelog-v1.txt");
const WRITTEN: usize = 6;

/// Its end needs every kind of record: a live identity, a tie, a lost key, the boot and the cursor.
fn story() -> Vec<Input> {
    use IdentityOp::*;
    let socket = ProvenanceObject::new("Ip", Unify, IdentityScope::TrackRelatedObject)
        .identified_by("port", 80u32, Required, 0);
    let steps = [
        (10, 7, Create, true),
        (20, 8, Create, false),
        (40, 8, Destroy, false),
        (50, 8, Create, false),
        (70, 7, Unify, true),
        (60, 9, Unify, false),
        (30, 8, Unify, false),
        (80, 8, Unify, true),
        (90, 7, Destroy, false),
        (95, 9, Unify, true),
    ];
    let input = steps.map(|(time, pid, op, with_socket)| {
        let mut event = ProvenanceEvent { boot_id: 3, ..simple(agent(2), time, pid) };
        event.source.as_mut().unwrap().set_identity_op(op);
        event.destination = with_socket.then(|| socket.clone());
        Input::of(event, START)
    });
    input.into()
}

fn fixture() -> Vec<Entry> {
    let entry = |line: &str| {
        let (key, value) = line.split_once(' ').unwrap();
        Entry::new(0, Some(key.as_bytes()), Some(&hex::decode(value).unwrap()))
    };
    VERSION_1.lines().map(entry).collect()
}

fn cluster_with(changelog: Vec<Entry>) -> Cluster {
    let cluster = Cluster::new(Settings { buffer_limit: 1, ..Settings::default() });
    changelog.into_iter().for_each(|entry| _ = cluster.log.append(Topic::Changelog, 0, entry));
    cluster.send(&story());
    cluster
}

#[test]
fn a_changelog_of_version_1_carries_on_where_it_stopped() {
    simulate(async {
        let cluster = cluster_with(fixture());
        let _node = cluster.start_node();
        cluster.drain().await;
        let expected = model::expect(&story(), &cluster.settings);
        // One event was still buffered.
        assert_eq!(cluster.output()[&agent(2)], expected.output[&agent(2)][WRITTEN - 1..]);
        assert_eq!(cluster.identities(), expected.live);
    });
}

#[test]
fn every_kind_of_record_can_be_explained() {
    let explain = |it: &Entry| {
        explain_changelog_record(it.key.as_deref(), it.value.as_deref()).unwrap().to_string()
    };
    let shown: String = fixture().iter().map(explain).collect();
    for part in [
        r#""properties":{"port":80}"#,
        r#""lost_at":40"#,
        r#""boot_id":3"#,
        r#""taken_to":6"#,
        r#""watermark":4"#,
    ] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
}

#[test]
fn a_newer_or_corrupt_record_stops_its_partition_and_no_other() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, _); 2] =
        [(|value| value[0] = 2, "format version 2"), (|value| _ = value.pop(), "corrupt")];
    for (at, (damage, words)) in (0..fixture().len()).flat_map(|at| damages.map(|it| (at, it))) {
        simulate(async {
            let mut changelog = fixture();
            let mut value = changelog[at].value.take().unwrap().into_vec();
            damage(&mut value);
            changelog[at].value = Some(value.into());
            let cluster = cluster_with(changelog);
            cluster.send([&Input::of(simple(agent(1), 0, 7), START)]);
            let node = cluster.start_node();
            wait_until("the other partition is done", || !cluster.output().is_empty()).await;
            tokio::time::sleep(Duration::from_secs(60)).await;

            assert!(cluster.output().keys().eq([&agent(1)]) && node.inspector.unready().is_some());
            let Err(RestartError::Failed(actor)) =
                node.inspector.restart(ActorPath::Partition(0)).await
            else {
                panic!()
            };
            let reason = actor.last_failure.unwrap().reason;
            assert!(actor.state == State::Failed && reason.contains(words), "{reason}");
        });
    }
}
