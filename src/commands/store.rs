//! `provstream store`: ProcessedEvents into PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use crate::config::{Config, StoreConfig};
use crate::kafka::probe;
use crate::signals;
use crate::store::writer::Writer;
use crate::store::{Database, Metrics, retention};
use crate::web::{self, Server, health};

const DEFAULT_LISTEN: &str = "127.0.0.1:8085";
/// Cutting a batch short loses nothing: it is read again.
const STOP_TIME: Duration = Duration::from_secs(10);
const GLANCE: Duration = Duration::from_millis(100);

/// Keep the graph in PostgreSQL (as database)
///
/// Makes or upgrades its tables, then stores each event of ProcessedEvents once, until it is
/// stopped. Several may run at a time, and share the partitions.
#[derive(clap::Args)]
#[command(after_help = "Example:
  PROVSTREAM_STORE__URL=postgres://provstream:PASSWORD@localhost/provstream \\
    provstream store --config database.toml")]
pub struct Args {}

pub fn run(Args {}: Args, config: Config) -> anyhow::Result<()> {
    let (config, stop) = (Arc::new(config), signals::stop_flag()?);
    let database = Database::new(&config.store)?;
    probe::connect(&config.kafka)?;
    let count = config.store.writers();
    let metrics = Metrics::new(count);
    let server = serve(&config.store, &metrics)?;
    tracing::info!("metrics are at {}metrics", server.url());
    if let Some(time) = config.store.retention {
        let enforce = move || retention::enforce_for_ever(&database, time);
        thread::Builder::new().name("retention".to_owned()).spawn(enforce)?;
    }
    let start = |number| {
        let (config, metrics, stop) = (config.clone(), metrics.clone(), stop.clone());
        let write = move || Writer::new(number, &config, &metrics)?.run(&stop);
        thread::Builder::new().name(format!("writer-{number}")).spawn(write)
    };
    let writers = (0..count).map(start).collect::<Result<Vec<_>, _>>()?;
    wait_for_the_end(writers, &stop)
}

/// A signal, or the failure of one writer, stops them all.
fn wait_for_the_end(
    writers: Vec<JoinHandle<anyhow::Result<()>>>,
    stop: &AtomicBool,
) -> anyhow::Result<()> {
    while !stop.load(Ordering::Relaxed) && !writers.iter().any(JoinHandle::is_finished) {
        thread::sleep(GLANCE);
    }
    stop.store(true, Ordering::Relaxed);
    let deadline = Instant::now() + STOP_TIME;
    while Instant::now() < deadline && !writers.iter().all(JoinHandle::is_finished) {
        thread::sleep(GLANCE);
    }
    for writer in writers {
        if writer.is_finished() {
            writer
                .join()
                .map_err(|_| anyhow!("a writer has crashed; please report the panic above"))??;
        } else {
            tracing::warn!("stopping without an answer from Kafka or PostgreSQL; nothing is lost");
        }
    }
    Ok(())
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
        // A second process on this machine needs no config of its own.
        None => serve_on(DEFAULT_LISTEN).or_else(|_| serve_on("127.0.0.1:0")),
    }
}
