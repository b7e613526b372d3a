//! `provstream run`: the actor tree on Kafka.

use std::sync::Arc;

use provstream_actors::Processor;

use crate::config::Config;
use crate::processor::KafkaLog;
use crate::{debug, signals};

/// Order and resolve RawEvents into ProcessedEvents, exactly once (as eventprocessor)
///
/// Start it on more machines to share the partitions. SIGTERM or Ctrl-C commits what was emitted
/// and leaves within ten seconds; buffered events are left for the next owner.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream run --config eventprocessor.toml")]
pub struct Args {}

pub fn run(Args {}: Args, config: &Config) -> anyhow::Result<()> {
    // Clients' threads outlive `main`. This keeps OpenSSL from tearing itself down under them.
    openssl::init();
    let listener = debug::bind(&config.debug)?;
    let log = Arc::new(KafkaLog::connect(config)?);
    let system = actix::System::new();
    let outcome = system.block_on(async {
        let stop = signals::stop_requested()?;
        let processor = Processor::start(log.clone(), config.processor.clone());
        let endpoint = debug::serve(listener, processor.inspector())?;
        tracing::info!(actor = "supervisor", "the dashboard is at {}", endpoint.url());
        Ok(processor.run_until(stop).await?)
    });
    log.leave();
    // Closing a client, or the runtime that waits for one, can block for as long as Kafka is away.
    std::mem::forget((log, system));
    outcome
}
