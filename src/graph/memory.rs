//! The graph of a few logs, held in memory.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use hashbrown::{HashMap, HashSet};
use uuid::Uuid;

use super::{
    Changes, Direction, Edge, EdgeFilter, End, Event, Flow, Graph, Hosts, Node, Scan, Search, Term,
    Unusable,
};

#[derive(Default)]
pub struct MemoryGraph {
    hosts: Hosts,
    nodes: HashMap<Uuid, Node>,
    edges: Vec<Edge>,
    /// What each scan walks: places in `edges`, in the host's order.
    lanes: HashMap<(Uuid, End, Flow), Vec<usize>>,
    seen: HashSet<(Uuid, Uuid)>,
}

impl MemoryGraph {
    /// Takes the next resolved event. One that it has seen before changes nothing.
    pub fn add(&mut self, value: &[u8]) -> Result<(), Unusable> {
        let event = Event::parse(value, self.seen.len() as i64)?;
        if !self.seen.insert((event.agent_id, event.id)) {
            return Ok(());
        }
        let changes = &mut Changes::default();
        event.note_host(&mut self.hosts);
        for (end, id) in event.identities() {
            let node = self.nodes.entry(id).or_insert_with(|| Node::new(id, &event, end, changes));
            node.observe(&event, end, changes);
        }
        if let Some(edge) = event.edge() {
            for end in End::BOTH {
                let lane = self.lanes.entry((edge.at(end), end, edge.flow)).or_default();
                let place = lane.partition_point(|&other| self.edges[other].moment < edge.moment);
                lane.insert(place, self.edges.len());
            }
            self.edges.push(edge);
        }
        Ok(())
    }

    fn scan(&self, scan: &Scan, filter: &EdgeFilter, limit: usize) -> Vec<Edge> {
        let lane = self.lanes.get(&(scan.node, scan.end, scan.flow)).map_or(&[][..], Vec::as_slice);
        let places: &mut dyn Iterator<Item = &usize> = match scan.direction {
            Direction::Backward => {
                let after = lane.partition_point(|&edge| self.edges[edge].moment <= scan.from);
                &mut lane[..after].iter().rev()
            }
            Direction::Forward => {
                let first = lane.partition_point(|&edge| self.edges[edge].moment < scan.from);
                &mut lane[first..].iter()
            }
        };
        let passes = |edge: &&Edge| {
            (filter.period.since..=filter.period.until).contains(&edge.time)
                && !filter.skip.iter().any(|skip| skip.eq_ignore_ascii_case(&edge.event_type))
        };
        places.map(|&place| &self.edges[place]).filter(passes).take(limit).cloned().collect()
    }
}

impl Graph for MemoryGraph {
    fn hosts(&self) -> anyhow::Result<Hosts> {
        Ok(self.hosts.clone())
    }

    fn find(&self, search: &Search) -> anyhow::Result<Vec<Node>> {
        let Search { term, agents, types, period, limit } = search;
        let has_term: &dyn Fn(&Node) -> bool = match term {
            Term::Number(number) => &|node| [node.pid(), node.port()].contains(&Some(*number)),
            Term::Text(text) => {
                let text = text.to_lowercase();
                &move |node| node.names.join("\n").to_lowercase().contains(&text)
            }
        };
        let matches = |node: &&Node| {
            (agents.is_empty() || agents.contains(&node.agent_id))
                && (types.is_empty() || types.contains(&node.object_type.to_lowercase()))
                && (node.last_seen >= period.since && node.first_seen <= period.until)
                && has_term(node)
        };
        let mut found: Vec<_> = self.nodes.values().filter(matches).collect();
        found.sort_by_key(|node| Reverse((node.first_seen, node.id)));
        Ok(found.into_iter().take(*limit).cloned().collect())
    }

    fn nodes_in(&self, ids: RangeInclusive<Uuid>, limit: usize) -> anyhow::Result<Vec<Node>> {
        let mut found: Vec<_> = self.nodes.values().filter(|node| ids.contains(&node.id)).collect();
        found.sort_by_key(|node| node.id);
        Ok(found.into_iter().take(limit).cloned().collect())
    }

    fn nodes(&self, ids: &[Uuid]) -> anyhow::Result<Vec<Node>> {
        Ok(ids.iter().filter_map(|id| self.nodes.get(id)).cloned().collect())
    }

    fn edges(
        &self,
        scans: &[Scan],
        filter: &EdgeFilter,
        limit: usize,
    ) -> anyhow::Result<Vec<Vec<Edge>>> {
        Ok(scans.iter().map(|scan| self.scan(scan, filter, limit)).collect())
    }
}
