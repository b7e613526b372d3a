//! `provstream init`: topics, users and ACLs.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{ValueEnum, value_parser};

use crate::cluster::plan::{self, Plan, Shape};
use crate::cluster::role_config::RoleConfig;
use crate::cluster::roles::Role;
use crate::config::{Config, Security};
use crate::exit::Misuse;
use crate::kafka::admin::Admin;
use crate::kafka::explain::Away;
use crate::kafka::layout::WrongLayout;
use crate::secret::read_password;
use crate::stdout::stdout;

/// Make the topics, users and ACLs that are missing (as admin)
///
/// Safe to run again: it reports what differs, and never deletes anything, changes a password or
/// adds partitions.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  provstream init --config admin.toml --out configs")]
pub struct Args {
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Where to write {role}.toml for each new user
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Partitions of each new topic but RejectedEvents [default: 10, or as the existing topics]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=10_000))]
    partitions: Option<i32>,
    /// Copies of each new topic [default: one per broker, up to 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    replication_factor: Option<i32>,
    /// Take a new user's password from a file instead of generating one; may be repeated
    #[arg(long, value_name = "ROLE=FILE", value_parser = role_and_file)]
    password_file: Vec<(Role, PathBuf)>,
    /// How long to wait for a broker that is still starting
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    wait: Duration,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let admin = Admin::new(&config.kafka)?;
    let shape = Shape { partitions: args.partitions, replicas: args.replication_factor };
    let plan = plan_once_started(&admin, shape, args.wait)?;
    let users = plan.users.iter().map(|&role| prepare_user(&args, role));
    let users = users.collect::<Result<Vec<_>, _>>()?;

    // Printed at the end, so that a closed pipe cannot stop the work halfway.
    let mut report = Vec::new();
    let mut outcome = carry_out(&admin, &plan, &users, args.dry_run, &mut report);
    report.extend(plan.differences.iter().map(|difference| format!("left as it is: {difference}")));
    for (role, _) in args.password_file.iter().filter(|(role, _)| !plan.users.contains(role)) {
        report.push(format!("left as it is: the password of user {role}"));
    }
    if config.kafka.security == Security::Plaintext {
        report.push("no users or ACLs: without logins, every client may do everything".to_owned());
    }
    if plan.is_empty() {
        report.push("nothing is missing".to_owned());
    } else if outcome.is_ok() && !args.dry_run {
        outcome = plan::wait_until_visible(&admin, shape);
    }
    let mut out = stdout();
    report.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    out.flush()?;
    outcome?;
    if plan.faults.is_empty() { Ok(()) } else { Err(WrongLayout(plan.faults).into()) }
}

fn carry_out(
    admin: &Admin,
    plan: &Plan,
    users: &[RoleConfig],
    dry_run: bool,
    report: &mut Vec<String>,
) -> anyhow::Result<()> {
    let made = if dry_run { "would make" } else { "made" };
    for topic in &plan.topics {
        if !dry_run {
            plan::create_topic(admin, topic)?;
        }
        let (name, partitions, replicas) = (&topic.name, topic.partitions, topic.replicas);
        report
            .push(format!("{made} topic {name} (partitions: {partitions}, replicas: {replicas})"));
    }
    for user in users {
        let RoleConfig { role, path, password, exists } = user;
        if !dry_run {
            // The file comes first: a password that the cluster took cannot be read back.
            if !exists {
                user.write(admin.kafka())?;
            }
            let doing = format!("create user {role}");
            admin.ask(&doing, |cluster| cluster.set_password(role.name(), password))?;
        }
        let with = if *exists { "the password already in" } else { "its config in" };
        report.push(format!("{made} user {role}, with {with} {}", path.display()));
    }
    if !dry_run && !plan.acls.is_empty() {
        admin.ask("create ACLs", |cluster| cluster.create_acls(&plan.acls))?;
    }
    report.extend(plan.acls.iter().map(|acl| format!("{made} ACL: {acl}")));
    Ok(())
}

fn plan_once_started(admin: &Admin, shape: Shape, patience: Duration) -> anyhow::Result<Plan> {
    let started = Instant::now();
    let mut told = false;
    loop {
        match Plan::make(admin, shape) {
            Err(error) if error.is::<Away>() && started.elapsed() < patience => {
                if !std::mem::replace(&mut told, true) {
                    let patience = humantime::format_duration(patience);
                    tracing::warn!("{error}; waiting up to {patience} in case it is starting");
                }
                std::thread::sleep(Duration::from_millis(200));
            }
            answer => return answer,
        }
    }
}

fn prepare_user(args: &Args, role: Role) -> Result<RoleConfig, Misuse> {
    let file = args.password_file.iter().find(|(owner, _)| *owner == role);
    let read = |(_, path): &(Role, PathBuf)| {
        let password = File::open(path).and_then(read_password);
        password.map_err(|error| Misuse(format!("--password-file {}: {error}", path.display())))
    };
    RoleConfig::prepare(&args.out, role, file.map(read).transpose()?)
}

fn role_and_file(text: &str) -> Result<(Role, PathBuf), String> {
    let parsed = text.split_once('=').and_then(|(role, file)| {
        let role = Role::from_str(role, true).ok().filter(|role| Role::SERVICES.contains(role))?;
        Some((role, file.into()))
    });
    let roles = Role::SERVICES.map(Role::name).join(", ");
    parsed.ok_or_else(|| format!("expected ROLE=FILE, where ROLE is one of {roles}"))
}
