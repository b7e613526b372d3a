//! Kafka and PostgreSQL, as `scripts/stack` runs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::process::binary;
use super::{Database, Role, Run, Site};

#[derive(Clone)]
pub struct Stack {
    folder: PathBuf,
    private: Option<Arc<Private>>,
}

/// Goes down when the last clone of its stack is dropped.
struct Private(TempDir);

impl Stack {
    /// The one that `TEST_STACK` names. Other tests use it at the same time.
    pub fn shared() -> Self {
        let folder = std::env::var_os("TEST_STACK")
            .expect("run scripts/test, or `scripts/stack up DIR` and then set TEST_STACK=DIR");
        Self {
            folder: fs::canonicalize(folder).expect("TEST_STACK names no folder"),
            private: None,
        }
    }

    /// One that the test may stop and start. `options` are those of `scripts/stack up`, such as
    /// `["--only", "kafka"]`.
    pub fn private(options: &[&str]) -> Self {
        let private = Private(TempDir::new().unwrap());
        let folder = private.0.path().to_owned();
        script("up", &folder).args(options).succeed();
        Self { folder, private: Some(Arc::new(private)) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The role's config for the topics without a prefix.
    pub fn config_file(&self, role: Role) -> PathBuf {
        self.folder.join(format!("{role}.toml"))
    }

    /// Topics of the test's own, with three partitions.
    pub fn site(&self) -> Site {
        self.site_with_partitions(3)
    }

    pub fn site_with_partitions(&self, partitions: i32) -> Site {
        let site = self.empty_site();
        site.init(partitions);
        site
    }

    /// A topic prefix on which `init` has not run.
    pub fn empty_site(&self) -> Site {
        Site::new(self.clone())
    }

    pub fn database(&self) -> Database {
        Database::new(self.clone())
    }

    /// `service` is `postgres`, `kafka`, or with `--brokers 3` also `kafka2` or `kafka3`.
    pub fn stop(&self, service: &str) {
        self.control("stop", &[service]);
    }

    pub fn kill(&self, service: &str) {
        self.control("stop", &[service, "--kill"]);
    }

    pub fn start(&self, service: &str) {
        self.control("start", &[service]);
    }

    /// SIGSTOP.
    pub fn freeze(&self, service: &str) {
        self.control("freeze", &[service]);
    }

    pub fn thaw(&self, service: &str) {
        self.control("thaw", &[service]);
    }

    /// One of Kafka's own tools, as admin: `["topics", "--list"]`. Each call starts a JVM.
    pub fn tool(&self, args: &[&str]) -> String {
        script("tool", &self.folder).args(args).succeed()
    }

    pub(super) fn is_private(&self) -> bool {
        self.private.is_some()
    }

    fn control(&self, action: &str, args: &[&str]) {
        assert!(self.is_private(), "only a private stack may be disturbed");
        script(action, &self.folder).args(args).succeed();
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // A second panic would hide the test's own.
        let _ = script("down", self.0.path()).arg("--kill").status();
    }
}

fn script(action: &str, folder: &Path) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/stack"));
    command.arg(action).arg(folder).env("STACK_BINARY", binary());
    // A broker that lives for a minute would spend most of it in Java's optimising compiler.
    command.env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1");
    command
}
