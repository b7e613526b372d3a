//! Writes ProvenanceEvent wire bytes directly. The generated messages would cost a map and several
//! strings for each object, which is more than reading the log does.

use hashbrown::HashMap;
use prost::encoding::encoded_len_varint;
use provstream_proto::{IdentifierBehavior, IdentityOp, IdentityScope, put_nested, put_varint};
use uuid::Uuid;

use super::text;

/// Longer values are cut, so that no event outgrows what the processor takes.
pub const MAX_COMMAND_LINE_BYTES: usize = 256 * 1024;
const MAX_TEXT_BYTES: usize = 32 * 1024;
/// A longer name is identified by its hash, as the processor limits identifying bytes too.
const MAX_KEY_BYTES: usize = 4096;

pub const NANOS_PER_MILLI: u64 = 1_000_000;

/// Events that are ready to be passed on.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// Each event's agent, and where it ends.
    ends: Vec<(Uuid, usize)>,
    /// Host names that their agent's next event will carry.
    unannounced: HashMap<Uuid, String>,
}

pub struct Header {
    pub agent: Uuid,
    pub id: Uuid,
    pub boot: u32,
    pub order: u64,
    pub millis: u64,
}

/// Follows from the record alone, so that a log gives the same ids however often it is read.
/// It starts with the time, which keeps a database's index on it compact.
pub fn event_id(agent: Uuid, millis: u64, distinction: &[u8]) -> Uuid {
    let hash = Uuid::new_v5(&agent, distinction).into_bytes();
    let hash = hash.last_chunk().expect("a UUID has 16 bytes");
    uuid::Builder::from_unix_timestamp_millis(millis, hash).into_uuid()
}

/// The agent_monotonic_time after `last`: the record's time, unless that would not be a step
/// forward. The step leaves room to put an event just before another.
pub fn next_order(last: u64, millis: u64) -> u64 {
    (millis * NANOS_PER_MILLI).max(last + 16)
}

impl Batch {
    pub fn announce(&mut self, agent: Uuid, host: &str) {
        self.unannounced.insert(agent, host.to_owned());
    }

    pub fn event(&mut self, header: &Header, event_type: &str, fill: impl FnOnce(&mut Fields)) {
        let out = &mut self.bytes;
        put_bytes(out, 1, header.id.as_bytes());
        put_bytes(out, 2, header.agent.as_bytes());
        put_number(out, 3, header.boot.into());
        put_number(out, 4, header.order);
        out.push(5 << 3 | 1);
        out.extend_from_slice(&(header.millis * NANOS_PER_MILLI).to_le_bytes());
        put_bytes(out, 6, event_type.as_bytes());
        let mut fields = Fields { out, properties: 9 };
        fill(&mut fields);
        if let Some(host) = self.unannounced.remove(&header.agent) {
            fields.text("host", host);
        }
        self.ends.push((header.agent, self.bytes.len()));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn drain(
        &mut self,
        mut sink: impl FnMut(Uuid, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut start = 0;
        let result = self.ends.drain(..).try_for_each(|(agent, end)| {
            sink(agent, &self.bytes[std::mem::replace(&mut start, end)..end])
        });
        self.bytes.clear();
        result
    }
}

/// An object's type, and how long its identity lasts.
#[derive(Clone, Copy)]
pub struct Kind(pub &'static str, pub IdentityScope);

pub const PROCESS: Kind = Kind("Process", IdentityScope::UntilPowerOff);
pub const FILE: Kind = Kind("File", IdentityScope::Persistent);

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    Number(u64),
    True,
}

/// The inside of an event, or of one of its objects.
pub struct Fields<'a> {
    out: &'a mut Vec<u8>,
    /// The number of the message's property map.
    properties: u8,
}

impl Fields<'_> {
    pub fn source(&mut self, kind: Kind, op: IdentityOp, fill: impl FnOnce(&mut Fields)) {
        self.object(7, kind, op, fill);
    }

    pub fn destination(&mut self, kind: Kind, op: IdentityOp, fill: impl FnOnce(&mut Fields)) {
        self.object(8, kind, op, fill);
    }

    /// Adds nothing if `value` is empty.
    pub fn text(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.limited_text(name, value.as_ref(), MAX_TEXT_BYTES);
    }

    pub fn command_line(&mut self, value: impl AsRef<[u8]>) {
        self.limited_text("command_line", value.as_ref(), MAX_COMMAND_LINE_BYTES);
    }

    pub fn number(&mut self, name: &str, value: impl Into<u64>) {
        self.property(name, Value::Number(value.into()), IdentifierBehavior::Nonidentifier, 0);
    }

    pub fn flag(&mut self, name: &str) {
        self.property(name, Value::True, IdentifierBehavior::Nonidentifier, 0);
    }

    pub fn required_number(&mut self, name: &str, value: impl Into<u64>, priority: u8) {
        self.property(name, Value::Number(value.into()), IdentifierBehavior::Required, priority);
    }

    pub fn required_text(&mut self, name: &str, value: impl AsRef<[u8]>, priority: u8) {
        let value = value.as_ref();
        let mut key = text::spelled_out(value, text::ESCAPE);
        if key.len() > MAX_KEY_BYTES {
            let hash = Uuid::new_v5(&Uuid::nil(), value);
            key = format!("{} {hash}", text::cut(key, MAX_KEY_BYTES)).into();
        }
        self.property(name, Value::Text(&key), IdentifierBehavior::Required, priority);
    }

    pub fn property(
        &mut self,
        name: &str,
        value: Value,
        behavior: IdentifierBehavior,
        priority: u8,
    ) {
        let identifies = behavior != IdentifierBehavior::Nonidentifier;
        let value_bytes = match value {
            Value::Text(text) => field_bytes(text.len()),
            Value::Number(number) => 1 + encoded_len_varint(number),
            Value::True => 2,
        };
        let data_bytes = value_bytes + if identifies { 4 } else { 0 };
        let out = &mut *self.out;
        put_length(out, self.properties, field_bytes(name.len()) + field_bytes(data_bytes));
        put_bytes(out, 1, name.as_bytes());
        put_length(out, 2, data_bytes);
        match value {
            Value::Text(text) => put_bytes(out, 1, text.as_bytes()),
            Value::Number(number) => put_number(out, 3, number),
            Value::True => put_number(out, 4, 1),
        }
        if identifies {
            out.extend_from_slice(&[7 << 3, behavior as u8, 8 << 3, priority]);
        }
    }

    fn limited_text(&mut self, name: &str, value: &[u8], limit: usize) {
        if !value.is_empty() {
            let value = text::cut(text::spelled_out(value, text::ESCAPE), limit);
            self.property(name, Value::Text(&value), IdentifierBehavior::Nonidentifier, 0);
        }
    }

    fn object(&mut self, field: u8, kind: Kind, op: IdentityOp, fill: impl FnOnce(&mut Fields)) {
        self.out.push(field << 3 | 2);
        put_nested(self.out, |out| {
            put_bytes(out, 1, kind.0.as_bytes());
            fill(&mut Fields { out, properties: 2 });
            for (field, value) in [(3, op as u64), (4, kind.1 as u64)] {
                if value != 0 {
                    put_number(out, field, value);
                }
            }
        });
    }
}

fn field_bytes(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

fn put_number(out: &mut Vec<u8>, field: u8, value: u64) {
    out.push(field << 3);
    put_varint(out, value);
}

fn put_length(out: &mut Vec<u8>, field: u8, length: usize) {
    out.push(field << 3 | 2);
    put_varint(out, length as u64);
}

fn put_bytes(out: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    put_length(out, field, bytes.len());
    out.extend_from_slice(bytes);
}
