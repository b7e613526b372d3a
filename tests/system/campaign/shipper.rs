//! `provstream ship --follow` on the recorded audit log, which grows while it is read.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{Read, Write};
use std::thread::sleep;
use std::time::Duration;

use flate2::read::GzDecoder;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Process, Role, Run, Site};

pub const AGENT: &str = "00000000-0000-4000-8000-00000000b01d";
const LOG: &str = "audit.log";
const PIECES: usize = 40;

pub struct Shipper<'a> {
    site: &'a Site,
    log: File,
    pieces: VecDeque<Vec<u8>>,
    process: Option<Process>,
}

impl<'a> Shipper<'a> {
    pub fn start(site: &'a Site) -> Self {
        let mut recorded = Vec::new();
        let packed = include_bytes!("../../../src/demo/build-01.audit.log.gz");
        GzDecoder::new(&packed[..]).read_to_end(&mut recorded).unwrap();
        // A piece ends with an event, as auditd never pauses within one.
        let mut pieces = VecDeque::from([Vec::new()]);
        for line in recorded.split_inclusive(|&byte| byte == b'\n') {
            let piece = pieces.back_mut().unwrap();
            piece.extend_from_slice(line);
            if piece.len() > recorded.len() / PIECES && line.starts_with(b"type=PROCTITLE") {
                pieces.push_back(Vec::new());
            }
        }
        let log = File::create(site.folder().join(LOG)).unwrap();
        Self { site, log, pieces, process: Some(ship(site)) }
    }

    pub fn let_log_grow(&mut self) {
        self.log.write_all(&self.pieces.pop_front().unwrap_or_default()).unwrap();
    }

    pub fn restart(&mut self, signal: Signal) {
        // Long enough to have sent the last piece, and too short for its checkpoint.
        sleep(Duration::from_millis(300));
        let mut process = self.process.take().unwrap();
        process.signal(signal);
        process.wait();
        self.process = Some(ship(self.site));
    }

    /// Writes the rest of the log, and gives the ids of its events.
    pub fn finish(&mut self) -> BTreeSet<String> {
        (0..self.pieces.len()).for_each(|_| self.let_log_grow());
        let resolved =
            self.site.command(Role::Agent, &["resolve", LOG, "--agent-id", AGENT]).succeed();
        let events = resolved.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.map(|event| event["event_id"].as_str().unwrap().to_owned()).collect()
    }
}

fn ship(site: &Site) -> Process {
    site.command(
        Role::Agent,
        &["ship", "--follow", LOG, "--agent-id", AGENT, "--state-dir", "ship"],
    )
    .start()
}
