//! The whole investigation in one call, for the demo.

use std::io::Write;

use super::{Direction, Graph, Limits, MemoryGraph, Search, Term, print, trace};

/// Prints, as a tree, what led to the latest connection to `port` among resolved events.
pub fn print_causes_of_connection(
    events: impl IntoIterator<Item = impl AsRef<[u8]>>,
    port: u16,
    out: impl Write,
) -> anyhow::Result<()> {
    let mut graph = MemoryGraph::default();
    for event in events {
        graph.add(event.as_ref())?;
    }
    let search = Search { types: vec!["ip".to_owned()], ..Search::new(Term::Number(port.into())) };
    for address in graph.find(&search)? {
        let causes = trace(&graph, address, Direction::Backward, &Limits::default())?;
        // An address that was only listened on has none.
        if !causes.links.is_empty() {
            return Ok(print::tree(&causes, out)?);
        }
    }
    anyhow::bail!("nothing connected to port {port}")
}
