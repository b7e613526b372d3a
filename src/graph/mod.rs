//! The provenance graph: identities are its nodes and events its edges. It is searched and traced
//! through [`Graph`], whether it is kept in PostgreSQL or built in memory from logs.

mod connection;
mod edge;
mod event;
mod memory;
mod node;
pub mod print;
mod trace;
mod values;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use uuid::Uuid;

pub use self::connection::print_causes_of_connection;
pub use self::edge::{Edge, End, Flow, Moment};
pub use self::event::{Event, Unusable};
pub use self::memory::MemoryGraph;
pub use self::node::Node;
pub use self::trace::{Cut, Direction, Limits, Trace, trace};
pub use self::values::Changes;

/// Each agent, with its host's name if an event has told it.
pub type Hosts = BTreeMap<Uuid, Option<String>>;

pub trait Graph {
    fn hosts(&self) -> anyhow::Result<Hosts>;

    /// The matches that were first seen most recently, newest first.
    fn find(&self, search: &Search) -> anyhow::Result<Vec<Node>>;

    /// The first `limit` nodes in a range of identifiers.
    fn nodes_in(&self, ids: RangeInclusive<Uuid>, limit: usize) -> anyhow::Result<Vec<Node>>;

    /// Those of the nodes that exist, in any order.
    fn nodes(&self, ids: &[Uuid]) -> anyhow::Result<Vec<Node>>;

    /// For each scan, the first `limit` edges that pass the filter, in the order of the scan.
    fn edges(
        &self,
        scans: &[Scan],
        filter: &EdgeFilter,
        limit: usize,
    ) -> anyhow::Result<Vec<Vec<Edge>>>;
}

#[derive(Clone, Debug)]
pub struct Search {
    pub term: Term,
    /// Empty means any.
    pub agents: Vec<Uuid>,
    /// In lower case. Empty means any.
    pub types: Vec<String>,
    /// Must overlap the time in which the node was seen.
    pub period: Period,
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub enum Term {
    /// A PID or a port.
    Number(i64),
    /// Part of any name, in any case.
    Text(String),
}

impl Search {
    pub fn new(term: Term) -> Self {
        Self { term, agents: Vec::new(), types: Vec::new(), period: Period::ALL, limit: 1000 }
    }
}

/// A stretch of wall-clock time, with both its ends.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Period {
    /// Every time that an event can state.
    pub const ALL: Self =
        Self { since: Timestamp::UNIX_EPOCH, until: Timestamp::constant(20_000_000_000, 0) };
}

/// A walk along the edges that have one flow, and `node` at one end. It starts at a moment, which
/// it includes, and goes to earlier or to later ones.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub node: Uuid,
    pub end: End,
    pub flow: Flow,
    pub from: Moment,
    pub direction: Direction,
}

#[derive(Clone, Debug)]
pub struct EdgeFilter {
    pub period: Period,
    /// Event types, in lower case.
    pub skip: Vec<String>,
}

#[cfg(test)]
mod tests;
