//! `provstream completions`: a script that completes commands and options.

use std::io::Write;

use clap_complete::Shell;

use crate::stdout::stdout;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(provstream completions bash)")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, mut cli: clap::Command) -> anyhow::Result<()> {
    let mut out = stdout();
    clap_complete::generate(args.shell, &mut cli, "provstream", &mut out);
    Ok(out.flush()?)
}
