use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use uuid::Uuid;

use super::audit_log::Log;
use super::{Options, plain, property, resolve, resolve_all};
use crate::exit::Misuse;

pub fn session() -> Log {
    let (shell, child) = ((500, 1), (501, 500));
    let mut log = Log::new();
    log.read(shell).fork(shell, 501).exec(child).open(child, "/out", 7, "241");
    log.socket_call(child, 42, "02001F90C00002010000000000000000").exit(child);
    log
}

fn each_line(log: &Log, change: impl Fn(&str) -> String) -> String {
    log.text().lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn every_dress_of_a_record_gives_the_same_story() {
    let (log, story) = (session(), resolve(session().text()).story());
    let dresses: [&dyn Fn(&str) -> String; 8] = [
        &|line| format!("node=web-1 {line}"),
        &|line| format!("Jun  4 09:23:53 web-1 audispd: node=web-1 {line}"),
        &|line| {
            format!(
                "2024-06-04T09:23:53.1+00:00 web-1 audisp-syslog: {line}\nJun  4 09:23:53 web-1 cron: hi"
            )
        },
        &|line| format!("{line}\x1dARCH=x86_64 SYSCALL=x UID=\"ops\"\r"),
        &|line| format!("{line}SADDR={{ saddr_fam=inet }} UID=\"ops\""),
        &|line| format!("----\ntime->Tue Jun  4 09:23:53 2024\n{line}\n{line}"),
        &|line| {
            format!(
                "[ 12.5] audit: {}",
                line.replace("=SYSCALL msg=", "=1300 ").replace("=PATH msg=", "=1302 ")
            )
        },
        &|line| {
            let numbers = [(257, 56), (56, 220), (59, 221), (42, 203), (231, 94)];
            let swap = |line: String, (x86, arm)| {
                line.replace(
                    &format!("c000003e syscall={x86} "),
                    &format!("c00000b7 syscall={arm} "),
                )
            };
            numbers.into_iter().fold(line.to_owned(), swap)
        },
    ];
    for dress in dresses {
        let text = each_line(&log, dress);
        let resolved = resolve(&text);
        assert_eq!((resolved.story(), resolved.tally.unreadable), (story.clone(), 0), "{text}");
    }
    let enriched = resolve(each_line(&log, dresses[3]));
    assert_eq!(property(&enriched.events[0].destination, "user"), "ops");
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(5), ..Config::default() })]

    #[test]
    fn records_may_come_in_any_order(
        lines in Just(Vec::from_iter(session().text().lines().map(str::to_owned))).prop_shuffle()
    ) {
        prop_assert_eq!(resolve(lines.join("\n")).events, resolve(session().text()).events);
    }
}

#[test]
fn a_log_cut_anywhere_gives_nothing_false() {
    let text = session().text();
    let whole = resolve(&text).story();
    for length in 0..text.len() {
        for line in resolve(&text[..length]).story() {
            // Without its PATH an exec names its file by `exe`, and a connect may lack its SOCKADDR.
            let is_vaguer = line.starts_with("ImageLoad 501 /bin/sh") || line == "TcpConnect 501";
            assert!(whole.contains(&line) || is_vaguer, "{line} at {length}");
        }
    }
}

#[test]
fn bad_lines_are_counted_and_the_rest_goes_on() {
    let mut log = session();
    let story = resolve(log.text()).story();
    let long = format!("type=PATH msg=audit(1.000:1): name={}\n", "A".repeat(3 << 20));
    let cut =
        "type=SYSCALL msg=audit(1700000000.001:5000): arch=c000003e syscall=59 ppid=1 pid=5\n";
    for bad in ["type=UNKNOWN[1329] msg=?\n", &long, "\x01 rubbish\n", cut, "\0\0\0"] {
        log.events.insert(2, bad.to_owned());
    }
    let resolved = resolve(log.text());
    assert_eq!((resolved.story(), resolved.tally.unreadable), (story, 4));
    assert!(resolved.tally.verdict().is_ok());
}

#[test]
fn a_huge_command_line_is_cut_to_fit() {
    let pieces = (0..5000).map(|piece| format!("EXECVE a1[{piece}]={}", "FF".repeat(100)));
    let pieces = Vec::from_iter(pieces);
    let mut log = Log::new();
    log.ok((501, 500), 59, ["1"; 3], &Vec::from_iter(pieces.iter().map(String::as_str)));
    let resolved = resolve(log.text());
    let line = property(&resolved.last().source, "command_line");
    assert_eq!((line.len(), line.ends_with('…')), (256 * 1024 + 3, true));
    assert!(resolved.tally.passed_over["records past the limit for one event"] > 900);
}

#[test]
fn each_node_is_an_agent_of_its_own() {
    let on = |node: &str| each_line(&session(), |line| format!("node={node} {line}"));
    let agents = |text: String, agent_id| {
        let resolved =
            resolve_all(&[text.as_bytes()], &Options { agent_id, ..Options::default() })?;
        let mut ids = Vec::from_iter(
            resolved.events.iter().map(|it| Uuid::from_slice(&it.agent_id).unwrap()),
        );
        ids.dedup();
        anyhow::Ok(ids)
    };
    let given = Some(Uuid::max());
    let both = agents(on("a") + &on("b"), None).unwrap();
    assert_eq!(both, [agents(on("A"), None).unwrap()[0], agents(on("b"), None).unwrap()[0]]);
    assert_ne!(both[0], both[1]);
    assert_eq!(agents(on("a"), given).unwrap(), [Uuid::max()]);
    assert_eq!(
        agents(on("a") + &on("b") + &on("localhost"), given).unwrap(),
        [both[0], both[1], Uuid::max()]
    );
    assert!(agents(on("a").repeat(50) + &on("b"), given).unwrap_err().is::<Misuse>());
    assert_eq!(plain(resolve(on("A")).events[0].properties.get("host")), "a");
}
