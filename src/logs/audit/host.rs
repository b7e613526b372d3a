//! One host's place in its log, and how a run takes it up from the run before.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::boots::Boots;
use super::call::Call;
use super::event::{Event, Part};
use super::paths::FileId;
use super::processes::Processes;
use super::record::Stamp;
use super::syscalls::Action;
use super::window::Window;
use crate::logs::memory::Memory;

const EVENTS_FOR_TIME: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Host {
    pub agent: Uuid,
    pub boots: Boots,
    /// The highest agent_monotonic_time given in this boot.
    pub order: u64,
    pub processes: Processes,
    /// A file for each name that `link` has lately added, so that losing one does not end it.
    pub links: Vec<FileId>,
    /// The log has been read without a gap from this time up to this event.
    since_millis: u64,
    last: Stamp,
    /// Where an earlier run stopped, while this one reads what lies before that.
    earlier: Option<Box<Host>>,
}

impl Host {
    pub fn new(agent: Uuid, memory: &Memory) -> anyhow::Result<Self> {
        Ok(Self { agent, earlier: memory.load(&file_name(agent))?, ..Self::default() })
    }

    pub fn remember(&self, memory: &Memory) -> anyhow::Result<()> {
        if self.earlier.is_none() && self.boots.current().is_some() {
            memory.save(&file_name(self.agent), self)?;
        }
        Ok(())
    }

    /// Whether this run began in the middle of what an earlier one sent. It then meets old
    /// processes as if for the first time, and must not make up starts for them.
    pub fn is_resending(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| self.since_millis > earlier.since_millis)
    }

    /// Call it before an event that is in sequence is mapped.
    pub fn enter(&mut self, event: &Event, window: &Window) {
        let stamp = event.stamp;
        let following = || window.following(event.host);
        if self.boots.current().is_none() {
            let same_boot = following().take_while(|next| next.stamp.serial > stamp.serial);
            if !self.begin(stamp, time_of_writing(event, same_boot)) {
                self.boots.advance(stamp, is_system_boot(event), || None);
                return;
            }
        }
        if self.boots.advance(stamp, is_system_boot(event), || Some(following().next()?.stamp)) {
            (self.processes, self.order) = (Processes::default(), 0);
        }
        self.earlier.take_if(|earlier| stamp.millis > earlier.boots.latest_millis());
    }

    /// Call it after that event is mapped.
    pub fn leave(&mut self, stamp: Stamp) {
        self.last = stamp;
        if let Some(earlier) = self.earlier.take_if(|earlier| earlier.last == stamp) {
            *self = Self { since_millis: self.since_millis.min(earlier.since_millis), ..*earlier };
        }
    }

    /// Says whether the log goes on where an earlier run stopped.
    fn begin(&mut self, stamp: Stamp, millis: u64) -> bool {
        if let Some(earlier) = self.earlier.take_if(|earlier| earlier.boots.is_continued_by(stamp))
        {
            *self = *earlier;
            if !self.boots.is_near(stamp) {
                self.since_millis = stamp.millis;
            }
            return true;
        }
        let known = self.earlier.as_ref().and_then(|earlier| earlier.boots.at(millis));
        self.boots.begin(known.unwrap_or((millis / 1000) as u32), stamp);
        self.since_millis = stamp.millis;
        false
    }
}

/// About when `first` was written. A call that blocked has an old time, so those after it are asked.
fn time_of_writing<'a>(first: &'a Event, following: impl Iterator<Item = &'a Event>) -> u64 {
    let mut millis = 0;
    for event in [first].into_iter().chain(following).take(EVENTS_FOR_TIME) {
        millis = millis.max(event.stamp.millis);
        let is_prompt = |call: Call| {
            call.child().is_some() || matches!(call.action(), Some(Action::Exec | Action::Exit))
        };
        if event.call.is_none_or(is_prompt) {
            break;
        }
    }
    millis
}

fn is_system_boot(event: &Event) -> bool {
    event.call.is_none() && event.first(Part::Type) == Some(b"SYSTEM_BOOT")
}

fn file_name(agent: Uuid) -> String {
    format!("audit-{agent}.json")
}
