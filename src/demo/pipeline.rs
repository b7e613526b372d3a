//! Both ends of the embedded log: the hosts that write to it, and a reader that checks the output.

use std::time::{Duration, SystemTime};

use prost::Message;
use provstream_actors::log::embedded::{EmbeddedLog, Entry, Topic};
use provstream_actors::{Offset, Settings};
use provstream_proto::EventView;
use uuid::Uuid;

use crate::fleet::{Judge, Observed, Verdict};

const PARTITIONS: i32 = 4;
/// Per partition, for the monitor's browser.
const RECORDS_KEPT: Offset = 50_000;

/// Short waits, so that there is soon something to see.
pub fn settings() -> Settings {
    Settings {
        flush_timeout: Duration::from_secs(2),
        offset_commit_interval: Duration::from_millis(250),
        ..Settings::default()
    }
}

pub struct Pipeline {
    pub log: EmbeddedLog,
    /// The log's, since the Unix epoch.
    clock: Duration,
    judge: Judge,
    /// The output of hosts that are not simulated.
    pub(super) recorded: Vec<Box<[u8]>>,
    read_to: Vec<Offset>,
    compacted_to: Vec<Offset>,
}

impl Default for Pipeline {
    fn default() -> Self {
        let (log, start) = (EmbeddedLog::new(PARTITIONS), vec![0; PARTITIONS as usize]);
        Self {
            log,
            clock: wall_clock(),
            judge: Judge::default(),
            recorded: Vec::new(),
            read_to: start.clone(),
            compacted_to: start,
        }
    }
}

pub(super) fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Pipeline {
    /// The hosts run in this process, so a pause of it must not count as a delay of their events.
    pub(super) fn follow_wall_clock(&mut self, at_most: Duration) {
        self.clock = wall_clock().min(self.clock + at_most);
    }

    pub(super) fn send(&self, agent: Uuid, event: &[u8]) {
        let entry = Entry::new(
            self.clock.as_millis() as i64,
            Some(agent.to_string().as_bytes()),
            Some(event),
        );
        self.log.append(Topic::Raw, i32::from(agent.as_bytes()[0]) % PARTITIONS, entry);
    }

    pub(super) fn send_simulated(&mut self, events: impl Iterator<Item = (Uuid, Box<Observed>)>) {
        for (agent, observed) in events {
            self.judge.expect(agent, &observed);
            self.send(agent, &observed.event.encode_to_vec());
        }
    }

    /// Reads what has been committed since the last time.
    pub(super) fn check_output(&mut self) -> Verdict {
        for (partition, next) in (0..).zip(&mut self.read_to) {
            let check = |_, entry: &Entry| {
                let value = entry.value.as_deref().unwrap_or_default();
                if !EventView::parse(value).is_ok_and(|event| self.judge.receive(&event)) {
                    self.recorded.push(value.into());
                }
                true
            };
            *next = self.log.read(Topic::Processed, partition, *next, check).next;
        }
        self.judge.verdict()
    }

    /// Does what a broker's retention and compaction would.
    pub(super) fn tidy(&mut self) {
        for (partition, (read_to, compacted_to)) in
            (0..).zip(self.read_to.iter().zip(&mut self.compacted_to))
        {
            let processed = self.log.group_offset(partition).unwrap_or(0);
            self.log.remove_before(Topic::Raw, partition, processed - RECORDS_KEPT);
            self.log.remove_before(Topic::Processed, partition, read_to - RECORDS_KEPT);
            self.log.compact(partition, *compacted_to);
            *compacted_to = self.log.extent(Topic::Changelog, partition).end;
        }
    }
}
