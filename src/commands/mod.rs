//! The command line: a file for each command, with its `Args` and its `run`.

mod actors;
mod completions;
mod demo;
mod doctor;
mod find;
mod graph_args;
mod groups;
mod init;
mod monitor;
mod resolve;
mod restart;
mod run;
mod secret;
mod ship;
mod simulate;
mod store;
mod tail;
mod topics;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::Config;
use crate::{exit, logging};

const EXAMPLES: &str = "Examples:
  provstream demo
  provstream resolve /var/log/audit/audit.log
  provstream help trace";

/// Orders system provenance events and gives every object one lasting identity.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    /// A TOML config. Any key can also be set from the environment, as PROVSTREAM_KAFKA__BROKERS
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Resolve(resolve::Args),
    Ship(ship::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Run(run::Args),
    Simulate(simulate::Args),
    Store(store::Args),
    Find(find::Args),
    Trace(trace::Args),
    Monitor(monitor::Args),
    Topics(topics::Args),
    Groups(groups::Args),
    Tail(tail::Args),
    Actors(actors::Args),
    Restart(restart::Args),
    Secret(secret::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    exit::report(run(cli))
}

fn run(cli: Cli) -> anyhow::Result<()> {
    let config = match cli.command {
        Command::Secret(_) => Config::load_wrapped(cli.config.as_deref())?,
        _ => Config::load(cli.config.as_deref())?,
    };
    let _logging = logging::init(config.log.format);
    match cli.command {
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Demo(args) => demo::run(args, &config),
        Command::Doctor(args) => doctor::run(args, &config),
        Command::Run(args) => run::run(args, &config),
        Command::Simulate(args) => simulate::run(args, &config),
        Command::Init(args) => init::run(args, &config),
        Command::Resolve(args) => resolve::run(args, &config),
        Command::Ship(args) => ship::run(args, &config),
        Command::Store(args) => store::run(args, config),
        Command::Find(args) => find::run(args, &config),
        Command::Trace(args) => trace::run(args, &config),
        Command::Monitor(args) => monitor::run(args, &config),
        Command::Topics(args) => topics::run(args, &config),
        Command::Groups(args) => groups::run(args, &config),
        Command::Tail(args) => tail::run(args, &config),
        Command::Actors(args) => actors::run(args, &config),
        Command::Restart(args) => restart::run(args, &config),
        Command::Secret(args) => secret::run(args, &config),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_an_example() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains("provstream "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
