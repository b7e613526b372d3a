//! EVTX files. A live file's header undercounts, so every chunk is tried.

use std::io::{self, Read};
use std::sync::Arc;

use evtx::{EvtxChunkData, ParserSettings};

use super::record::{Fault, Record};
use super::xml::from_xml;
use crate::logs::tally::{Place, Skip, Tally};

pub const EVTX_MAGIC: &[u8] = b"ElfFile\0";
const CHUNK_MAGIC: &[u8] = b"ElfChnk\0";
const HEADER_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 64 * 1024;
const CHUNK_COUNT_AT: usize = 42;

type Records = Vec<(Place, Result<Record, Fault>)>;

pub struct Chunks<'a> {
    source: &'a mut dyn Read,
    /// Its line counts chunks.
    place: Place,
    /// How many chunks the header says are in use.
    in_use: u64,
    settings: Arc<ParserSettings>,
}

impl<'a> Chunks<'a> {
    pub fn new(file: u32, source: &'a mut dyn Read) -> Self {
        let settings = Arc::new(ParserSettings::new().indent(false));
        Self { source, place: Place { file, line: 0 }, in_use: 0, settings }
    }

    /// The records of the next chunk.
    pub fn next(&mut self, tally: &mut Tally) -> io::Result<Option<Records>> {
        if self.place.line == 0 {
            let mut header = [0; HEADER_BYTES];
            self.source.read_exact(&mut header)?;
            self.in_use =
                u16::from_le_bytes([header[CHUNK_COUNT_AT], header[CHUNK_COUNT_AT + 1]]).into();
            tally.recognised(self.place);
        }
        self.place.line += 1;
        let (place, mut chunk) = (self.place, Vec::with_capacity(CHUNK_BYTES));
        if self.source.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? == 0 {
            return Ok(None);
        }
        if !chunk.starts_with(CHUNK_MAGIC) && place.line > self.in_use {
            tally.pass_over("unused EVTX chunks");
            return Ok(Some(Vec::new()));
        }
        if chunk.len() < CHUNK_BYTES {
            tally.unreadable(place, "the file ends inside it");
            chunk.resize(CHUNK_BYTES, 0);
        }
        let records = self.records(chunk).unwrap_or_else(|error| {
            tally.unreadable(place, &error.to_string());
            Vec::new()
        });
        Ok(Some(records))
    }

    fn records(&self, chunk: Vec<u8>) -> anyhow::Result<Records> {
        let mut data = EvtxChunkData::new(chunk, false)?;
        let mut chunk = data.parse(self.settings.clone())?;
        let records = chunk.iter().map(|record| match record.and_then(|it| it.into_xml_bytes()) {
            Ok(xml) => from_xml(&xml.data),
            Err(error) => Err(Fault::Event(Skip::unreadable(error.to_string()))),
        });
        Ok(records.map(|record| (self.place, record)).collect())
    }
}
