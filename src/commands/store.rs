//! `provstream store`: ProcessedEvents into PostgreSQL.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::config::{Config, StoreConfig};
use crate::signals;
use crate::store::writer::Writer;
use crate::store::{Database, Metrics, retention};
use crate::web::{self, Server, health};

const DEFAULT_LISTEN: &str = "127.0.0.1:8085";
/// Cutting a batch short loses nothing: it is read again.
const STOP_TIME: Duration = Duration::from_secs(10);

/// Keep the graph in PostgreSQL (as database)
///
/// Makes or upgrades its tables, then stores each event of ProcessedEvents once, until it is
/// stopped. Several may run at a time, and share the partitions.
#[derive(clap::Args)]
#[command(after_help = "Example:
  PROVSTREAM_STORE__URL=postgres://provstream:PASSWORD@localhost/provstream \\
    provstream store --config database.toml")]
pub struct Args {}

pub fn run(Args {}: Args, config: &Config) -> anyhow::Result<()> {
    let stop = signals::stop_flag()?;
    let watched = stop.clone();
    thread::Builder::new().name("deadline".to_owned()).spawn(move || enforce_stop(&watched))?;
    let (database, metrics) = (Database::new(&config.store)?, Metrics::default());
    let writer = Writer::new(config, &database, &metrics)?;
    let server = serve(&config.store, &metrics)?;
    tracing::info!("metrics are at {}metrics", server.url());
    if let Some(time) = config.store.retention {
        let database = Database::new(&config.store)?;
        let enforce = move || retention::enforce_for_ever(&database, time);
        thread::Builder::new().name("retention".to_owned()).spawn(enforce)?;
    }
    writer.run(&stop)
}

/// Closing a consumer, or a batch, can wait long for a service that is away.
fn enforce_stop(stop: &AtomicBool) {
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(200));
    }
    thread::sleep(STOP_TIME);
    tracing::warn!("stopping without an answer from Kafka or PostgreSQL; nothing is lost");
    std::process::exit(0);
}

fn serve(store: &StoreConfig, metrics: &Metrics) -> anyhow::Result<Server> {
    let serve_on = |listen| {
        let metrics = metrics.clone();
        web::bind("store", listen, store.token.as_ref())?.serve(move |routes| {
            health::routes(routes, metrics.clone());
        })
    };
    match &store.listen {
        Some(listen) => serve_on(listen),
        // A second writer on this machine needs no config of its own.
        None => serve_on(DEFAULT_LISTEN).or_else(|_| serve_on("127.0.0.1:0")),
    }
}
