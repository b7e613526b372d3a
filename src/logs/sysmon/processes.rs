//! Names the processes of one host.
//!
//! The GUID is the identity, and the PID stands in only where the GUID is absent. Sysmon writes
//! records of a process after its end, so the end does not destroy the identity. That is done an
//! hour later, to free the processor's memory.

use std::collections::VecDeque;

use provstream_proto::{IdentifierBehavior, IdentityOp};
use serde::{Deserialize, Serialize};

use super::record::{Field, Record};
use crate::logs::encode::{Fields, Value};
use crate::logs::memory::Map;

const RETIRE_AFTER_MILLIS: u64 = 3_600_000;
/// Above this, holders are forgotten, and the ended are retired early.
const MAX_PROCESSES: usize = 262_144;

/// The fields of one of a record's two processes.
pub struct Side {
    guid: Field,
    pid: Field,
    texts: [(&'static str, Field); 2],
    command_line: Field,
}

pub const OWN: Side = Side {
    guid: Field::Guid,
    pid: Field::Pid,
    texts: [("image", Field::Image), ("user", Field::User)],
    command_line: Field::CommandLine,
};
pub const OTHER: Side = Side {
    guid: Field::OtherGuid,
    pid: Field::OtherPid,
    texts: [("image", Field::OtherImage), ("user", Field::OtherUser)],
    command_line: Field::OtherCommandLine,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Start,
    Life,
    End,
}

/// What identifies a process for good. On Linux, processes that start in one second can share a
/// GUID, so the PID is part of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub guid: String,
    linux_pid: Option<u32>,
}

pub struct Process<'a> {
    record: &'a Record,
    side: &'static Side,
    name: Option<Name>,
    pid: Option<u32>,
    /// Whether the PID is its own now, so that a record without a GUID may find it.
    holds_pid: bool,
    pub op: IdentityOp,
}

#[derive(Debug, Serialize, Deserialize)]
struct Holder {
    name: Option<Name>,
    ended: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Processes {
    holders: Map<u32, Holder>,
    /// In order of the time at which each ended.
    ended: VecDeque<(u64, Name)>,
}

impl Processes {
    /// `None` if the record has neither a GUID nor a PID for that side.
    pub fn find<'a>(
        &mut self,
        record: &'a Record,
        side: &'static Side,
        moment: Moment,
    ) -> Option<Process<'a>> {
        let pid = record.get(side.pid).parse().ok();
        let guid = record.guid(side.guid).map(|guid| guid.to_string());
        let name = guid.map(|guid| Name { guid, linux_pid: pid.filter(|_| record.is_linux) });
        // An unknown parent has the PID 0.
        let pid = pid.filter(|&pid| pid != 0 || name.is_some());
        let (holds_pid, op) = match pid {
            Some(pid) => self.take(pid, name.as_ref(), moment, record.millis),
            None if name.is_some() => (false, IdentityOp::Unify),
            None => return None,
        };
        Some(Process { record, side, name, pid, holds_pid, op })
    }

    /// A process that ended long enough ago.
    pub fn next_to_retire(&mut self, millis: u64) -> Option<Name> {
        let is_full = self.ended.len() > MAX_PROCESSES;
        let is_due =
            |(ended, _): &mut (u64, Name)| is_full || *ended + RETIRE_AFTER_MILLIS < millis;
        self.ended.pop_front_if(is_due).map(|(_, name)| name)
    }

    /// Says whether the process holds the PID, and with which op it is found.
    fn take(
        &mut self,
        pid: u32,
        name: Option<&Name>,
        moment: Moment,
        millis: u64,
    ) -> (bool, IdentityOp) {
        if self.holders.len() >= MAX_PROCESSES {
            self.holders.clear();
        }
        let is_known = self.holders.contains_key(&pid);
        let holder =
            self.holders.entry(pid).or_insert_with(|| Holder { name: name.cloned(), ended: false });
        let starts = moment == Moment::Start;
        let (replaces, holds_pid) = match (name, &holder.name) {
            _ if !is_known => (false, true),
            (Some(name), Some(held)) if name == held => (false, true),
            // Only a start shows which of two GUIDs is the newer.
            (Some(_), Some(_)) => (starts, starts),
            (_, _) => (starts || (holder.ended && moment == Moment::Life), true),
        };
        // A new GUID is a new identity anyway, and CREATE would split it from earlier mentions.
        let could_match = name.is_none() || holder.name.is_none();
        let creates = if is_known { replaces && could_match } else { starts && name.is_none() };
        if replaces {
            let old = std::mem::replace(holder, Holder { name: name.cloned(), ended: false });
            self.ended.extend(old.name.filter(|_| !old.ended).map(|name| (millis, name)));
        } else if holder.name.is_none() {
            holder.name = name.cloned();
        }
        if moment == Moment::End && holds_pid && !std::mem::replace(&mut holder.ended, true) {
            self.ended.extend(holder.name.clone().map(|name| (millis, name)));
        }
        (holds_pid, if creates { IdentityOp::Create } else { IdentityOp::Unify })
    }
}

impl Name {
    pub fn write(&self, process: &mut Fields) {
        let mut identify = |name, value| {
            process.property(name, Value::Text(value), IdentifierBehavior::Optional, 0);
        };
        match self.linux_pid {
            None => identify("guid", &self.guid),
            Some(pid) => {
                identify("instance", &format!("{}/{pid}", self.guid));
                process.text("guid", &self.guid);
            }
        }
    }

    pub fn distinction(&self) -> String {
        format!("{} {:?}", self.guid, self.linux_pid)
    }
}

impl Process<'_> {
    pub fn write(&self, process: &mut Fields) {
        if let Some(name) = &self.name {
            name.write(process);
        }
        match self.pid {
            Some(pid) if self.holds_pid => process.required_number("pid", pid, 1),
            Some(pid) => process.number("pid", pid),
            None => {}
        }
        for (name, field) in self.side.texts {
            process.text(name, self.record.get(field));
        }
        process.command_line(self.record.get(self.side.command_line));
    }
}
