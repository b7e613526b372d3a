//! `provstream monitor`: live rates and a stream browser, as a web page.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::browse::Kafka;
use crate::config::Config;
use crate::{monitor, signals};

/// Serve live rates and a browser for topics, groups and messages (as throughputmon)
///
/// It reads from the topic's end, joins no group and commits nothing.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream monitor --config throughputmon.toml")]
pub struct Args {
    /// The topic to count at first; the page can switch it
    #[arg(long, default_value = "RawEvents")]
    topic: String,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    // The counter outlives `main`. This keeps OpenSSL from tearing itself down under it.
    openssl::init();
    let listener = monitor::bind(&config.monitor)?;
    let kafka = Arc::new(Kafka::connect(&config.kafka)?);
    let server = monitor::serve(listener, kafka.clone(), &args.topic)?;
    let stop = signals::stop_flag()?;
    tracing::info!("the monitor is at {}", server.url());
    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(200));
        kafka.check_login()?;
    }
    Ok(())
}
