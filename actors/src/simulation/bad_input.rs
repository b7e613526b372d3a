//! Bad records, floods, and a RawEvents that changes under the processor.

use std::time::Duration;

use bytesize::ByteSize;
use prost::Message;
use provstream_proto::IdentifierBehavior::Required;
use provstream_proto::{ProvenanceEvent, ProvenanceObject};
use tokio::time::sleep;

use super::cluster::{Cluster, simulate, wait_until};
use super::model;
use super::workload::{Input, START, agent, simple};
use crate::inspect::ActorPath;
use crate::log::embedded::{Entry, Topic};
use crate::state::RecordKey;
use crate::{MAX_EVENT_BYTES, Settings};

const HOUR: i64 = 3_600_000;

fn events(host: u128, places: std::ops::Range<u64>, time: i64) -> Vec<Input> {
    places.map(|place| Input::of(simple(agent(host), place, place), time)).collect()
}

#[test]
fn each_bad_record_is_rejected_once_with_its_reason() {
    let good = simple(agent(2), 0, 7);
    let changed = |change: &dyn Fn(&mut ProvenanceEvent)| {
        let mut event = good.clone();
        change(&mut event);
        Some(event.encode_to_vec())
    };
    let source = |change: &dyn Fn(ProvenanceObject) -> ProvenanceObject| {
        changed(&|it| it.source = it.source.take().map(change))
    };
    let cases = [
        (None, "has no value"),
        (Some(b"\x3a\x05abc".to_vec()), "ends in the middle of a field"),
        (Some(vec![0x7b; 1000]), "nested more than 64 deep"),
        (changed(&|it| it.event_id.clear()), "event_id is missing"),
        (changed(&|it| it.agent_id.truncate(3)), "agent_id is missing, or is not a UUID"),
        (changed(&|it| it.agent_id.reverse()), "key is not its agent_id"),
        (changed(&|it| it.source = None), "neither a source nor a destination"),
        (changed(&|it| it.event_type = "x".repeat(2 * MAX_EVENT_BYTES)), "the limit is 900000"),
        (source(&|it| ProvenanceObject { identity_op: 3, ..it }), "identity_op 3 is not known"),
        (
            source(&|it| ProvenanceObject { identity_scope: -1, ..it }),
            "identity_scope -1 is not known",
        ),
        (
            changed(&|it| it.properties.entry("a".into()).or_default().identifier_behavior = 4),
            "identifier_behavior 4",
        ),
        (source(&|it| (0..256).fold(it, |it, n| it.with(&n.to_string(), true))), "257 properties"),
        (
            source(&|it| it.identified_by("path", "x".repeat(17_000), Required, 1)),
            "the limit is 16384",
        ),
    ];
    simulate(async {
        let (cluster, key) = (Cluster::new(Settings::default()), agent(2).to_string());
        let send = |value: Option<&[u8]>| {
            cluster.log.append(Topic::Raw, 0, Entry::new(START, Some(key.as_bytes()), value))
        };
        // This one has a frame and an unknown field, and holds the watermark below the rejects.
        let framed = [b"\0\0\0\0\x07\0", &good.encode_to_vec()[..], b"\xf8\x07\x2a"].concat();
        send(Some(&framed));
        cases.iter().for_each(|(value, _)| _ = send(value.as_deref()));
        let node = cluster.start_node();
        wait_until("the rejects are committed", || !cluster.rejected().is_empty()).await;
        node.inspector.restart(ActorPath::Partition(0)).await.unwrap();
        cluster.drain().await;

        let rejected = cluster.rejected();
        assert_eq!(rejected.len(), cases.len());
        for ((_, reason), (_, words)) in rejected.iter().zip(&cases) {
            assert!(reason.contains(words), "{reason}");
        }
        let longest = cluster
            .committed(Topic::Rejected)
            .iter()
            .flat_map(|it| &it.value)
            .map(|it| it.len())
            .max();
        assert_eq!(longest, Some(MAX_EVENT_BYTES));
        let [Entry { value: Some(output), .. }] = &cluster.committed(Topic::Processed)[..] else {
            panic!()
        };
        assert!(output.starts_with(&framed));
    });
}

#[test]
fn a_flood_of_new_agents_gives_way_before_known_hosts() {
    simulate(async {
        let limit = ByteSize::kib(200);
        let cluster = Cluster::new(Settings {
            max_buffered_bytes: limit,
            max_state_bytes: limit,
            ..Settings::default()
        });
        let mut known = events(2, 0..100, START);
        known.extend(events(2, 200..400, START + HOUR));
        cluster.send(&known);
        let node = cluster.start_node();
        for host in (100..1100).step_by(2) {
            cluster.send(&events(host, 0..20, START + HOUR));
            sleep(Duration::from_millis(10)).await;
        }
        let stragglers = events(2, 100..200, START + HOUR);
        cluster.send(&stragglers);
        cluster.drain().await;

        known.extend(stragglers);
        let expected = model::expect(&known, &cluster.settings);
        assert_eq!(cluster.output()[&agent(2)], expected.output[&agent(2)]);
        assert!(cluster.identities().is_superset(&expected.live));
        let totals = node.inspector.totals();
        assert!(totals.committed.released_early > 0 && totals.committed.evicted_for_memory > 0);
        assert_eq!(totals.committed.emitted, 10_400);
        let state_bytes = || node.inspector.totals().state_bytes as u64;
        wait_until("the state is within its limit", || state_bytes() <= limit.0).await;
    });
}

#[test]
fn an_agent_that_has_been_silent_since_it_was_restored_gives_way_too() {
    simulate(async {
        let mut cluster = Cluster::new(Settings::default());
        cluster.send(&events(2, 0..1000, START));
        let node = cluster.start_node();
        cluster.drain().await;
        drop(node);
        cluster.settings.max_state_bytes = ByteSize::kib(10);
        let _node = cluster.start_node();
        wait_until("most of its identities have ended", || cluster.identities().len() < 100).await;
    });
}

#[test]
fn at_the_limit_on_agents_only_one_that_has_long_been_silent_makes_room() {
    simulate(async {
        let cluster = Cluster::new(Settings { max_agents_per_partition: 2, ..Settings::default() });
        let _node = cluster.start_node();
        let send = async |host, place, hours| {
            cluster.send(&events(host, place..place + 1, START + hours * HOUR));
            cluster.drain().await;
            sleep(Duration::from_secs(15)).await;
        };
        send(2, 0, 0).await;
        send(2, 1, 1).await;
        send(4, 2, 1).await;
        send(6, 3, 1).await;
        send(2, 4, 3).await;
        send(6, 5, 3).await;
        let [((0, 3), reason)] = &cluster.rejected()[..] else {
            panic!("{:?}", cluster.rejected())
        };
        assert!(reason.contains("max_agents_per_partition"));
        let mut agents: Vec<_> = cluster.identities().into_iter().map(|(agent, _)| agent).collect();
        agents.dedup();
        assert_eq!(agents, [agent(2), agent(6)]);
    });
}

#[test]
fn an_agent_with_nothing_left_is_forgotten() {
    simulate(async {
        let cluster = Cluster::new(Settings {
            identity_retention: Duration::from_secs(60),
            ..Settings::default()
        });
        let node = cluster.start_node();
        cluster.send(events(2, 0..10, START).iter().chain(&events(4, 0..1, START + 25 * HOUR)));
        cluster.drain().await;
        let of_agent = |key: &RecordKey| matches!(key, RecordKey::Agent(id, _) if *id == agent(2));
        wait_until("its records are tombstoned", || !cluster.state().iter().any(of_agent)).await;
        assert_eq!(node.inspector.find_agents("", 9).len(), 1);
    });
}

#[test]
fn a_new_raw_topic_is_read_from_its_start_with_the_identities_kept() {
    for refill in [5, 50] {
        simulate(async {
            let cluster = Cluster::new(Settings::default());
            let by_one_process = |place| Input::of(simple(agent(2), place, 7), START);
            let _node = cluster.start_node();
            cluster.send(&Vec::from_iter((0..20).map(by_one_process)));
            cluster.drain().await;
            cluster.log.replace_input();
            cluster.send(&Vec::from_iter((20..20 + refill).map(by_one_process)));
            cluster.drain().await;
            let output = &cluster.output()[&agent(2)];
            assert!(output.iter().map(|it| it.timestamp).eq(0..20 + refill));
            assert!(output.iter().all(|it| it.source == output[0].source));
        });
    }
}

#[test]
fn events_that_retention_removed_are_counted() {
    simulate(async {
        let (cluster, input) = (Cluster::new(Settings::default()), events(2, 0..30, START));
        cluster.send(&input[..10]);
        let node = cluster.start_node();
        cluster.drain().await;
        drop(node);
        sleep(Duration::from_secs(1)).await;
        cluster.send(&input[10..]);
        cluster.log.remove_before(Topic::Raw, 0, 17);
        let node = cluster.start_node();
        cluster.drain().await;
        assert_eq!((node.inspector.totals().lost, cluster.output()[&agent(2)].len()), (7, 23));
    });
}
