//! `provstream doctor`: one role's config against the cluster.

use std::io::Write;

use anyhow::ensure;
use clap::ValueEnum;

use crate::cluster::roles::Role;
use crate::config::{Config, KafkaConfig, Security};
use crate::doctor::{self, Verdict};
use crate::exit::Misuse;
use crate::stdout::stdout;
use crate::terminal::inert;

/// Check this config against the cluster, and say what to mend
///
/// Checks the secrets, the connection, the role's rights, the topics, and the lag against
/// retention. As admin it also reports ACLs beyond what the roles need. Exits with 1 if a check
/// fails; warnings do not count.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream doctor --config agent.toml")]
pub struct Args {
    /// The role to check [default: the one that kafka.username names; admin under plaintext]
    #[arg(long)]
    role: Option<Role>,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    config.kafka.require_login()?;
    let role = args.role.map_or_else(|| role_of(&config.kafka), Ok)?;
    let mut out = stdout();
    let mut printed = Ok(());
    let mut failures = 0;
    doctor::examine(config, role, |subject, finding| {
        let verdict = match finding.verdict {
            Verdict::Good => "ok",
            Verdict::Warning => "warn",
            Verdict::Failure => "FAIL",
        };
        failures += usize::from(finding.verdict == Verdict::Failure);
        let line = writeln!(out, "{verdict:<4}  {subject:<10}  {}", inert(&finding.text));
        printed = line.and_then(|()| out.flush());
    })?;
    printed?;
    ensure!(
        failures == 0,
        "checks failed: {failures}; mend what is marked FAIL, and run doctor again"
    );
    Ok(())
}

fn role_of(kafka: &KafkaConfig) -> Result<Role, Misuse> {
    if kafka.security == Security::Plaintext {
        return Ok(Role::Admin);
    }
    let user = kafka.user();
    let unknown =
        |_| Misuse(format!("user {user} is named after no role; say which it has with --role"));
    Role::from_str(user, false).map_err(unknown)
}
