//! A running `provstream run`, seen through its endpoint and `/proc`.

use std::fs;

use serde_json::Value;

use super::{Endpoint, Process, Role, Run, Site, wait_until};

pub struct Node {
    pub process: Process,
    pub endpoint: Endpoint,
}

impl Site {
    /// It may not have joined its group yet.
    #[track_caller]
    pub fn node(&self) -> Node {
        let mut process = self.command(Role::EventProcessor, &["run"]).start();
        Node { endpoint: Endpoint(process.url()), process }
    }

    /// Sets a key of `[processor]`.
    pub fn tune(&self, key: &str, value: impl Into<toml::Value>) {
        self.set(Role::EventProcessor, &format!("processor.{key}"), value);
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.endpoint.call("GET readyz", &[], "").0 == 200
    }

    #[track_caller]
    pub fn actor(&self, path: &str) -> Value {
        self.endpoint.json(&format!("GET debug/actors/{path}"))
    }

    /// Until the partition is assigned, and its figure has that value.
    #[track_caller]
    pub fn wait_for_figure(&self, partition: i32, figure: &str, value: impl Into<Value>) {
        let (path, value) = (format!("partition/{partition}"), value.into());
        wait_until(&format!("{figure} = {value} in {path}"), || {
            let (_, body) = self.endpoint.call(&format!("GET debug/actors/{path}"), &[], "");
            serde_json::from_str(&body).is_ok_and(|actor: Value| actor[figure] == value)
        });
    }

    pub fn partitions(&self) -> Vec<i32> {
        serde_json::from_value(self.actor("consumer")["partitions"].take()).unwrap()
    }

    /// Until it has restored one partition or more, and all that it owns.
    #[track_caller]
    pub fn wait_for_work(&self) {
        wait_until("the node to run a partition", || {
            !self.partitions().is_empty() && self.is_ready()
        });
    }

    /// The sum of the series whose name and labels begin so, after `provstream_`.
    #[track_caller]
    pub fn metric(&self, start: &str) -> u64 {
        let (text, start) = (self.endpoint.text("GET metrics"), format!("provstream_{start}"));
        let series = text.lines().filter(|line| line.starts_with(&start));
        let values = series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
        values.reduce(|sum, value| sum + value).expect(&start)
    }

    /// `cause` is `operator`, `crash` or `interrupted`.
    pub fn restarts(&self, cause: &str) -> u64 {
        self.metric(&format!("actor_restarts_total{{cause=\"{cause}\""))
    }

    /// A number in `/proc/PID/status`, such as `Threads`, or `VmHWM` in KiB.
    pub fn status(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.pid())).unwrap();
        let (_, rest) = status.split_once(&format!("{name}:")).expect("the node has ended");
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn open_files(&self) -> u64 {
        fs::read_dir(format!("/proc/{}/fd", self.process.pid())).unwrap().count() as u64
    }

    /// No actor has crashed, and SIGTERM ends it with status 0. Gives its log.
    #[track_caller]
    pub fn stop(self) -> String {
        assert_eq!(self.restarts("crash"), 0);
        let finished = self.process.stop();
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        finished.stderr
    }
}
