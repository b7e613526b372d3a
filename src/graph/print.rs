//! Nodes and traces, for people and for programs.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::trace::Link;
use super::{Direction, End, Hosts, Node, Trace};
use crate::table::{self, json_line, or_dash};
use crate::terminal::inert;

/// Of a name in a table, a tree or a picture. JSON has all of it.
const MAX_NAME_CHARS: usize = 200;
const MAX_FORMER_NAMES: usize = 5;

pub fn node_json(node: &Node, hosts: &Hosts) -> Value {
    json!({
        "id": node.id,
        "type": node.object_type,
        "name": node.name(),
        "names": node.names,
        "agent_id": node.agent_id,
        "host": hosts.get(&node.agent_id),
        "first_seen": node.first_seen,
        "last_seen": node.last_seen,
        "properties": node.properties,
    })
}

pub fn table(nodes: &[Node], hosts: &Hosts, out: impl Write) -> io::Result<()> {
    let row = |node: &Node| {
        let host = match hosts.get(&node.agent_id) {
            Some(Some(name)) => name.clone(),
            _ => node.agent_id.to_string()[..8].to_owned(),
        };
        let (id, first, last) = (node.id.to_string(), time(node.first_seen), time(node.last_seen));
        [id, host, first, last, shown(&node.object_type), or_dash(node.pid()), name(node)]
    };
    let header = ["ID", "HOST", "FIRST SEEN", "LAST SEEN", "TYPE", "PID", "NAME"];
    table::write(out, header, nodes.iter().map(row))
}

/// Each node's own links are listed once, where it is nearest to the start.
pub fn tree(trace: &Trace, mut out: impl Write) -> io::Result<()> {
    let branches = branches(trace);
    writeln!(out, "{}", heading(&trace.nodes[0].node))?;
    let (mut stack, mut margins) = (vec![(0, branches[0].iter())], vec![""]);
    while let Some((near, rest)) = stack.last_mut() {
        let Some(links) = rest.next() else {
            stack.pop();
            margins.pop();
            continue;
        };
        let (far, first) = (links[0].far, time(links[0].first.time));
        let (fork, margin) =
            if rest.len() == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let is_home = trace.nodes[far].parent == Some(*near);
        let remark = match (is_home, trace.cut.edges.contains(&far)) {
            (false, _) if !branches[far].is_empty() => "  (followed elsewhere)",
            (true, true) => "  (cut)",
            _ => "",
        };
        let events = links.iter().map(|link| events(link)).collect::<Vec<_>>().join(", ");
        let (indent, node) = (margins.concat(), heading(&trace.nodes[far].node));
        writeln!(out, "{indent}{fork}{node}  {events} {first}{remark}")?;
        if is_home {
            stack.push((far, branches[far].iter()));
            margins.push(margin);
        }
    }
    cuts(trace).iter().try_for_each(|cut| writeln!(out, "cut: {cut}"))
}

/// For each node, its links, grouped by the node that they lead to.
fn branches(trace: &Trace) -> Vec<Vec<Vec<&Link>>> {
    let mut branches: Vec<Vec<Vec<&Link>>> = vec![Vec::new(); trace.nodes.len()];
    let mut groups = hashbrown::HashMap::new();
    for link in &trace.links {
        let two_way = End::BOTH.into_iter().all(|end| link.first.flow.reaches(end));
        // The line of the node itself shows this one.
        if two_way && trace.nodes[link.near].parent == Some(link.far) {
            continue;
        }
        let of_near = &mut branches[link.near];
        let group = *groups.entry((link.near, link.far)).or_insert_with(|| {
            of_near.push(Vec::new());
            of_near.len() - 1
        });
        of_near[group].push(link);
    }
    branches
}

/// NetworkX's node-link form. Edges point the way that information moved.
pub fn node_link(trace: &Trace, hosts: &Hosts, out: impl Write) -> io::Result<()> {
    let id = |place: usize| trace.nodes[place].node.id;
    let nodes = trace.nodes.iter().map(|reached| {
        let mut node = node_json(&reached.node, hosts);
        node["depth"] = reached.depth.into();
        node
    });
    let edges = trace.links.iter().map(|link| {
        let (from, to) = arrow(trace, link);
        json!({
            "source": id(from),
            "target": id(to),
            "type": link.first.event_type,
            "event_id": link.first.event_id,
            "time": link.first.time,
            "last_time": link.last_time,
            "count": link.count,
        })
    });
    let cuts = cuts(trace);
    let graph = json!({
        "directed": true,
        "multigraph": true,
        "graph": {"start": id(0), "direction": trace.direction, "cut": !cuts.is_empty(), "cuts": cuts},
        "nodes": Value::from_iter(nodes),
        "edges": Value::from_iter(edges),
    });
    json_line(out, &graph)
}

pub fn dot(trace: &Trace, mut out: impl Write) -> io::Result<()> {
    // Graphviz gives a meaning to backslashes and to HTML entities, even between quotes.
    let quoted = |text: &str| {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        format!("\"{}\"", text.replace('\n', "\\n"))
    };
    writeln!(out, "digraph trace {{\n  rankdir=LR;")?;
    let cuts = cuts(trace);
    if !cuts.is_empty() {
        writeln!(out, "  label={};", quoted(&format!("cut: {}", cuts.join("\ncut: "))))?;
    }
    for reached in &trace.nodes {
        let node = &reached.node;
        let shape = match node.object_type.as_str() {
            "Process" => "box",
            _ if node.is_remote() => "hexagon",
            _ => "ellipse",
        };
        let label = quoted(&format!("{}\n{}", kind(node), name(node)));
        let style = if reached.parent.is_none() { ", style=bold" } else { "" };
        writeln!(out, "  \"{}\" [label={label}, shape={shape}{style}];", node.id)?;
    }
    for link in &trace.links {
        let (from, to) = arrow(trace, link);
        let (from, to) = (trace.nodes[from].node.id, trace.nodes[to].node.id);
        writeln!(out, "  \"{from}\" -> \"{to}\" [label={}];", quoted(&events(link)))?;
    }
    writeln!(out, "}}")
}

/// What was left out, and how to get it.
pub fn cuts(trace: &Trace) -> Vec<String> {
    let mut cuts = Vec::new();
    if trace.cut.depth {
        cuts.push("more lies beyond this depth; raise --depth".to_owned());
    }
    if trace.cut.nodes {
        let count = trace.nodes.len();
        cuts.push(format!("these are the nearest {count} nodes; raise --max-nodes"));
    }
    cuts.extend(trace.cut.edges.iter().map(|&place| {
        let node = heading(&trace.nodes[place].node);
        format!("{node} has more events; raise --max-edges, or narrow --since and --until")
    }));
    cuts
}

fn arrow(trace: &Trace, link: &Link) -> (usize, usize) {
    match trace.direction {
        Direction::Backward => (link.far, link.near),
        Direction::Forward => (link.near, link.far),
    }
}

fn events(link: &Link) -> String {
    match (shown(&link.first.event_type), link.count) {
        (event_type, 1) => event_type,
        (event_type, count) => format!("{event_type} ×{count}"),
    }
}

/// With enough of its UUID to start another trace from.
pub fn heading(node: &Node) -> String {
    format!("{} {}  [{}]", kind(node), name(node), &node.id.to_string()[..13])
}

fn kind(node: &Node) -> String {
    let object_type = shown(&node.object_type);
    match node.pid() {
        Some(pid) => format!("{object_type} {pid}"),
        None => object_type,
    }
}

fn name(node: &Node) -> String {
    let Some(name) = node.name() else { return shown(&json!(node.properties).to_string()) };
    // The other names of a process are mostly those that it had from its parent.
    let former = node.names.iter().filter(|other| **other != name && node.pid().is_none());
    let mut former: Vec<_> = former.map(|other| shown(other)).take(MAX_FORMER_NAMES + 1).collect();
    if former.is_empty() {
        return shown(&name);
    }
    if let Some(beyond) = former.get_mut(MAX_FORMER_NAMES) {
        *beyond = "…".to_owned();
    }
    format!("{} (also {})", shown(&name), former.join(", "))
}

fn shown(text: &str) -> String {
    match text.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}…", inert(&text[..end])),
        None => inert(text).into_owned(),
    }
}

fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}
