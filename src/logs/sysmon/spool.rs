//! Sorts records by time. Exports come newest first, or as a ring, or half out of order, so all are
//! held: in a temporary file, with only their keys in memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use anyhow::Context;
use prost::Message;

use super::record::Record;
use crate::logs::tally::Place;

const NO_ROOM: &str = "cannot sort Sysmon events in a temporary file; point TMPDIR to more room";

#[derive(Default)]
pub struct Spool {
    file: Option<BufWriter<File>>,
    length: u64,
    keys: Vec<Key>,
    first_host: Option<String>,
    pub has_several_hosts: bool,
}

struct Key {
    /// Time, number in the host's log, and offset in the file.
    order: (u64, u64, u64),
    length: usize,
    place: Place,
}

pub struct Sorted {
    file: File,
    keys: std::vec::IntoIter<Key>,
    buffer: Vec<u8>,
}

impl Spool {
    pub fn push(&mut self, place: Place, record: &Record) -> anyhow::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(BufWriter::new(tempfile::tempfile().context(NO_ROOM)?)),
        };
        let bytes = record.encode_to_vec();
        file.write_all(&bytes).context(NO_ROOM)?;
        let order = (record.millis, record.number, self.length);
        self.keys.push(Key { order, length: bytes.len(), place });
        self.length += bytes.len() as u64;
        self.has_several_hosts |=
            *self.first_host.get_or_insert_with(|| record.host.clone()) != record.host;
        Ok(())
    }

    pub fn sorted(mut self) -> anyhow::Result<Option<Sorted>> {
        let Some(file) = self.file else { return Ok(None) };
        let file = file.into_inner().map_err(|error| error.into_error()).context(NO_ROOM)?;
        self.keys.sort_unstable_by_key(|key| key.order);
        Ok(Some(Sorted { file, keys: self.keys.into_iter(), buffer: Vec::new() }))
    }
}

impl Sorted {
    pub fn next(&mut self) -> anyhow::Result<Option<(Place, Record)>> {
        let Some(key) = self.keys.next() else { return Ok(None) };
        self.buffer.resize(key.length, 0);
        self.file.read_exact_at(&mut self.buffer, key.order.2)?;
        Ok(Some((key.place, Record::decode(&self.buffer[..])?)))
    }
}
