//! Follows information from one node, along paths whose steps are in the order of time.
//!
//! Each node that is reached has a *bound*. Going backward, it is the last moment at which
//! something in the node could still get to the start; going forward, the first moment at which
//! something from the start could be in it. Round `n` finds the best bounds over paths of `n`
//! edges, so the nearest nodes come first, and a node is looked at again if its bound improves.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};
use jiff::Timestamp;
use uuid::Uuid;

use super::{Edge, EdgeFilter, End, Flow, Graph, Moment, Node, Period, Scan};

/// How much is asked of the graph at a time. A limit is noticed between two questions.
const NODES_SCANNED_TOGETHER: usize = 32;
const EDGES_FOLLOWED_TOGETHER: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Backward,
    Forward,
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub depth: usize,
    pub nodes: usize,
    /// For each scan of a node.
    pub edges: usize,
    pub period: Period,
    /// The object types to follow, in lower case. Empty means all.
    pub types: Vec<String>,
    /// Object and event types to leave out, in lower case.
    pub skip: Vec<String>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            depth: usize::MAX,
            nodes: 10_000,
            edges: 10_000,
            period: Period::ALL,
            types: Vec::new(),
            skip: Vec::new(),
        }
    }
}

/// The limits that left something out.
#[derive(Debug, Default, PartialEq)]
pub struct Cut {
    pub depth: bool,
    pub nodes: bool,
    /// Places in [`Trace::nodes`] of those with more edges than were looked at.
    pub edges: BTreeSet<usize>,
}

pub struct Reached {
    pub node: Node,
    pub depth: usize,
    /// The place of the node that it was first reached from.
    pub parent: Option<usize>,
}

/// All events of one type by which one node leads the trace to another.
pub struct Link {
    /// Places in [`Trace::nodes`]: `near` is on the side of the start.
    pub near: usize,
    pub far: usize,
    pub first: Edge,
    pub last_time: Timestamp,
    pub count: usize,
}

pub struct Trace {
    pub direction: Direction,
    /// The start, then the others by depth.
    pub nodes: Vec<Reached>,
    /// In the host's order.
    pub links: Vec<Link>,
    pub cut: Cut,
}

pub fn trace(
    graph: &dyn Graph,
    start: Node,
    direction: Direction,
    limits: &Limits,
) -> anyhow::Result<Trace> {
    let bound = match direction {
        Direction::Backward => Moment::LAST,
        Direction::Forward => Moment::FIRST,
    };
    let mut walk = Walk {
        graph,
        limits,
        places: HashMap::from([(start.id, 0)]),
        bounds: vec![bound],
        improved: BTreeSet::from([0]),
        neighbours: HashMap::new(),
        followed: HashSet::new(),
        links: BTreeMap::new(),
        trace: Trace {
            direction,
            nodes: vec![Reached { node: start, depth: 0, parent: None }],
            links: Vec::new(),
            cut: Cut::default(),
        },
    };
    walk.run()?;
    let Walk { mut trace, links, .. } = walk;
    trace.links.extend(links.into_values());
    trace.links.sort_by_key(|link| link.first.moment);
    Ok(trace)
}

struct Walk<'a> {
    graph: &'a dyn Graph,
    limits: &'a Limits,
    places: HashMap<Uuid, usize>,
    /// By place.
    bounds: Vec<Moment>,
    /// The places to look at in the next round.
    improved: BTreeSet<usize>,
    /// The unreached nodes at the far ends of the steps in hand.
    neighbours: HashMap<Uuid, Node>,
    followed: HashSet<(Uuid, End)>,
    links: BTreeMap<(usize, usize, String), Link>,
    trace: Trace,
}

/// An edge that may lead on from a node, which is at its `end` and had `bound` as the round began.
struct Step {
    near: usize,
    bound: Moment,
    end: End,
    edge: Edge,
}

impl Step {
    fn far_id(&self) -> Uuid {
        self.edge.at(self.end.other())
    }
}

impl Walk<'_> {
    fn run(&mut self) -> anyhow::Result<()> {
        let mut depth = 0;
        while !self.improved.is_empty() {
            depth += 1;
            let improved = std::mem::take(&mut self.improved);
            let round: Vec<_> =
                improved.into_iter().map(|place| (place, self.bounds[place])).collect();
            for nodes in round.chunks(NODES_SCANNED_TOGETHER) {
                for steps in self.steps_from(nodes)?.chunks(EDGES_FOLLOWED_TOGETHER) {
                    self.meet_neighbours(steps)?;
                    for step in steps {
                        self.take(step, depth);
                    }
                    if self.trace.cut.depth || self.trace.cut.nodes {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    fn steps_from(&mut self, nodes: &[(usize, Moment)]) -> anyhow::Result<Vec<Step>> {
        let (mut scans, mut origins) = (Vec::new(), Vec::new());
        for &(place, bound) in nodes {
            scans.extend(self.scans(place, bound));
            origins.resize(scans.len(), place);
        }
        let filter = EdgeFilter { period: self.limits.period, skip: self.limits.skip.clone() };
        let found = self.graph.edges(&scans, &filter, self.limits.edges.saturating_add(1))?;
        let mut steps = Vec::new();
        for ((scan, near), mut edges) in scans.iter().zip(origins).zip(found) {
            if edges.len() > self.limits.edges {
                edges.pop();
                self.trace.cut.edges.insert(near);
            }
            let step = |edge| Step { near, bound: scan.from, end: scan.end, edge };
            steps.extend(edges.into_iter().map(step));
        }
        Ok(steps)
    }

    fn scans(&self, place: usize, from: Moment) -> Vec<Scan> {
        let (node, direction) = (self.trace.nodes[place].node.id, self.trace.direction);
        let mut scans = Vec::new();
        for end in End::BOTH {
            let receiver = if direction == Direction::Backward { end } else { end.other() };
            for flow in Flow::ALL.into_iter().filter(|flow| flow.reaches(receiver)) {
                scans.push(Scan { node, end, flow, from, direction });
                // What was opened earlier may be open still.
                if direction == Direction::Forward && flow.is_open() {
                    scans.push(Scan { node, end, flow, from, direction: Direction::Backward });
                }
            }
        }
        scans
    }

    fn meet_neighbours(&mut self, steps: &[Step]) -> anyhow::Result<()> {
        let unreached = steps.iter().map(Step::far_id).filter(|id| !self.places.contains_key(id));
        let ids = Vec::from_iter(BTreeSet::from_iter(unreached));
        let nodes = if ids.is_empty() { Vec::new() } else { self.graph.nodes(&ids)? };
        let Limits { types, skip, .. } = self.limits;
        let wanted = |node: &Node| {
            let object_type = node.object_type.to_lowercase();
            (types.is_empty() || types.contains(&object_type)) && !skip.contains(&object_type)
        };
        self.neighbours = nodes.into_iter().filter(wanted).map(|node| (node.id, node)).collect();
        Ok(())
    }

    fn take(&mut self, step: &Step, depth: usize) {
        let far_id = step.far_id();
        let known = self.places.get(&far_id).copied();
        let reached = known.map(|place| &self.trace.nodes[place].node);
        let Some(far_node) = reached.or_else(|| self.neighbours.get(&far_id)) else { return };
        let Some(bound) = self.far_bound(step, far_node) else { return };
        let leads_on = !far_node.is_remote()
            && known.is_none_or(|place| match self.trace.direction {
                Direction::Backward => bound > self.bounds[place],
                Direction::Forward => bound < self.bounds[place],
            });
        if depth > self.limits.depth {
            let is_new = !self.followed.contains(&(step.edge.event_id, step.end));
            self.trace.cut.depth |= is_new || leads_on;
            return;
        }
        let Some(far) = known.or_else(|| self.reach(step, bound, depth)) else { return };
        if leads_on {
            self.bounds[far] = bound;
            self.improved.insert(far);
        }
        self.link(step, far);
    }

    /// None if the edge came at the wrong time to be part of a path.
    fn far_bound(&self, step: &Step, far: &Node) -> Option<Moment> {
        let source = match step.end {
            End::Source => &self.trace.nodes[step.near].node,
            End::Destination => far,
        };
        let began = step.edge.moment;
        let ended = if step.edge.flow.is_open() {
            source.ended.unwrap_or(Moment::LAST).clamp(began, began.end_of_boot())
        } else {
            began
        };
        match self.trace.direction {
            Direction::Backward => (began <= step.bound).then(|| ended.min(step.bound)),
            Direction::Forward => (ended >= step.bound).then(|| began.max(step.bound)),
        }
    }

    /// Adds the far node of a step, if there is room.
    fn reach(&mut self, step: &Step, bound: Moment, depth: usize) -> Option<usize> {
        let place = self.trace.nodes.len();
        if place >= self.limits.nodes {
            self.trace.cut.nodes = true;
            return None;
        }
        let node = self.neighbours.remove(&step.far_id())?;
        self.places.insert(node.id, place);
        self.bounds.push(bound);
        self.trace.nodes.push(Reached { node, depth, parent: Some(step.near) });
        Some(place)
    }

    fn link(&mut self, step: &Step, far: usize) {
        let &Step { near, ref edge, .. } = step;
        if !self.followed.insert((edge.event_id, step.end)) {
            return;
        }
        let unused = || Link { near, far, first: edge.clone(), last_time: edge.time, count: 0 };
        let link = self.links.entry((near, far, edge.event_type.clone())).or_insert_with(unused);
        link.count += 1;
        link.last_time = link.last_time.max(edge.time);
        if edge.moment < link.first.moment {
            link.first = edge.clone();
        }
    }
}
