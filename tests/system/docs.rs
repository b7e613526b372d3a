//! What the manual shows, done as it says.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use crate::support::{Role, Run, Stack, assert_contains, provstream};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<std::path::PathBuf> {
    let docs = fs::read_dir(Path::new(CHECKOUT).join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.chain([Path::new(CHECKOUT).join("README.md")]).collect()
}

/// The contents of the page's code blocks in that language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_demo_tells_a_pid_apart_and_traces_the_incident() {
    let told = provstream(&["demo", "--once"]).succeed();
    assert_contains(&told, "0 lost, 0 duplicated, 0 out of order, 0 merged, 0 split");
    assert_contains(&told, "different processes");
    assert_contains(&told, "File /work/secrets/deploy.env");
}

#[test]
fn the_first_trace_works_as_written() {
    let page = fs::read_to_string(Path::new(CHECKOUT).join("docs/first-trace.md")).unwrap();
    let mut steps = blocks(&page, "sh");
    let clean_up = steps.pop().unwrap();
    let script = format!(
        "set -e; clean_up() {{ set +e; {clean_up} }}; trap clean_up EXIT\n{}",
        steps.concat()
    );
    let binaries = Path::new(env!("CARGO_BIN_EXE_provstream")).parent().unwrap();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let output = Command::new("timeout")
        .args(["400", "bash", "-c", &script])
        .current_dir(CHECKOUT)
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .env("PROVSTREAM_DEBUG__LISTEN", free.to_string())
        .output()
        .unwrap();
    let [shown, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{shown}{log}");
    // Once from the log, and once from the store.
    assert_eq!(shown.matches("Process 314 curl").count(), 2, "{shown}");
    assert_contains(&shown, "/agent/5b1d0c52");
}

#[test]
fn the_example_agent_is_understood() {
    let site = Stack::shared().site_with_partitions(1);
    site.set(Role::EventProcessor, "processor.flush_timeout", "1s");
    site.set(Role::EventProcessor, "processor.offset_commit_interval", "200ms");
    let _node = site.command(Role::EventProcessor, &["run"]).start();
    for _ in 0..2 {
        Command::new(Path::new(CHECKOUT).join("target/python/bin/python3"))
            .arg(Path::new(CHECKOUT).join("docs/examples/agent.py"))
            .arg(site.config_file(Role::Agent))
            .args(["5b1d0c52-6f0e-4c47-9d5e-0a1b2c3d4e5f", CHECKOUT])
            .succeed();
    }
    let output = site.read_at_least(&site.topics.processed, 2);
    let [first, second] = [0, 1].map(|at| {
        let event = output[at].event();
        [event.source, event.destination].map(|object| object.unwrap().persistent_identifier)
    });
    assert!(first[0] != second[0] && first[1] == second[1] && first[1].len() == 16);
}

#[test]
fn every_command_has_an_example_and_every_option_shown_exists() {
    let help = provstream(&["--help"]).succeed();
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut shown: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    shown = [blocks(&shown, "sh"), blocks(&shown, "console")].concat().concat();
    for command in commands.filter(|&name| !name.is_empty() && name != "help") {
        let words: &[_] = if command == "secret" {
            &["secret", "protect", "--help"]
        } else {
            &[command, "--help"]
        };
        let help = provstream(words).succeed();
        let (options, examples) = help.split_once("Example").unwrap_or_else(|| panic!("{help}"));
        for usage in format!("{shown}{examples}").split(&format!("provstream {command} ")).skip(1) {
            let arguments = usage.split(['\n', '|', ')', '#']).next().unwrap().split([' ', '=']);
            arguments
                .filter(|word| word.starts_with("--"))
                .for_each(|it| assert_contains(options, it));
        }
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(page.parent().unwrap().join(link).exists(), "{}: {link}", page.display());
        }
    }
}
