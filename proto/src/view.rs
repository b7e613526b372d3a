//! An event read in place, as a decoder would read it: repeated objects merge, and the last
//! duplicate map key, scalar or oneof member wins.

use smallvec::SmallVec;

use crate::framing::unframe;
use crate::wire::{BYTES, END, FIXED64, Malformed, Reader, VARINT, tag, unzigzag};

/// Reads a message to its end. Give every field from 1 up, with no gap: any higher number is taken
/// for unknown. Encoders write them in that order, and trying each in turn is then faster than a
/// jump that the processor cannot predict.
macro_rules! read_fields {
    ($reader:ident, { $($tag:ident => $read:expr,)+ }) => {
        let mut tag = $reader.next_tag()?;
        while tag != END {
            let before = $reader.rest().len();
            $(while tag == u64::from($tag) {
                $read;
                tag = $reader.next_tag()?;
            })+
            if $reader.rest().len() == before {
                $reader.skip_unknown(tag, const { [$($tag),+].len() as u32 })?;
                tag = $reader.next_tag()?;
            }
        }
    };
}

/// Bytes that are known to be UTF-8. The hot path only compares and copies them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    #[inline(always)]
    fn checked(bytes: &'a [u8]) -> Result<Self, Malformed> {
        if is_short_ascii(bytes) || str::from_utf8(bytes).is_ok() {
            return Ok(Self(bytes));
        }
        Err(Malformed::Utf8)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn as_str(self) -> &'a str {
        str::from_utf8(self.0).expect("checked when it was read")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ValueView<'a> {
    #[default]
    None,
    String(Text<'a>),
    Int(i64),
    Uint(u64),
    Bool(bool),
    Double(f64),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PropertyView<'a> {
    pub name: Text<'a>,
    pub value: ValueView<'a>,
    /// An [`IdentifierBehavior`](crate::IdentifierBehavior), or a number that we do not know.
    pub behavior: i32,
    pub priority: u32,
}

/// Each name once, in no fixed order.
pub type Properties<'a> = SmallVec<[PropertyView<'a>; 6]>;

#[derive(Clone, Debug, Default)]
pub struct ObjectView<'a> {
    pub object_type: Text<'a>,
    pub properties: Properties<'a>,
    /// An [`IdentityOp`](crate::IdentityOp), or a number that we do not know.
    pub op: i32,
    /// An [`IdentityScope`](crate::IdentityScope), or a number that we do not know.
    pub scope: i32,
    pub persistent_identifier: &'a [u8],
}

#[derive(Clone, Debug, Default)]
pub struct EventView<'a> {
    pub event_id: &'a [u8],
    pub agent_id: &'a [u8],
    pub boot_id: u32,
    pub agent_monotonic_time: u64,
    pub timestamp: u64,
    pub event_type: Text<'a>,
    pub source: Option<ObjectView<'a>>,
    pub destination: Option<ObjectView<'a>>,
    pub properties: Properties<'a>,
    pub late: bool,
}

impl<'a> EventView<'a> {
    /// Reads a record's value, with or without Schema Registry framing, to its end.
    #[inline]
    pub fn parse(value: &'a [u8]) -> Result<Self, Malformed> {
        let mut event = Self::default();
        event.merge(value)?;
        Ok(event)
    }

    pub fn property(&self, name: &str) -> Option<ValueView<'a>> {
        value_of(&self.properties, name)
    }

    /// As [`parse`](Self::parse), into a default view that stays where it is: a view is too large
    /// to move for free.
    pub fn merge(&mut self, value: &'a [u8]) -> Result<(), Malformed> {
        const EVENT_ID: u32 = tag(1, BYTES);
        const AGENT_ID: u32 = tag(2, BYTES);
        const BOOT_ID: u32 = tag(3, VARINT);
        const MONOTONIC_TIME: u32 = tag(4, VARINT);
        const TIMESTAMP: u32 = tag(5, FIXED64);
        const EVENT_TYPE: u32 = tag(6, BYTES);
        const SOURCE: u32 = tag(7, BYTES);
        const DESTINATION: u32 = tag(8, BYTES);
        const PROPERTY: u32 = tag(9, BYTES);
        const LATE: u32 = tag(10, VARINT);

        let mut reader = Reader::new(unframe(value)?);
        read_fields!(reader, {
            EVENT_ID => self.event_id = reader.bytes()?,
            AGENT_ID => self.agent_id = reader.bytes()?,
            BOOT_ID => self.boot_id = reader.varint()? as u32,
            MONOTONIC_TIME => self.agent_monotonic_time = reader.varint()?,
            TIMESTAMP => self.timestamp = reader.fixed64()?,
            EVENT_TYPE => self.event_type = Text::checked(reader.bytes()?)?,
            SOURCE => self.source.get_or_insert_default().merge(reader.bytes()?)?,
            DESTINATION => self.destination.get_or_insert_default().merge(reader.bytes()?)?,
            PROPERTY => self.properties.push(PropertyView::parse_entry(reader.bytes()?)?),
            LATE => self.late = reader.varint()? != 0,
        });
        keep_last_of_each_name(&mut self.properties);
        for object in [&mut self.source, &mut self.destination].into_iter().flatten() {
            keep_last_of_each_name(&mut object.properties);
        }
        Ok(())
    }
}

impl<'a> ObjectView<'a> {
    pub fn property(&self, name: &str) -> Option<ValueView<'a>> {
        value_of(&self.properties, name)
    }

    fn merge(&mut self, bytes: &'a [u8]) -> Result<(), Malformed> {
        const OBJECT_TYPE: u32 = tag(1, BYTES);
        const PROPERTY: u32 = tag(2, BYTES);
        const OP: u32 = tag(3, VARINT);
        const SCOPE: u32 = tag(4, VARINT);
        const IDENTIFIER: u32 = tag(5, BYTES);

        let mut reader = Reader::new(bytes);
        read_fields!(reader, {
            OBJECT_TYPE => self.object_type = Text::checked(reader.bytes()?)?,
            PROPERTY => self.properties.push(PropertyView::parse_entry(reader.bytes()?)?),
            OP => self.op = reader.varint()? as i32,
            SCOPE => self.scope = reader.varint()? as i32,
            IDENTIFIER => self.persistent_identifier = reader.bytes()?,
        });
        Ok(())
    }
}

impl<'a> PropertyView<'a> {
    #[inline(always)]
    fn parse_entry(bytes: &'a [u8]) -> Result<Self, Malformed> {
        const NAME: u32 = tag(1, BYTES);
        const DATA: u32 = tag(2, BYTES);

        let (mut property, mut reader) = (Self::default(), Reader::new(bytes));
        read_fields!(reader, {
            NAME => property.name = Text::checked(reader.bytes()?)?,
            DATA => property.merge_data(reader.bytes()?)?,
        });
        Ok(property)
    }

    #[inline(always)]
    fn merge_data(&mut self, bytes: &'a [u8]) -> Result<(), Malformed> {
        const STRING: u32 = tag(1, BYTES);
        const INT: u32 = tag(2, VARINT);
        const UINT: u32 = tag(3, VARINT);
        const BOOL: u32 = tag(4, VARINT);
        const DOUBLE: u32 = tag(5, FIXED64);
        const RAW: u32 = tag(6, BYTES);
        const BEHAVIOR: u32 = tag(7, VARINT);
        const PRIORITY: u32 = tag(8, VARINT);

        let mut reader = Reader::new(bytes);
        read_fields!(reader, {
            STRING => self.value = ValueView::String(Text::checked(reader.bytes()?)?),
            INT => self.value = ValueView::Int(unzigzag(reader.varint()?)),
            UINT => self.value = ValueView::Uint(reader.varint()?),
            BOOL => self.value = ValueView::Bool(reader.varint()? != 0),
            DOUBLE => self.value = ValueView::Double(f64::from_bits(reader.fixed64()?)),
            RAW => self.value = ValueView::Bytes(reader.bytes()?),
            BEHAVIOR => self.behavior = reader.varint()? as i32,
            PRIORITY => self.priority = reader.varint()? as u32,
        });
        Ok(())
    }
}

fn value_of<'a>(properties: &Properties<'a>, name: &str) -> Option<ValueView<'a>> {
    let named = properties.iter().find(|property| property.name.as_bytes() == name.as_bytes());
    named.map(|property| property.value)
}

/// Most text is names and short values, which two overlapping reads cover without a loop.
#[inline(always)]
fn is_short_ascii(bytes: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> Option<[[u8; N]; 2]> {
        Some([*bytes.first_chunk()?, *bytes.last_chunk()?])
    }
    let [first, last] = match bytes.len() {
        0 => return true,
        length @ 1..4 => return (bytes[0] | bytes[length / 2] | bytes[length - 1]).is_ascii(),
        4..8 => ends(bytes).unwrap().map(|it| u32::from_ne_bytes(it).into()),
        8..=16 => ends(bytes).unwrap().map(u64::from_ne_bytes),
        _ => return bytes.is_ascii(),
    };
    (first | last) & u64::from_ne_bytes([0x80; 8]) == 0
}

#[inline]
fn keep_last_of_each_name(properties: &mut Properties) {
    // Comparing all pairs beats sorting for the few properties of a usual object.
    let surely_distinct = properties.len() <= 8
        && (1..properties.len())
            .all(|at| properties[..at].iter().all(|earlier| earlier.name != properties[at].name));
    if !surely_distinct {
        properties.reverse();
        properties.sort_by_key(|property| property.name);
        properties.dedup_by_key(|property| property.name);
    }
}
