//! What became of everything that was read.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::{self, Display};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::terminal::inert;

/// Kinds come from the log, so there is no end to them otherwise.
const MAX_KINDS: usize = 200;
const MAX_KIND_BYTES: usize = 60;
/// For each file. The rest are only counted.
const MAX_REPORTS: u64 = 1000;
/// A file that is followed is given up if it starts with more unreadable records than this.
const FOREIGN_RECORDS: u64 = 10;

/// Where a record is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub line: u64,
}

/// Why a log event gives no event.
#[derive(Debug)]
pub enum Skip {
    /// It is of a kind that is not mapped.
    LeftOut(Cow<'static, str>),
    /// The fields that are needed cannot be recovered.
    Unreadable(Cow<'static, str>),
}

impl Skip {
    pub fn left_out(kind: impl Into<Cow<'static, str>>) -> Self {
        Self::LeftOut(kind.into())
    }

    pub fn unreadable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Unreadable(reason.into())
    }
}

/// A log event is one Sysmon record, or the audit records that share a stamp.
#[derive(Debug, Default)]
pub struct Tally {
    pub records: u64,
    pub log_events: u64,
    pub mapped: u64,
    /// What the mapped ones gave.
    pub events: u64,
    pub left_out: HashMap<String, u64>,
    pub unreadable: u64,
    /// What is no record of ours, such as other programs' lines in a syslog.
    pub passed_over: HashMap<String, u64>,
    files: Vec<File>,
}

#[derive(Debug, Default)]
struct File {
    name: String,
    /// What a place in it counts.
    unit: &'static str,
    records: u64,
    mapped: u64,
    unreadable: u64,
    /// Whether it has shown a record in a format that we know.
    known: bool,
    /// Reports wait for that, so that a file of another kind is one error and not a flood.
    waiting: Vec<String>,
    damage: Option<String>,
}

impl Tally {
    pub(super) fn add_file(&mut self, name: &str, unit: &'static str) -> u32 {
        self.files.push(File { name: inert(name).into(), unit, ..File::default() });
        self.files.len() as u32 - 1
    }

    pub(super) fn record(&mut self, place: Place) {
        self.records += 1;
        self.file(place).records += 1;
    }

    #[inline]
    pub(super) fn recognised(&mut self, place: Place) {
        let file = self.file(place);
        if !file.known {
            file.known = true;
            file.waiting.drain(..).for_each(|report| tracing::warn!("{report}"));
        }
    }

    pub(super) fn log_event(&mut self, place: Place, outcome: Result<(), Skip>) {
        self.log_events += 1;
        match outcome {
            Ok(()) => {
                self.mapped += 1;
                self.file(place).mapped += 1;
            }
            Err(Skip::LeftOut(kind)) => count(&mut self.left_out, &kind),
            Err(Skip::Unreadable(reason)) => self.unreadable(place, &reason),
        }
    }

    pub(super) fn pass_over(&mut self, kind: &str) {
        count(&mut self.passed_over, kind);
    }

    pub(super) fn unreadable(&mut self, place: Place, reason: &str) {
        self.unreadable += 1;
        let file = self.file(place);
        file.unreadable += 1;
        let name = &file.name;
        let report = match file.unreadable {
            ..=MAX_REPORTS => {
                format!("{name}{}{}: unreadable: {}", file.unit, place.line, inert(reason))
            }
            count if count.is_power_of_two() => format!("{name}: {count} unreadable so far"),
            _ => return,
        };
        if file.known {
            tracing::warn!("{report}");
        } else {
            file.waiting.push(report);
        }
    }

    /// The file cannot be read to its end.
    pub(super) fn damaged(&mut self, place: Place, cause: String) {
        self.file(place).damage.get_or_insert(cause);
    }

    /// Fails if a file gave nothing, or only a part. Only a file that was just rotated may be empty.
    pub fn verdict(&self) -> anyhow::Result<()> {
        let faults = self.files.iter().filter_map(|file| {
            let fault = if let Some(damage) = &file.damage {
                damage.clone()
            } else if file.mapped > 0 || (file.records == 0 && self.mapped > 0) {
                return None;
            } else if file.records == 0 {
                "it is empty; name a log that has records".to_owned()
            } else if file.known && file.unreadable == file.records {
                "every record is unreadable (see above); export the log again, unedited".to_owned()
            } else if file.known {
                "no event in it can be mapped (see the counts above); an audit log needs logins, \
                 or SYSCALL records as config/audit.rules gives them, and a Sysmon log needs \
                 events of processes"
                    .to_owned()
            } else {
                let first = file.waiting.first().map(|report| format!(" ({report})"));
                format!(
                    "no known format, or not the one that --format names{}; give a Linux audit \
                     log, or Sysmon events as EVTX, XML, JSON or syslog, plain or gzipped",
                    first.unwrap_or_default()
                )
            };
            Some(format!("{}: {fault}", file.name))
        });
        let faults = faults.collect::<Vec<_>>();
        anyhow::ensure!(faults.is_empty(), faults.join("\n"));
        Ok(())
    }

    /// For a run that has no end: fails once a file shows that it is no log of ours.
    pub(super) fn check_format(&self) -> anyhow::Result<()> {
        let is_foreign = |file: &File| !file.known && file.unreadable > FOREIGN_RECORDS;
        let is_foreign = self.passed_over.is_empty() && self.files.iter().any(is_foreign);
        if is_foreign { self.verdict() } else { Ok(()) }
    }

    fn file(&mut self, place: Place) -> &mut File {
        &mut self.files[place.file as usize]
    }
}

fn count(kinds: &mut HashMap<String, u64>, kind: &str) {
    let kind = &kind[..kind.floor_char_boundary(MAX_KIND_BYTES)];
    let kind = if kinds.len() < MAX_KINDS || kinds.contains_key(kind) { kind } else { "other" };
    *kinds.entry_ref(kind).or_default() += 1;
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { records, log_events, mapped, events, unreadable, .. } = self;
        let left_out: u64 = self.left_out.values().sum();
        write!(f, "read {log_events} log events in {records} records: {mapped} mapped ")?;
        write!(f, "to {events} events, {left_out} left out, {unreadable} unreadable")?;
        for (title, kinds) in [("left out", &self.left_out), ("passed over", &self.passed_over)] {
            let mut kinds = Vec::from_iter(kinds);
            kinds.sort_by_key(|&(kind, count)| (Reverse(count), kind));
            let kinds = kinds.iter().map(|(kind, count)| format!("{count} {}", inert(kind)));
            let list = kinds.collect::<Vec<_>>().join(", ");
            if !list.is_empty() {
                write!(f, "\n{title}: {list}")?;
            }
        }
        Ok(())
    }
}
