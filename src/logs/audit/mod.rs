//! Linux audit logs.
//!
//! Lines are parsed (`record`), joined into events (`event`, `window`), placed in their host's boot
//! (`host`, `boots`), given to a process (`processes`) and mapped (`map`).
//!
//! A log can pause or end after any record, and be read again later. So which record starts a
//! process, and gives the start its id, follows from the records up to it and from none after it.

mod allocator;
mod boots;
mod call;
mod event;
mod host;
mod map;
mod paths;
mod processes;
mod record;
mod syscalls;
mod window;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::call::Call;
use self::event::{Event, Refused};
use self::host::Host;
use self::map::Mapper;
use self::record::{Fault, Record};
use self::syscalls::Action;
use self::window::Window;
use super::agents::{Family, MAX_HOSTS, host_name};
use super::memory::{Map, Memory};
use super::reader::Run;
use super::tally::Place;

const RECORDS_FOR_START: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    window: Window,
    hosts: Vec<Host>,
    by_name: Map<String, usize>,
    /// The node of the last record, as it was written, and its host.
    #[serde(skip)]
    last_node: Option<(Vec<u8>, usize)>,
}

/// When a log starts, and the hosts at its start. One record would not do for the time, as it may
/// be of a call that blocked.
pub(super) fn preview(head: &[u8]) -> (Option<(u64, u32)>, HashSet<String>) {
    let lines = head.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let records = Vec::from_iter(lines.filter_map(|line| Record::parse(line).ok()));
    let stamps =
        records.iter().take(RECORDS_FOR_START).map(|it| (it.stamp.millis, it.stamp.serial));
    (stamps.max(), records.iter().map(|record| host_name(record.node)).collect())
}

/// The caller's PID and, if that comes just after it, its parent's.
fn maybe_just_forked(event: &Event) -> impl Iterator<Item = u32> {
    event.call.iter().flat_map(|call| {
        [call.ppid, call.pid].into_iter().filter(|&pid| allocator::follows(call.pid, pid))
    })
}

impl Reader {
    /// Says whether the line is an audit record.
    pub fn line(&mut self, run: &mut Run, place: Place, line: &[u8]) -> anyhow::Result<bool> {
        let record = match Record::parse(line) {
            Ok(record) => record,
            Err(Fault::Foreign) => return Ok(false),
            Err(Fault::NoStamp) => {
                run.tally.unreadable(place, "an audit record has no time and serial");
                return Ok(true);
            }
            Err(Fault::Interpreted) => {
                let cause = "its times are local dates, as `ausearch -i` prints them, which show \
                             neither the zone nor the order of day and month; use `ausearch --raw`";
                run.tally.unreadable(place, "its time is a local date");
                run.tally.damaged(place, cause.to_owned());
                return Ok(true);
            }
        };
        run.tally.recognised(place);
        let Some(host) = self.host(run, record.node)? else {
            run.tally.unreadable(place, &format!("the log has more than {MAX_HOSTS} hosts"));
            return Ok(true);
        };
        match self.window.add(host, &record, place) {
            Ok(()) => {}
            Err(Refused::CutShort) => run.tally.unreadable(place, "a SYSCALL record is cut short"),
            Err(Refused::PastLimit) => run.tally.pass_over("records past the limit for one event"),
        }
        while self.window.is_due() && self.map_next(run) {}
        Ok(true)
    }

    pub fn close_events(&mut self, run: &mut Run) {
        while self.map_next(run) {}
    }

    /// Maps what has waited long enough in a followed log, and says whether anything had.
    pub fn age(&mut self, run: &mut Run, may_close: bool) -> bool {
        let due = self.window.age(may_close);
        (0..due).take_while(|_| !self.awaits_record() && self.map_next(run)).count() > 0
    }

    /// Whether a record that may yet come would change which record starts a process: one with a
    /// skipped serial, or the fork that shows a new holder of a PID whose old one has no logged end.
    fn awaits_record(&self) -> bool {
        let Some(event) = self.window.front().filter(|it| it.age < u8::MAX) else { return false };
        let (host, millis) = (&self.hosts[event.host], event.stamp.millis);
        let may_start = |call: Call| call.child().is_some() || !host.processes.is_settled(call.pid);
        let may_be_reused = |pid| {
            host.processes.may_be_reused(pid)
                && self.window.late_fork(event.host, pid, millis).is_none()
        };
        let is_open = (host.boots.is_skipped_to(event.stamp) && event.call.is_some_and(may_start))
            || maybe_just_forked(event).any(may_be_reused);
        is_open && !self.window.is_well_past(event.host, millis)
    }

    /// The latest time that was read of a host.
    pub fn latest_millis(&self, host: &str) -> u64 {
        let Some(&at) = self.by_name.get(host) else { return 0 };
        self.window.latest_millis(at).max(self.hosts[at].boots.latest_millis())
    }

    pub fn hosts(&self) -> impl Iterator<Item = (Family, &String, Uuid)> {
        let agent = |at: usize| self.hosts.get(at).map(|host| host.agent);
        self.by_name.iter().filter_map(move |(name, &at)| Some((Family::Audit, name, agent(at)?)))
    }

    pub fn remember(&self, memory: &Memory) -> anyhow::Result<()> {
        self.hosts.iter().try_for_each(|host| host.remember(memory))
    }

    fn host(&mut self, run: &mut Run, node: &[u8]) -> anyhow::Result<Option<usize>> {
        if let Some((_, host)) = self.last_node.as_ref().filter(|(last, _)| last == node) {
            return Ok(Some(*host));
        }
        let name = host_name(node);
        let host = match self.by_name.get(&name) {
            Some(&host) => host,
            None if self.hosts.len() == MAX_HOSTS => return Ok(None),
            None => {
                self.hosts.push(Host::new(run.agent(Family::Audit, &name)?, &run.memory)?);
                self.by_name.insert(name, self.hosts.len() - 1);
                self.hosts.len() - 1
            }
        };
        self.last_node = Some((node.to_vec(), host));
        Ok(Some(host))
    }

    /// Says whether there was an event.
    fn map_next(&mut self, run: &mut Run) -> bool {
        let Some(event) = self.window.pop() else { return false };
        let in_sequence = event.is_in_sequence();
        if in_sequence {
            self.hosts[event.host].enter(&event, &self.window);
        }
        self.heed_late_forks(&event);
        let host = &mut self.hosts[event.host];
        let outcome = Mapper { host, batch: &mut run.batch, event: &event }.map();
        run.tally.log_event(event.place, outcome);
        if in_sequence {
            self.hosts[event.host].leave(event.stamp);
        }
        true
    }

    /// A child can be logged before the fork that made it returns. If the last holder of its PID,
    /// or of its parent's, ended in silence, nothing but that fork tells the two apart.
    fn heed_late_forks(&mut self, event: &Event) {
        let Some(call) = &event.call else { return };
        let (processes, millis) = (&mut self.hosts[event.host].processes, event.stamp.millis);
        for pid in maybe_just_forked(event) {
            let Some((parent, forked)) = self.window.late_fork(event.host, pid, millis) else {
                continue;
            };
            // Within one tick of the clock, this may as well be the last record of the old holder.
            let may_be_older = forked == millis && call.action() != Some(Action::Exec);
            if !may_be_older && processes.was_held_before(pid, forked) {
                processes.challenge(pid, parent);
            }
        }
    }
}
