//! `provstream demo`: the whole product on an embedded log.

use std::io::{self, Write};
use std::sync::Arc;

use provstream_actors::Processor;

use crate::browse::Embedded;
use crate::config::Config;
use crate::demo::{self, Pipeline};
use crate::stdout::stdout;
use crate::web::Server;
use crate::{debug, monitor, signals};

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

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let listeners = match args.once {
        true => None,
        false => Some((debug::bind(&config.debug)?, monitor::bind(&config.monitor)?)),
    };
    actix::System::new().block_on(async {
        let stop = signals::stop_requested()?;
        let mut pipeline = Pipeline::default();
        let processor = Processor::start(Arc::new(pipeline.log.join()), demo::settings());
        let inspector = processor.inspector();
        let show = async {
            demo::tell(&mut pipeline, &inspector, stdout()).await?;
            let Some((for_debug, for_monitor)) = listeners else { return Ok(()) };
            let source = Arc::new(Embedded::new(pipeline.log.clone()));
            let dashboard = debug::serve(for_debug, inspector.clone())?;
            let monitor = monitor::serve(for_monitor, source, "RawEvents")?;
            invite(stdout(), &dashboard, &monitor)?;
            demo::keep_sending(&mut pipeline, &inspector, stdout()).await
        };
        tokio::select! {
            outcome = show => outcome,
            outcome = processor.run_until(stop) => Ok(outcome?),
        }
    })
}

fn invite(mut out: impl Write, dashboard: &Server, monitor: &Server) -> io::Result<()> {
    writeln!(out, "\nA fleet now keeps sending, until Ctrl-C.")?;
    writeln!(out, "  Dashboard: {}  restart any actor there", dashboard.url())?;
    writeln!(out, "  Monitor:   {}  live rates and every message", monitor.url())?;
    writeln!(out, "Whatever you restart, the output is checked below.\n")?;
    out.flush()
}
