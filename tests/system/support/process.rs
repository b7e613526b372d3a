//! Child processes whose output is kept.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{assert_contains, wait_for};

/// The one that was built with the tests, unless `TEST_BINARY` names another.
pub(super) fn binary() -> String {
    std::env::var("TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_provstream").to_owned())
}

/// The binary under test, without the settings of whoever runs the tests.
pub fn provstream(args: &[&str]) -> Command {
    let mut command = Command::new(binary());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PROVSTREAM_")) {
        command.env_remove(name);
    }
    command.args(args).env_remove("RUST_LOG");
    command
}

pub trait Run {
    fn start_with_input(&mut self, input: &[u8]) -> Process;

    fn start(&mut self) -> Process {
        self.start_with_input(b"")
    }

    #[track_caller]
    fn finish(&mut self) -> Finished {
        self.start().wait()
    }

    /// Its standard output.
    #[track_caller]
    fn succeed(&mut self) -> String {
        self.finish().success()
    }
}

impl Run for Command {
    fn start_with_input(&mut self, input: &[u8]) -> Process {
        let folder = TempDir::new().unwrap();
        let file = |name| folder.path().join(name);
        fs::write(file("stdin"), input).unwrap();
        self.stdin(File::open(file("stdin")).unwrap());
        self.stdout(File::create(file("stdout")).unwrap());
        self.stderr(File::create(file("stderr")).unwrap());
        let args: Vec<_> = self.get_args().map(|arg| arg.to_string_lossy()).collect();
        let name = format!("{} {}", self.get_program().display(), args.join(" "));
        Process { child: self.spawn().expect(&name), name, folder }
    }
}

/// Killed when dropped. If the test has failed, the end of its log is printed.
pub struct Process {
    child: Child,
    name: String,
    folder: TempDir,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read(&self.folder.path().join("stdout"))
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        read(&self.folder.path().join("stderr"))
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// The first whole line of its log that holds `text`. Fails at once if the process ends without.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        wait_for(&format!("{text:?} in the log of {}", self.name), || {
            let (was_running, log) = (self.is_running(), self.log());
            let mut lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            let line = lines.find(|line| line.contains(text));
            assert!(was_running || line.is_some(), "{} ended without logging {text:?}", self.name);
            line.map(str::to_owned)
        })
    }

    /// The first `http://…/` that it logs: its endpoint.
    #[track_caller]
    pub fn url(&mut self) -> String {
        let line = self.wait_for_log("http://");
        let (_, rest) = line.split_once("http://").unwrap();
        format!("http://{}/", rest.split(['/', ' ', '"']).next().unwrap())
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// SIGTERM, and then its end.
    #[track_caller]
    pub fn stop(mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// SIGKILL, and then its end.
    #[track_caller]
    pub fn kill(mut self) -> Finished {
        self.signal(Signal::KILL);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let end = format!("the end of {}", self.name);
        let status = wait_for(&end, || self.child.try_wait().unwrap());
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.log() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(60)..].join("\n"));
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// It ended with `code`, and its standard error holds `words`.
    #[track_caller]
    pub fn failure(self, code: i32, words: &str) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        assert_contains(&self.stderr, words);
        self
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
