//! Gives each record of a text log to the reader of its kind. One syslog may hold both kinds.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::agents::{Agents, Family};
use super::encode::Batch;
use super::frames::{self, Frame, MAX_RECORD_BYTES, Syntax};
use super::memory::Memory;
use super::tally::{Place, Tally};
use super::{Format, audit, syslog, sysmon};

/// What the readers of one run share.
pub(super) struct Run {
    pub agents: Agents,
    pub memory: Memory,
    pub batch: Batch,
    pub tally: Tally,
}

impl Run {
    pub fn agent(&mut self, family: Family, host: &str) -> anyhow::Result<Uuid> {
        let agent = self.agents.identify(family, host)?;
        self.batch.announce(agent, host);
        Ok(agent)
    }
}

/// All that reading on depends on, events that are still open included.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub(super) audit: audit::Reader,
    pub(super) sysmon: sysmon::Reader,
}

pub struct Reader {
    pub(super) format: Format,
    pub(super) state: State,
    pub(super) run: Run,
}

impl Reader {
    pub fn new(format: Format, mut agents: Agents, memory: Memory, state: State) -> Self {
        for (family, host, agent) in state.audit.hosts().chain(state.sysmon.hosts()) {
            agents.restore(family, host, agent);
        }
        let run = Run { agents, memory, batch: Batch::default(), tally: Tally::default() };
        Self { format, state, run }
    }

    pub fn tally(&self) -> &Tally {
        &self.run.tally
    }

    /// Saves what the next run needs to go on with the same hosts. Call it only once the broker has
    /// acknowledged every event.
    pub fn remember_hosts(&self) -> anyhow::Result<()> {
        self.state.audit.remember(&self.run.memory)?;
        self.state.sysmon.remember(&self.run.memory)
    }

    pub(super) fn frame(&mut self, file: u32, frame: Frame) -> anyhow::Result<()> {
        let (place, run) = (Place { file, line: frame.line }, &mut self.run);
        let Some(bytes) = frame.bytes else {
            run.tally.record(place);
            run.tally.unreadable(place, &format!("it is longer than {MAX_RECORD_BYTES} bytes"));
            return Ok(());
        };
        if is_decoration(bytes, frame.syntax) {
            return Ok(());
        }
        run.tally.record(place);
        if self.format != Format::Sysmon
            && frame.syntax == Syntax::Lines
            && self.state.audit.line(run, place, bytes)?
        {
            return Ok(());
        }
        let syslog_host = syslog::host(bytes).filter(|_| frame.syntax == Syntax::Lines);
        let record = if self.format == Format::Auditd {
            None
        } else if bytes.starts_with(b"{") {
            Some(sysmon::from_json(bytes))
        } else if let Some(start) = frames::element_start(bytes) {
            Some(sysmon::from_xml(&bytes[start..]))
        } else {
            let start = memmem::find(bytes, b" {\"");
            let start = start.filter(|_| memmem::find(bytes, b"Sysmon").is_some());
            start.map(|start| sysmon::from_json(&bytes[start..]))
        };
        match record {
            Some(record) => return self.state.sysmon.record(run, place, record),
            None if syslog_host.is_some() => run.tally.pass_over("syslog lines of other programs"),
            None => run.tally.unreadable(place, "it is neither an audit record nor a Sysmon event"),
        }
        Ok(())
    }

    /// Maps what is still held back.
    pub(super) fn close_events(&mut self) {
        self.state.audit.close_events(&mut self.run);
    }

    pub(super) fn drain(
        &mut self,
        sink: impl FnMut(Uuid, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.run.tally.events += self.run.batch.len() as u64;
        self.run.batch.drain(sink)
    }
}

/// What `ausearch` prints between events, and what XML has around them.
fn is_decoration(bytes: &[u8], syntax: Syntax) -> bool {
    match syntax {
        Syntax::Lines => bytes == b"----" || bytes.starts_with(b"time->"),
        Syntax::Xml => {
            bytes.starts_with(b"<")
                && bytes.ends_with(b">")
                && memmem::find(bytes, b"</Event>").is_none()
                && frames::element_start(bytes).is_none()
        }
        Syntax::Json => false,
    }
}
