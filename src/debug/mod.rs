//! The debug endpoint of a running processor: every actor's state, restarts, metrics, a dashboard.

pub mod client;
mod history;
mod metrics;
mod routes;
pub mod tree;

use provstream_actors::Inspector;
use provstream_actors::inspect::{ActorReport, Figures, PartitionFigures};

use self::history::History;
use crate::config::DebugConfig;
use crate::web::{self, Listener, Server};

pub fn bind(config: &DebugConfig) -> anyhow::Result<Listener> {
    web::bind("debug", &config.listen, config.token.as_ref())
}

/// Serves until the server is dropped.
pub fn serve(listener: Listener, inspector: Inspector) -> anyhow::Result<Server> {
    let history = History::record(inspector.clone())?;
    listener.serve(move |routes| {
        routes::add(routes, inspector.clone(), history.clone());
    })
}

/// The partitions among `actors`, with their numbers.
fn partitions(actors: &[ActorReport]) -> impl Iterator<Item = (i32, &PartitionFigures)> {
    actors.iter().filter_map(|actor| match &actor.figures {
        Figures::Partition(figures) => Some((actor.path.partition()?, figures)),
        _ => None,
    })
}
