//! The state machines alone, against the model.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use prost::Message;
use provstream_proto::IdentifierBehavior::{Optional, Required};
use provstream_proto::{IdentityOp, IdentityScope, ProvenanceEvent, ProvenanceObject};
use rand::prelude::*;
use uuid::Uuid;

use super::cluster::assert_same_output;
use super::seeds::for_each_seed;
use super::workload::{Input, agent, simple};
use super::{model, workload};
use crate::agent::{Agent, Rules};
use crate::event::admit;
use crate::identity::Resolver;
use crate::order::Cursor;
use crate::position::Position;
use crate::{Offline, Settings};

fn new_agent(id: Uuid, settings: &Settings) -> Agent {
    let rules = Rules::of(settings, Some(Duration::from_secs(24 * 3600)));
    Agent::new(id, rules, Cursor::default(), Resolver::new(id))
}

fn give(agent: &mut Agent, value: &[u8], at: Position) {
    let mut body = Vec::new();
    let (_, event) = admit(value, at, &mut body).unwrap();
    agent.take(&event, &body);
}

fn emitted(agent: &mut Agent) -> Vec<ProvenanceEvent> {
    agent.take_emission(true).events.iter().map(|it| ProvenanceEvent::decode(it).unwrap()).collect()
}

#[test]
fn an_agent_follows_the_rules_however_it_is_batched_and_woken() {
    let (rebases, late, placeholders) = (Cell::new(0), Cell::new(0), Cell::new(0));
    for_each_seed(5, |rng| {
        let (settings, input) = (workload::settings(rng), workload::random_input(rng, 1500, false));
        let (mut agents, mut output) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let mut collect =
            |id, agent: &mut Agent| output.entry(id).or_default().extend(emitted(agent));
        let mut positions = [Position::default(); 2];
        for Input { partition, entry, event } in &input {
            let at = &mut positions[*partition as usize];
            at.log_time = at.log_time.max(entry.timestamp);
            if let Some(event) = event {
                let id = Uuid::from_slice(&event.agent_id).unwrap();
                let agent = agents.entry(id).or_insert_with(|| new_agent(id, &settings));
                give(agent, entry.value.as_ref().unwrap(), *at);
            }
            at.offset += 1;
            for (&id, agent) in &mut agents {
                if workload::partition_of(id) == *partition && rng.random_ratio(1, 10) {
                    agent.advance(at.offset, at.log_time);
                    collect(id, agent);
                }
            }
        }
        for (id, mut agent) in agents {
            agent.release_down_to(0);
            collect(id, &mut agent);
        }

        let expected = model::expect(&input, &settings);
        assert_same_output(output, &expected);
        rebases.update(|sum| sum + expected.rebases);
        for source in
            expected.output.values().flatten().filter(|it| it.late).flat_map(|it| &it.source)
        {
            late.update(|sum| sum + 1);
            placeholders.update(|sum| sum + u64::from(source.persistent_identifier == [0; 16]));
        }
    });
    if std::env::var("SEED").is_err() {
        assert!(rebases.get() > 0 && placeholders.get() > 0 && late.get() > placeholders.get());
    }
}

fn resolve(events: impl IntoIterator<Item = ProvenanceEvent>) -> Vec<ProvenanceEvent> {
    let mut offline = Offline::new(&Settings { buffer_limit: 1, ..Settings::default() });
    let decode = |bytes: &[u8]| ProvenanceEvent::decode(bytes).unwrap();
    let mut output = Vec::new();
    for event in events {
        output.extend(offline.push(&event.encode_to_vec()).unwrap().iter().map(decode));
    }
    while let Some(rest) = offline.finish() {
        output.extend(rest.iter().map(decode));
    }
    output
}

fn source_id(event: &ProvenanceEvent) -> Uuid {
    Uuid::from_slice(&event.source.as_ref().unwrap().persistent_identifier).unwrap()
}

#[test]
fn a_late_write_belongs_to_the_process_that_had_the_pid_then() {
    let at = |time, op: IdentityOp| {
        let mut event = simple(agent(1), time, 4312);
        event.source.as_mut().unwrap().set_identity_op(op);
        event
    };
    use IdentityOp::*;
    let steps = [
        at(10, Create),
        at(30, Destroy),
        at(40, Create),
        at(50, Unify),
        at(20, Unify),
        at(5, Unify),
        at(6, Unify),
    ];
    let ids: BTreeMap<_, _> =
        resolve(steps).iter().map(|it| (it.timestamp, (source_id(it), it.late))).collect();
    let old = Uuid::new_v5(&agent(1), &[&Uuid::from_u128(10).as_bytes()[..], b"s"].concat());
    assert_eq!([ids[&10], ids[&20], ids[&30]], [(old, false), (old, true), (old, false)]);
    assert_eq!((ids[&40], ids[&5]), (ids[&50], ids[&6]));
    assert!(ids[&40].0 != old && ids[&5].0 != old && ids[&5].0 != ids[&40].0);
}

#[test]
fn a_long_chain_of_related_objects_ends_without_recursion() {
    let link = |number: u64, op| {
        ProvenanceObject::new("Link", op, IdentityScope::TrackRelatedObject)
            .identified_by("n", number, Required, 0)
    };
    let event = |place, source, destination| ProvenanceEvent {
        source: Some(source),
        destination,
        ..simple(agent(1), place, 0)
    };
    let (length, unify) = (50_000, IdentityOp::Unify);
    let chain =
        (0..length).map(|n| event(n, link(n, unify), n.checked_sub(1).map(|n| link(n, unify))));
    let after = [
        event(length, link(0, IdentityOp::Destroy), None),
        event(length + 1, link(length - 1, unify), None),
    ];
    let output = resolve(chain.chain(after));
    assert_ne!(source_id(&output[length as usize - 1]), source_id(output.last().unwrap()));
}

#[test]
fn what_an_identity_learns_is_bounded() {
    let (mut agent, mut ids) = (new_agent(agent(1), &Settings::default()), Vec::new());
    for place in 0..200 {
        let mut event = simple(workload::agent(1), place, 7);
        event.source = event
            .source
            .map(|it| it.identified_by(&place.to_string(), "x".repeat(9000), Optional, 0));
        give(&mut agent, &event.encode_to_vec(), Position { offset: place as i64, log_time: 0 });
        agent.release_down_to(0);
        let emission = agent.take_emission(true);
        assert!(emission.changes.iter().all(|it| it.value.as_ref().unwrap().len() < 70_000));
        ids.push(source_id(
            &ProvenanceEvent::decode(emission.events.iter().next().unwrap()).unwrap(),
        ));
    }
    ids.dedup();
    assert_eq!(ids.len(), 1);
}

#[test]
fn a_replay_releases_nothing_until_it_has_read_past_the_cursor() {
    let (id, settings) = (agent(1), Settings::default());
    let cursor = Cursor { taken_to: 2, ..Cursor::default() };
    let mut agent = Agent::new(id, Rules::of(&settings, None), cursor, Resolver::new(id));
    for (offset, time) in [(0, 20), (1, 10)] {
        let (value, at) = (simple(id, time, 7).encode_to_vec(), Position { offset, log_time: 0 });
        give(&mut agent, &value, at);
        agent.release_down_to(0);
    }
    let times = Vec::from_iter(emitted(&mut agent).iter().map(|event| event.agent_monotonic_time));
    assert_eq!(times, [10, 20]);
}
