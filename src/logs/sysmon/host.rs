//! One host's clock and event ids, and how a run takes them up from the run before.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::processes::{Name, Processes};
use super::record::{Field, Record};
use crate::logs::encode::{self, Header};
use crate::logs::memory::{Map, Memory};
use crate::logs::tally::Skip;

/// Sysmon does not log boots, and a GUID needs none to be unique.
const BOOT: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Host {
    pub agent: Uuid,
    /// The highest agent_monotonic_time given.
    order: u64,
    pub processes: Processes,
    /// When the newest record was written.
    written_millis: u64,
    /// The ids given in the current millisecond, and how often.
    millis: u64,
    given: Map<Uuid, u32>,
    /// Where an earlier run stopped, while this one reads what lies before that.
    earlier: Option<Box<Host>>,
}

impl Host {
    pub fn new(agent: Uuid, memory: &Memory) -> anyhow::Result<Self> {
        Ok(Self { agent, earlier: memory.load(&file_name(agent))?, ..Self::default() })
    }

    pub fn remember(&self, memory: &Memory) -> anyhow::Result<()> {
        if self.earlier.is_none() {
            memory.save(&file_name(self.agent), self)?;
        }
        Ok(())
    }

    /// A record that no earlier run has seen goes after all that they sent, whatever its time.
    pub fn enter(&mut self, record: &Record) {
        let is_new = |earlier: &mut Box<Host>| record.written_millis > earlier.written_millis;
        if let Some(earlier) = self.earlier.take_if(is_new) {
            (self.order, self.processes) = (self.order.max(earlier.order), earlier.processes);
        }
        self.written_millis = self.written_millis.max(record.written_millis);
    }

    /// The ids of the record's two possible events, the same in every format that it may come in.
    pub fn ids(&mut self, record: &Record) -> Result<[Uuid; 2], Skip> {
        if std::mem::replace(&mut self.millis, record.millis) != record.millis {
            self.given.clear();
        }
        let guids =
            [Field::Guid, Field::OtherGuid].map(|field| record.guid(field).unwrap_or_default());
        let texts = [Field::Pid, Field::Target, Field::SourcePort, Field::DestinationPort];
        let texts = texts.map(|field| record.get(field)).join("\n");
        let distinction =
            format!("{} {} {} {} {texts}", record.id, record.number, guids[0], guids[1]);
        let id = encode::event_id(self.agent, record.millis, distinction.as_bytes());
        let repeats = *self.given.entry(id).and_modify(|repeats| *repeats += 1).or_default();
        // Without a number, an equal record may well be another event.
        if repeats > 0 && record.number != 0 {
            return Err(Skip::left_out("repeated records"));
        }
        Ok([0, 1].map(|nth| match 2 * repeats + nth {
            0 => id,
            nth => encode::event_id(id, record.millis, &nth.to_be_bytes()),
        }))
    }

    pub fn header(&mut self, id: Uuid, millis: u64) -> Header {
        self.order = encode::next_order(self.order, millis);
        Header { agent: self.agent, id, boot: BOOT, order: self.order, millis }
    }

    pub fn retirement(&mut self, name: &Name, millis: u64) -> Header {
        self.header(encode::event_id(self.agent, millis, name.distinction().as_bytes()), millis)
    }
}

fn file_name(agent: Uuid) -> String {
    format!("sysmon-{agent}.json")
}
