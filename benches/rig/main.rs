//! What the benchmarks do on the broker, as admin: load a backlog, wait for a contender's output,
//! check it, and measure delays. Results are printed as JSON.

mod backlog;
mod bench;
mod delay;
mod digest;
mod output;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use provstream::config::Config;

use crate::bench::Bench;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Cli {
    #[arg(long, global = true)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fill RawEvents, and print the digests that a right output has
    Load(backlog::Args),
    /// Make every topic but RawEvents anew
    Reset,
    /// Return once ProcessedEvents has this many records, committed or not, and no more come
    Await { events: i64 },
    /// Print the digest of ProcessedEvents, and the rate at which it was written
    Check,
    /// Send at a steady rate, and print how long events took to be readable in ProcessedEvents
    Delay(delay::Args),
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let bench = Bench::connect(Config::load(cli.config.as_deref())?.kafka)?;
    let result = match cli.command {
        Command::Load(args) => backlog::load(&bench, args)?,
        Command::Reset => bench.reset_outputs()?.into(),
        Command::Await { events } => output::wait(&bench, events)?.into(),
        Command::Check => output::check(&bench)?,
        Command::Delay(args) => delay::measure(&bench, args)?,
    };
    println!("{result}");
    Ok(())
}
