//! `provstream demo`.

use std::sync::Arc;

use provstream_actors::Processor;

use crate::config::Config;
use crate::demo::{self, Pipeline};
use crate::signals;
use crate::stdout::stdout;

/// Try the whole product on an in-process log, with nothing else installed
///
/// Sends a recorded audit log and a simulated fleet through the real actor tree and explains the
/// result. Then it keeps a fleet going, with the dashboard and the monitor, until Ctrl-C.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream demo --once")]
pub struct Args {
    /// Print the summary and exit
    #[arg(long)]
    once: bool,
}

pub fn run(args: Args, _config: &Config) -> anyhow::Result<()> {
    actix::System::new().block_on(async {
        let stop = signals::stop_requested()?;
        let mut pipeline = Pipeline::default();
        let processor = Processor::start(Arc::new(pipeline.log.join()), demo::settings());
        let inspector = processor.inspector();
        let show = async {
            demo::tell(&mut pipeline, &inspector, stdout()).await?;
            if args.once {
                return Ok(());
            }
            demo::keep_sending(&mut pipeline, &inspector, stdout()).await
        };
        tokio::select! {
            outcome = show => outcome,
            outcome = processor.run_until(stop) => Ok(outcome?),
        }
    })
}
