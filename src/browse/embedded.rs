//! The demo's embedded log as a [`Source`].

use std::thread::sleep;
use std::time::Duration;

use provstream_actors::log::embedded::{EmbeddedLog, Entry, Topic};

use super::{At, Group, Item, Reader, Record, Source};
use crate::kafka::explain::Refused;
use crate::kafka::native::TopicSettings;
use crate::kafka::topics::Topics;

/// In the order of [`Topics::all`].
const TOPICS: [Topic; 4] = [Topic::Raw, Topic::Processed, Topic::Changelog, Topic::Rejected];
const GROUP: &str = "eventprocessor";
/// The log is locked while it is read.
const BATCH: usize = 200;
const IDLE_WAIT: Duration = Duration::from_millis(20);

pub struct Embedded {
    log: EmbeddedLog,
    names: Topics,
}

impl Embedded {
    pub fn new(log: EmbeddedLog) -> Self {
        Self { log, names: Topics::with_prefix("") }
    }

    fn topic(&self, name: &str) -> Result<Topic, Refused> {
        let index = self.names.all().iter().position(|known| *known == name);
        let missing = || format!("there is no topic {name}; try {}", self.names.all().join(", "));
        index.map(|index| TOPICS[index]).ok_or_else(|| Refused(missing()))
    }
}

impl Source for Embedded {
    fn our_topics(&self) -> &Topics {
        &self.names
    }

    fn topic_names(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.names.all().map(str::to_owned).into())
    }

    fn offsets(&self, name: &str, at: At) -> anyhow::Result<Vec<i64>> {
        let topic = self.topic(name)?;
        let partitions = if topic == Topic::Rejected { 1 } else { self.log.partitions() };
        let offset = |partition| match at {
            At::Start => self.log.extent(topic, partition).start,
            // An end past an open transaction does no harm here: a reader is told where that begins.
            At::End | At::Written => self.log.extent(topic, partition).end,
            At::Time(time) => {
                let is_earlier = |_, entry: &Entry| entry.timestamp < time.as_millisecond();
                let reading = self.log.read(topic, partition, 0, is_earlier);
                reading.next - i64::from(reading.more)
            }
        };
        Ok((0..partitions).map(offset).collect())
    }

    fn settings(&self, name: &str) -> anyhow::Result<TopicSettings> {
        let policy = if self.topic(name)? == Topic::Changelog { "compact" } else { "delete" };
        Ok([("cleanup.policy".to_owned(), policy.to_owned())].into())
    }

    fn may_read(&self, name: &str) -> anyhow::Result<()> {
        Ok(self.topic(name).map(drop)?)
    }

    fn group_names(&self) -> anyhow::Result<Vec<String>> {
        Ok(vec![GROUP.to_owned()])
    }

    fn group(&self, _: &str) -> anyhow::Result<Group> {
        let offset = |partition| Some((partition, self.log.group_offset(partition)?));
        let offsets = (0..self.log.partitions()).filter_map(offset).collect();
        let committed = [(self.names.raw.clone(), offsets)].into();
        Ok(Group { state: "Embedded".to_owned(), members: Vec::new(), committed })
    }

    fn reader(&self, name: &str) -> anyhow::Result<Box<dyn Reader>> {
        let (log, topic) = (self.log.clone(), self.topic(name)?);
        Ok(Box::new(EmbeddedReader { log, topic, positions: Vec::new() }))
    }
}

struct EmbeddedReader {
    log: EmbeddedLog,
    topic: Topic,
    positions: Vec<(usize, i64)>,
}

impl Reader for EmbeddedReader {
    fn assign(&mut self, starts: &[(usize, i64)]) -> anyhow::Result<()> {
        self.positions = starts.to_vec();
        Ok(())
    }

    fn poll(&mut self, wait: Duration, take: &mut dyn FnMut(Item)) -> anyhow::Result<()> {
        let mut idle = true;
        for (partition, next) in &mut self.positions {
            let mut taken = 0;
            let reading = self.log.read(self.topic, *partition as i32, *next, |offset, entry| {
                let headers = entry.headers.iter().map(|(key, value)| (&key[..], value.as_bytes()));
                take(Item::Record(Record {
                    partition: *partition,
                    offset,
                    time: Some(entry.timestamp),
                    key: entry.key.as_deref(),
                    value: entry.value.as_deref(),
                    headers: &Vec::from_iter(headers),
                }));
                taken += 1;
                taken < BATCH
            });
            *next = reading.next;
            idle &= !reading.more;
            if !reading.more {
                take(Item::End(*partition));
            }
        }
        if idle {
            sleep(wait.min(IDLE_WAIT));
        }
        Ok(())
    }

    fn positions(&self) -> anyhow::Result<Vec<(usize, i64)>> {
        Ok(self.positions.clone())
    }
}
