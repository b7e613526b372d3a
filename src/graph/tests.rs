use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use provstream_proto::{
    IdentityOp, IdentityScope, PropertyData, ProvenanceEvent, ProvenanceObject,
};
use uuid::Uuid;

use super::*;

/// Numbers below 10 are processes, those below 20 files, and the rest addresses.
fn object(number: u8) -> ProvenanceObject {
    let object_type = ["Process", "File", "Ip"][usize::from(number / 10)];
    let object = ProvenanceObject::new(object_type, IdentityOp::Unify, IdentityScope::Persistent);
    ProvenanceObject { persistent_identifier: id(number).into(), ..object }
}

fn id(number: u8) -> Uuid {
    Uuid::from_bytes([number; 16])
}

/// `open:` before the type makes it an open. The wall clock runs backward, and must not matter.
fn event(at: usize, (source, kind, destination): (u8, &str, u8)) -> ProvenanceEvent {
    let open = kind.strip_prefix("open:");
    ProvenanceEvent {
        event_id: Uuid::from_u128(at as u128).into(),
        agent_id: Uuid::max().into(),
        agent_monotonic_time: at as u64,
        timestamp: (1_000_000 - at as u64) * 1_000_000_000,
        event_type: open.unwrap_or(kind).to_owned(),
        source: Some(object(source)),
        destination: Some(object(destination)),
        properties: [("open".to_owned(), PropertyData::plain(open.is_some()))].into(),
        ..ProvenanceEvent::default()
    }
}

fn graph_of(events: impl IntoIterator<Item = ProvenanceEvent>) -> MemoryGraph {
    let mut graph = MemoryGraph::default();
    for event in events {
        graph.add(&event.encode_to_vec()).unwrap();
    }
    graph
}

fn story(steps: &[(u8, &str, u8)]) -> MemoryGraph {
    graph_of(steps.iter().enumerate().map(|(at, &step)| event(at, step)))
}

fn node(graph: &MemoryGraph, number: u8) -> Node {
    graph.nodes(&[id(number)]).unwrap().remove(0)
}

fn traced(graph: &MemoryGraph, start: u8, direction: Direction, limits: &Limits) -> Trace {
    trace(graph, node(graph, start), direction, limits).unwrap()
}

fn numbers(trace: &Trace) -> Vec<u8> {
    let numbers = trace.nodes.iter().map(|reached| reached.node.id.as_bytes()[0]);
    Vec::from_iter(BTreeSet::from_iter(numbers))
}

fn causes(graph: &MemoryGraph, start: u8) -> Vec<u8> {
    numbers(&traced(graph, start, Direction::Backward, &Limits::default()))
}

fn effects(graph: &MemoryGraph, start: u8) -> Vec<u8> {
    numbers(&traced(graph, start, Direction::Forward, &Limits::default()))
}

#[test]
fn a_write_after_a_read_is_not_its_cause() {
    let graph = story(&[(1, "FileWrite", 10), (2, "FileRead", 10), (3, "FileWrite", 10)]);
    assert_eq!(causes(&graph, 2), [1, 2, 10]);
    assert_eq!(effects(&graph, 3), [3, 10]);
}

#[test]
fn an_open_lasts_until_its_process_ends() {
    let graph = story(&[
        (1, "open:FileWrite", 10),
        (1, "open:FileRead", 11),
        (2, "FileWrite", 11),
        (1, "ProcessStop", 1),
        (3, "FileWrite", 11),
    ]);
    assert_eq!(causes(&graph, 10), [1, 2, 10, 11]);
    assert_eq!(effects(&graph, 2), [1, 2, 10, 11]);
    assert_eq!(effects(&graph, 3), [3, 11]);
}

#[test]
fn other_clients_of_a_server_are_no_cause() {
    let graph = story(&[(1, "TcpConnect", 20), (2, "TcpConnect", 20), (2, "FileCreate", 10)]);
    assert_eq!(causes(&graph, 10), [2, 10, 20]);
    assert_eq!(causes(&graph, 20), [1, 2, 20]);
}

#[test]
fn each_limit_says_when_it_cut() {
    let graph = story(&[(1, "ProcessStart", 2), (2, "FileWrite", 10), (2, "FileWrite", 11)]);
    let cut = |limits: Limits| {
        let trace = traced(&graph, 1, Direction::Forward, &limits);
        (numbers(&trace), print::cuts(&trace).concat())
    };
    let all = Limits::default;
    assert_eq!(
        cut(Limits { depth: 2, nodes: 4, edges: 2, ..all() }),
        (vec![1, 2, 10, 11], "".into())
    );
    for (limits, kept, advice) in [
        (Limits { depth: 1, ..all() }, vec![1, 2], "--depth"),
        (Limits { nodes: 3, ..all() }, vec![1, 2, 10], "--max-nodes"),
        (Limits { edges: 1, ..all() }, vec![1, 2, 10], "--max-edges"),
    ] {
        let (nodes, said) = cut(limits);
        assert_eq!(nodes, kept);
        assert!(said.contains(advice), "{said}");
    }
    assert_eq!(cut(Limits { types: vec!["process".into()], ..all() }).0, [1, 2]);
    assert_eq!(cut(Limits { skip: vec!["filewrite".into()], ..all() }).0, [1, 2]);
    let period = Period { since: node(&graph, 10).first_seen, ..Period::ALL };
    assert_eq!(cut(Limits { period, ..all() }).0, [1, 2, 10]);
}

fn naming(at: usize, path: &str) -> ProvenanceEvent {
    let destination = Some(object(10).with("path", path));
    ProvenanceEvent { destination, ..event(at, (1, "FileRename", 10)) }
}

#[test]
fn a_late_event_adds_a_name_but_replaces_nothing() {
    let late = ProvenanceEvent { late: true, ..naming(1, "/b") };
    let graph = graph_of([naming(0, "/a"), naming(2, "/C"), late, event(3, (1, "FileRead", 10))]);
    let found = graph.find(&Search::new(Term::Text("/c".into()))).unwrap();
    assert_eq!(found[0].names, ["/a", "/C", "/b"]);
    assert_eq!(found[0].name().unwrap(), "/C");
}

#[test]
fn a_node_cannot_grow_without_end() {
    let graph = graph_of((0..1100).map(|at| {
        let object = object(10).with("path", format!("/{at}")).with(&format!("x{at}"), 1u32);
        ProvenanceEvent { destination: Some(object), ..naming(at, "") }
    }));
    let file = node(&graph, 10);
    assert_eq!((file.names.len(), file.properties.len()), (1000, 512));
    assert_eq!(file.name().unwrap(), "/1099");
    let long = |at| naming(at, &at.to_string().repeat(400_000));
    assert_eq!(node(&graph_of((0..5).map(long)), 10).names.len(), 2);
}

#[test]
fn names_stay_text_in_a_tree_and_in_dot() {
    let graph = graph_of([naming(0, "\x1b[2J\"];\n\\N&lt;")]);
    let trace = traced(&graph, 1, Direction::Forward, &Limits::default());
    let (mut tree, mut dot) = (Vec::new(), Vec::new());
    print::tree(&trace, &mut tree).unwrap();
    print::dot(&trace, &mut dot).unwrap();
    assert_eq!(
        str::from_utf8(&tree).unwrap().lines().nth(1).unwrap(),
        r#"└─ File \u{1b}[2J"];\n\N&lt;  [0a0a0a0a-0a0a]  FileRename 1970-01-12T13:46:40.000Z"#
    );
    let label = r#"[label="File\n\\u{1b}[2J\"];\\n\\N&amp;lt;", shape=ellipse];"#;
    assert!(str::from_utf8(&dot).unwrap().contains(label));
}

/// Type, whether information goes to the destination, whether it goes to the source, and whether
/// it lasts.
const KINDS: [(&str, bool, bool, bool); 9] = [
    ("ProcessStart", true, false, false),
    ("FileWrite", true, false, false),
    ("FileRead", false, true, false),
    ("DnsQueryComplete", true, true, false),
    ("open:FileWrite", true, false, true),
    ("open:FileRead", false, true, true),
    ("TcpConnect", true, true, true),
    ("ProcessStop", true, false, false),
    ("Information", false, false, false),
];

struct Transfer {
    event: usize,
    time: usize,
    from: u8,
    to: u8,
}

/// Spells each open out as a transfer at every instant that it lasts.
fn transfers(steps: &[(u8, usize, u8)], reboot: usize) -> Vec<Transfer> {
    let mut transfers = Vec::new();
    for (event, &(source, kind, destination)) in steps.iter().enumerate() {
        let (_, outward, inward, lasts) = KINDS[kind];
        let stop =
            steps.iter().rposition(|step| (KINDS[step.1].0, step.2) == ("ProcessStop", source));
        let boot_end = if event < reboot { reboot - 1 } else { steps.len() };
        let last = if lasts { stop.unwrap_or(boot_end).clamp(event, boot_end) } else { event };
        for time in (event..=last).filter(|_| source != destination) {
            transfers.extend(outward.then_some(Transfer {
                event,
                time,
                from: source,
                to: destination,
            }));
            transfers.extend(inward.then_some(Transfer {
                event,
                time,
                from: destination,
                to: source,
            }));
        }
    }
    transfers
}

/// Every (event, near node, far node) on a path of at most `depth` transfers in the order of time.
fn brute_force(
    all: &[Transfer],
    start: u8,
    forward: bool,
    depth: usize,
) -> BTreeSet<(usize, u8, u8)> {
    let mut states = BTreeSet::from([(start, if forward { 0 } else { usize::MAX })]);
    let mut used = BTreeSet::new();
    for _ in 0..depth {
        for (node, now) in states.clone() {
            for &Transfer { event, time, from, to } in all {
                let (near, far, in_order) =
                    if forward { (from, to, time >= now) } else { (to, from, time <= now) };
                if near == node && in_order && (node < 20 || node == start) {
                    used.insert((event, near, far));
                    states.insert((far, time));
                }
            }
        }
    }
    used
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn agrees_with_a_brute_force_search(
        (steps, arrival) in prop::collection::vec(
            (0..4u8, 0..KINDS.len(), prop::sample::select(&[0u8, 1, 2, 3, 10, 11, 12, 20, 21])),
            1..20,
        )
        .prop_flat_map(|steps| {
            let arrival = Just(Vec::from_iter(0..steps.len())).prop_shuffle();
            (Just(steps), arrival)
        }),
        reboot in 0..40usize,
        forward: bool,
        depth in 0..10usize,
    ) {
        let graph = graph_of(arrival.into_iter().map(|at| {
            let (source, kind, destination) = steps[at];
            let mut event = event(at, (source, KINDS[kind].0, destination));
            if let Some(since_boot) = at.checked_sub(reboot) {
                (event.boot_id, event.agent_monotonic_time) = (1, since_boot as u64);
            }
            event
        }));
        let (start, all) = (steps[steps.len() / 2].2, transfers(&steps, reboot));
        let direction = if forward { Direction::Forward } else { Direction::Backward };
        let trace = traced(&graph, start, direction, &Limits { depth, ..Limits::default() });

        let expected = brute_force(&all, start, forward, depth);
        let mut wanted: Vec<_> = expected.iter().map(|&(_, near, far)| (near, far)).collect();
        let number = |place: usize| trace.nodes[place].node.id.as_bytes()[0];
        let mut found: Vec<_> = (trace.links.iter())
            .flat_map(|link| vec![(number(link.near), number(link.far)); link.count])
            .collect();
        wanted.sort_unstable();
        found.sort_unstable();
        prop_assert_eq!(&found, &wanted);
        let nodes = BTreeSet::from_iter(wanted.iter().map(|link| link.1).chain([start]));
        prop_assert_eq!(numbers(&trace), Vec::from_iter(nodes));
        prop_assert!(trace.cut.depth || expected == brute_force(&all, start, forward, 12));
    }
}
