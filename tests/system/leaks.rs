//! No password or token is ever shown: not in the most verbose log, an error, or at an endpoint.

use std::fs;
use std::process::Command;

use clap::ValueEnum;
use secrecy::ExposeSecret;

use crate::support::{Endpoint, Finished, Process, Role, Run, Site, Stack, provstream, wait_until};

const TOKEN: &str = "Tk3vQ9xLr2Zp7Wm4Yc8Hd5Nf6Bs1Jg0A";
const WRONG: &str = "Wr0nGq7Lx2Vp9Zt4Km8Cd5Hf6Ns1Jb3Y";
/// A part gives a secret away too, and a hex dump breaks it over lines.
const PART: usize = 12;

/// Those that need Kafka or PostgreSQL, and end by themselves.
const TASKS: [(Role, &[&str]); 9] = [
    (Role::Admin, &["init"]),
    (Role::Database, &["doctor"]),
    (Role::Agent, &["simulate", "--agents", "1", "--events", "20"]),
    (Role::Agent, &["ship", "audit.log"]),
    (Role::ThroughputMon, &["topics"]),
    (Role::ThroughputMon, &["groups"]),
    (Role::ThroughputMon, &["tail", "RawEvents"]),
    (Role::Database, &["find", "sesame"]),
    (Role::Database, &["trace", "00000000-0000-0000-0000-000000000001"]),
];
const SERVICES: [(Role, &[&str]); 3] = [
    (Role::EventProcessor, &["run"]),
    (Role::Database, &["store"]),
    (Role::ThroughputMon, &["monitor"]),
];
/// They get the config's secrets like the others, but log in nowhere.
const LOCAL: [&[&str]; 4] = [
    &["demo", "--once"],
    &["resolve", "audit.log"],
    &["completions", "bash"],
    &["secret", "protect"],
];
const CLIENTS: [&[&str]; 2] = [&["actors"], &["restart", "partition/0"]];

struct Scene {
    site: Site,
    secrets: Vec<String>,
}

impl Scene {
    fn new(database_url: &str) -> Self {
        let site = Stack::shared().site_with_partitions(1);
        let (login, _) = database_url.rsplit_once('@').unwrap();
        let mut secrets =
            [TOKEN, WRONG, login.rsplit(':').next().unwrap()].map(String::from).to_vec();
        for &role in Role::value_variants() {
            secrets.push(site.kafka(role).password.unwrap().expose_secret().to_owned());
            site.set(role, "kafka.client.debug", "all");
            site.set(role, "store.url", database_url);
            for section in ["debug", "monitor", "store"] {
                site.set(role, &format!("{section}.token"), TOKEN);
            }
        }
        let record = "node=web type=SYSCALL msg=audit(1700000000.000:1): arch=c000003e syscall=57 \
                      success=yes exit=2 items=0 ppid=0 pid=1 uid=0 comm=\"sh\" exe=\"/sesame\"\n";
        fs::write(site.folder().join("audit.log"), record).unwrap();
        Self { site, secrets }
    }

    fn start(&self, role: Role, args: &[&str]) -> Process {
        let mut command = self.site.command(role, args);
        command.env("RUST_LOG", "trace").start_with_input(WRONG.as_bytes())
    }

    /// With grep, since a test's own code is not optimised and the logs have megabytes.
    #[track_caller]
    fn check(&self, text: &str) {
        let mut grep = Command::new("grep");
        grep.args(["--text", "--fixed-strings"]).env("LC_ALL", "C");
        for secret in &self.secrets {
            for at in 0..=secret.len() - PART {
                grep.args(["-e", &secret[at..at + PART]]);
            }
        }
        let found = grep.start_with_input(text.as_bytes()).wait();
        assert_eq!(found.code, Some(1), "shown: {}{}", found.stdout, found.stderr);
    }

    #[track_caller]
    fn checked(&self, finished: Finished) -> Finished {
        self.check(&finished.stdout);
        self.check(&finished.stderr);
        finished
    }

    /// Calls every route that the endpoint names when it is asked for an unknown one.
    fn check_endpoint(&self, endpoint: &Endpoint) {
        let call = |path: &str, token: &str| {
            let authorization = format!("Bearer {token}");
            endpoint.call(&format!("GET {path}"), &[("authorization", &authorization)], "")
        };
        let (_, routes) = call("unknown", TOKEN);
        let named =
            routes.split("GET /").skip(1).filter_map(|rest| rest.split([',', ' ', '"']).next());
        // The live stream never ends, and repeats api/rates.
        for path in named.chain(["metrics", "readyz"]).filter(|path| *path != "api/live") {
            let path = path.replace("PATH", "partition/0").replace("NAME", "RawEvents");
            [TOKEN, WRONG].iter().for_each(|token| self.check(&call(&path, token).1));
        }
        assert_eq!((call("metrics", TOKEN).0, call("metrics", WRONG).0), (200, 401));
    }
}

#[test]
fn every_command_is_tried_here() {
    let help = provstream(&["--help"]).succeed();
    let lines =
        help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let name = |line: &str| line.strip_prefix("  ")?.split(' ').next().map(str::to_owned);
    let mut commands: Vec<_> = lines.filter_map(name).filter(|name| !name.is_empty()).collect();
    let with_roles = TASKS.into_iter().chain(SERVICES).map(|(_, args)| args);
    for args in with_roles.chain(LOCAL).chain(CLIENTS) {
        commands.retain(|command| command != args[0]);
    }
    assert_eq!(commands, ["help"]);
}

#[test]
fn nothing_is_shown_while_all_is_well() {
    let database = Stack::shared().database();
    let scene = Scene::new(&database.url);
    scene.site.set(Role::EventProcessor, "processor.flush_timeout", "100ms");
    scene.site.set(Role::EventProcessor, "processor.offset_commit_interval", "100ms");
    let mut services = SERVICES.map(|(role, args)| scene.start(role, args));
    let endpoints = services.each_mut().map(|service| Endpoint(service.url()));
    scene.checked(scene.start(TASKS[2].0, TASKS[2].1).wait()).success();
    wait_until("stored events", || {
        database.try_query("SELECT 1 FROM events").is_ok_and(|rows| !rows.is_empty())
    });
    for (role, args) in TASKS {
        let task = scene.checked(scene.start(role, args).wait());
        // What these two look for need not exist.
        if !["find", "trace"].contains(&args[0]) {
            task.success();
        }
    }
    for args in LOCAL {
        scene.checked(scene.start(Role::Database, args).wait()).success();
    }
    for args in CLIENTS {
        let args = [args, &["--node", &endpoints[0].0]].concat();
        scene.checked(scene.start(Role::EventProcessor, &args).wait()).success();
    }
    endpoints.iter().for_each(|endpoint| scene.check_endpoint(endpoint));
    for service in services {
        let log = scene.checked(service.stop()).stderr;
        assert!(log.contains("SASL SCRAM client in state"), "the log is not at its most verbose");
    }
}

#[test]
fn a_wrong_password_is_said_to_be_wrong_and_not_shown() {
    let database = Stack::shared().database();
    let scene = Scene::new(&database.url);
    for &role in Role::value_variants() {
        scene.site.set(role, "kafka.password", WRONG);
    }
    let follow = (Role::Agent, &["ship", "--follow", "audit.log"][..]);
    let commands = TASKS.into_iter().chain(SERVICES).chain([follow]);
    for (role, args) in commands.filter(|(_, args)| !["find", "trace"].contains(&args[0])) {
        let said = scene.checked(scene.start(role, args).wait()).failure(1, "error: ");
        let verdict = said.stdout + said.stderr.rsplit_once("error: ").unwrap().1;
        assert!(verdict.contains("login failed"), "{args:?}: {verdict}");
    }

    let scene = Scene::new(&database.url);
    scene.site.set(Role::Database, "store.url", database.url.replace(&scene.secrets[2], WRONG));
    for (role, args) in TASKS.into_iter().chain(SERVICES).filter(|task| task.0 == Role::Database) {
        let said = scene.checked(scene.start(role, args).wait());
        assert!(
            said.code != Some(0) && (said.stdout + &said.stderr).contains("store.url"),
            "{args:?}"
        );
    }
}
