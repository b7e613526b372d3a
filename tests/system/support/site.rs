//! One test's own topics on a stack, with a config for each role.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::ValueEnum;
use provstream::config::{Config, KafkaConfig};
use provstream::kafka::client::client_config;
use provstream::kafka::topics::Topics;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use tempfile::TempDir;
use toml::{Table, Value};

use super::{Role, Stack, fresh_name, provstream};

pub struct Site {
    pub stack: Stack,
    pub prefix: String,
    pub topics: Topics,
    folder: TempDir,
}

impl Site {
    pub(super) fn new(stack: Stack) -> Self {
        let prefix = fresh_name() + "-";
        let topics = Topics::with_prefix(&prefix);
        let site = Self { stack, prefix, topics, folder: TempDir::new().unwrap() };
        for &role in Role::value_variants() {
            fs::copy(site.stack.config_file(role), site.config_file(role)).unwrap();
            site.set(role, "kafka.topic_prefix", site.prefix.as_str());
        }
        site.set(Role::EventProcessor, "debug.listen", "127.0.0.1:0");
        site.set(Role::ThroughputMon, "monitor.listen", "127.0.0.1:0");
        site.set(Role::Database, "store.listen", "127.0.0.1:0");
        site
    }

    /// Holds the configs, and is free for the test's own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_file(&self, role: Role) -> PathBuf {
        self.folder().join(format!("{role}.toml"))
    }

    /// Sets a key, such as `processor.flush_timeout`, in the role's config.
    pub fn set(&self, role: Role, key: &str, value: impl Into<Value>) {
        let file = self.config_file(role);
        let mut config: Table = fs::read_to_string(&file).unwrap().parse().unwrap();
        let (sections, name) = key.rsplit_once('.').unwrap();
        let section = sections.split('.').fold(&mut config, |table, section| {
            table.entry(section).or_insert_with(|| Table::new().into()).as_table_mut().unwrap()
        });
        section.insert(name.to_owned(), value.into());
        fs::write(file, config.to_string()).unwrap();
    }

    /// The binary with the role's config. Its working and home folder is the site's.
    pub fn command(&self, role: Role, args: &[&str]) -> Command {
        let mut command = provstream(args);
        command.arg("--config").arg(self.config_file(role));
        command.current_dir(self.folder()).env("HOME", self.folder());
        command
    }

    pub fn kafka(&self, role: Role) -> KafkaConfig {
        Config::load_file_alone(&self.config_file(role)).unwrap().kafka
    }

    /// For a librdkafka client of the test's own.
    pub fn client(&self, role: Role) -> ClientConfig {
        client_config(&self.kafka(role), &[])
    }

    /// Runs a request of rdkafka's admin client to its end.
    pub fn administer<T>(
        &self,
        role: Role,
        request: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
    ) -> T {
        let client = self.client(role).create().unwrap();
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(30)));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(request(&client, &options))
    }
}

impl Drop for Site {
    /// Keeps a long-lived stack small. A failed test's topics stay, to be looked at.
    fn drop(&mut self) {
        if std::thread::panicking() || self.stack.is_private() {
            return;
        }
        let _ = fs::copy(self.stack.config_file(Role::Admin), self.config_file(Role::Admin));
        let topics = self.topics.all();
        let _ = self.administer(Role::Admin, async |admin, options| {
            admin.delete_topics(&topics, options).await
        });
    }
}
