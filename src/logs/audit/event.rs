//! The records that share a stamp. Most are kept as text, and parsed only if they are needed.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::call::Call;
use super::record::{Fields, Record, Stamp};
use crate::logs::encode::MAX_COMMAND_LINE_BYTES;
use crate::logs::tally::Place;

/// Further EXECVE and PATH records of an event are counted and passed over.
const MAX_RECORDS: usize = 4096;
const MAX_BYTES: usize = 8 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// What [`Call::parse`] leaves of the SYSCALL record.
    Caller,
    Execve,
    Cwd,
    Path,
    Sockaddr,
    Proctitle,
    Openat2,
    ObjPid,
    /// The type of the record that says what the event is, if that is no SYSCALL.
    Type,
    /// That record's body.
    Message,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub host: usize,
    pub stamp: Stamp,
    pub place: Place,
    pub call: Option<Call>,
    /// Whether no more records are to come.
    pub complete: bool,
    /// Ticks for which a followed log has had nothing more to read.
    #[serde(skip)]
    pub age: u8,
    parts: Vec<(Part, Range<usize>)>,
    text: Vec<u8>,
}

pub enum Refused {
    CutShort,
    PastLimit,
}

impl Event {
    pub fn new(host: usize, stamp: Stamp, place: Place) -> Self {
        let (parts, text) = (Vec::with_capacity(8), Vec::with_capacity(1024));
        Self { host, stamp, place, call: None, complete: false, age: 0, parts, text }
    }

    pub fn add(&mut self, record: &Record) -> Result<(), Refused> {
        let mut body = record.body;
        let part = match record.kind {
            b"SYSCALL" => {
                let (call, rest) = Call::parse(body).ok_or(Refused::CutShort)?;
                (self.call, body) = (Some(call), rest);
                Part::Caller
            }
            b"PATH" => Part::Path,
            b"CWD" => Part::Cwd,
            b"EXECVE" => Part::Execve,
            b"SOCKADDR" => Part::Sockaddr,
            b"OPENAT2" => Part::Openat2,
            b"OBJ_PID" => Part::ObjPid,
            b"PROCTITLE" => Part::Proctitle,
            b"EOE" => {
                self.complete = true;
                return Ok(());
            }
            _ if self.call.is_some() || self.first(Part::Type).is_some() => return Ok(()),
            kind => {
                self.keep(Part::Type, kind);
                Part::Message
            }
        };
        // The kernel writes PROCTITLE last, and programs write one record to an event.
        self.complete |=
            part == Part::Proctitle || (part == Part::Message && is_from_program(body));
        if self.parts.len() >= MAX_RECORDS || self.text.len() + body.len() > MAX_BYTES {
            return Err(Refused::PastLimit);
        }
        self.keep(part, body);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn all(&self, wanted: Part) -> impl Iterator<Item = &[u8]> {
        let parts = self.parts.iter().filter(move |(part, _)| *part == wanted);
        parts.filter_map(|(_, range)| self.text.get(range.clone()))
    }

    pub fn first(&self, wanted: Part) -> Option<&[u8]> {
        self.all(wanted).next()
    }

    /// Whether its serial is the kernel's, and so says where the host is in its boot. auditd
    /// numbers its own records, and a fragment may belong to an event long closed.
    pub fn is_in_sequence(&self) -> bool {
        self.call.is_some()
            || self.first(Part::Type).is_some_and(|kind| !kind.starts_with(b"DAEMON"))
    }

    /// The arguments of an exec or, failing those, the title of the process.
    pub fn command_line(&self) -> Cow<'_, [u8]> {
        let mut pieces = SmallVec::<[_; 16]>::new();
        for (key, value) in self.all(Part::Execve).flat_map(Fields) {
            pieces.extend(argument_place(key).map(|place| (place, value)));
        }
        if pieces.is_empty() {
            let title = self.first(Part::Proctitle).and_then(|body| Fields::get(body, "proctitle"));
            let title = title.unwrap_or_default().text();
            return title.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect();
        }
        pieces.sort_by_key(|(place, _)| *place);
        pieces.dedup_by_key(|(place, _)| *place);
        let mut line = Vec::with_capacity(128);
        for (at, ((_, piece), value)) in pieces.into_iter().enumerate() {
            if line.len() > MAX_COMMAND_LINE_BYTES {
                break;
            }
            if at > 0 && piece == 0 {
                line.push(b' ');
            }
            line.extend_from_slice(&value.text());
        }
        line.into()
    }

    fn keep(&mut self, part: Part, bytes: &[u8]) {
        self.parts.push((part, self.text.len()..self.text.len() + bytes.len()));
        self.text.extend_from_slice(bytes);
    }
}

fn is_from_program(body: &[u8]) -> bool {
    memchr::memmem::find(body, b" msg='").is_some()
}

/// The argument's number and the piece's, from `a3` or `a3[1]`.
fn argument_place(key: &[u8]) -> Option<(u32, u32)> {
    let key = str::from_utf8(key.strip_prefix(b"a")?).ok()?;
    match key.split_once('[') {
        Some((argument, piece)) => {
            Some((argument.parse().ok()?, piece.strip_suffix(']')?.parse().ok()?))
        }
        None => Some((key.parse().ok()?, 0)),
    }
}
