//! `provstream secret protect`: a password in the form that a config may hold.

use std::io::{self, IsTerminal, Write};

use crate::config::Config;
use crate::exit::Misuse;
use crate::secret::{protect, read_password};
use crate::stdout::stdout;

const EXAMPLE: &str = "Example:\n  provstream secret protect < password.txt";

/// Protect a password, token or database URL under a key that stays on this machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read a password on stdin, and print its protected form
    ///
    /// Run it on the host and as the user that will use the config. The key is made on first use,
    /// at ~/.local/state/provstream/secret.key unless secret.key_file names another place.
    #[command(after_help = EXAMPLE)]
    Protect,
}

pub fn run(Args { action: Action::Protect }: Args, config: &Config) -> anyhow::Result<()> {
    let password = if io::stdin().is_terminal() {
        eprint!("Password (not shown): ");
        read_password(console::Term::stderr().read_secure_line()?.as_bytes())
    } else {
        read_password(io::stdin())
    };
    let password = password.map_err(|error| Misuse(format!("standard input: {error}")))?;
    let mut out = stdout();
    writeln!(out, "{}", protect(&password, &config.secret.key_file()?)?)?;
    Ok(out.flush()?)
}
