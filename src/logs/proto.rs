//! Files of ProvenanceEvent messages, each after its length as a varint.

use std::io::{BufRead, BufReader, Read};

use anyhow::ensure;
use provstream_proto::EventView;
use uuid::Uuid;

use super::encode::NANOS_PER_MILLI;
use super::tally::Skip;

/// Far above what the processor takes. A greater length means that the file is out of step.
const MAX_MESSAGE_BYTES: usize = 64 * 1024 * 1024;

/// The time of the first event in milliseconds, if `head` starts with one.
pub fn start(mut head: &[u8]) -> Option<u64> {
    let length = prost::decode_length_delimiter(&mut head).ok()?;
    let event = EventView::parse(head.get(..length)?).ok()?;
    (event.agent_id.len() == 16).then_some(event.timestamp / NANOS_PER_MILLI)
}

pub fn agent(message: &[u8]) -> Result<Uuid, Skip> {
    let event = EventView::parse(message)
        .map_err(|error| Skip::unreadable(format!("it does not decode: {error}")))?;
    Uuid::from_slice(event.agent_id).map_err(|_| Skip::unreadable("its agent_id is no UUID"))
}

pub struct Messages<R> {
    source: BufReader<R>,
    message: Vec<u8>,
}

impl<R: Read> Messages<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::with_capacity(64 * 1024, source), message: Vec::new() }
    }

    pub fn next(&mut self) -> anyhow::Result<Option<&[u8]>> {
        if self.source.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.message.clear();
        for byte in self.source.by_ref().bytes().take(10) {
            self.message.push(byte?);
            if self.message.last() < Some(&0x80) {
                break;
            }
        }
        let length = prost::decode_length_delimiter(&self.message[..]).unwrap_or(usize::MAX);
        ensure!(length <= MAX_MESSAGE_BYTES, "a message has no valid length before it");
        self.message.clear();
        self.source.by_ref().take(length as u64).read_to_end(&mut self.message)?;
        ensure!(self.message.len() == length, "it ends in the middle of a message");
        Ok(Some(&self.message))
    }
}
