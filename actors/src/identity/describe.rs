//! Turns an object's identifying properties into a [shape](super::shape), and values back.

use provstream_proto::{
    IdentifierBehavior, ObjectView, PropertyView, ValueView, put_bytes, put_nested, put_varint,
};
use serde_json::Value;
use smallvec::SmallVec;

// The first byte of a value. An int and a uint of the same number are one value.
const ABSENT: u8 = 0;
const TEXT: u8 = 1;
const NATURAL: u8 = 2;
const NEGATIVE: u8 = 3;
const BOOL: u8 = 4;
const DOUBLE: u8 = 5;
const BYTES: u8 = 6;

pub(crate) fn describe(object: &ObjectView, out: &mut Vec<u8>) {
    let required =
        |property: &PropertyView| property.behavior == IdentifierBehavior::Required as i32;
    let mut identifying = SmallVec::<[&PropertyView; 8]>::new();
    for property in &object.properties {
        if property.behavior != IdentifierBehavior::Nonidentifier as i32 {
            identifying.push(property);
        }
    }
    identifying.sort_unstable_by_key(|each| (each.priority, !required(each), each.name));

    put_bytes(out, object.object_type.as_bytes());
    for tier in identifying.chunk_by(|a, b| a.priority == b.priority) {
        let in_key = tier.iter().take_while(|property| required(property)).count();
        let (key, others) = tier.split_at(if in_key == 0 { tier.len() } else { in_key });
        put_varint(out, tier[0].priority.into());
        for list in [key, others] {
            put_nested(out, |out| list.iter().for_each(|property| write_property(property, out)));
        }
        put_varint(out, tier.len() as u64);
        out.extend(tier.iter().map(|property| property.behavior as u8));
    }
}

#[inline(always)]
fn write_property(property: &PropertyView, out: &mut Vec<u8>) {
    put_bytes(out, property.name.as_bytes());
    let (kind, number) = match property.value {
        ValueView::String(text) => return write_value(TEXT, text.as_bytes(), out),
        ValueView::Bytes(bytes) => return write_value(BYTES, bytes, out),
        ValueView::None => (ABSENT, 0),
        ValueView::Int(number @ ..0) => (NEGATIVE, number.unsigned_abs()),
        ValueView::Int(number) => (NATURAL, number.unsigned_abs()),
        ValueView::Uint(number) => (NATURAL, number),
        ValueView::Bool(truth) => (BOOL, truth.into()),
        ValueView::Double(number) => (DOUBLE, number.to_bits()),
    };
    // Little-endian, without the zeros at the end. Writing all eight first is the faster way.
    let zeros = number.leading_zeros() as u8 / 8;
    out.extend_from_slice(&[9 - zeros, kind]);
    out.extend_from_slice(&number.to_le_bytes());
    out.truncate(out.len() - usize::from(zeros));
}

fn write_value(kind: u8, bytes: &[u8], out: &mut Vec<u8>) {
    put_varint(out, 1 + bytes.len() as u64);
    out.push(kind);
    out.extend_from_slice(bytes);
}

/// A value of a shape, for people.
pub(super) fn value_as_json(value: &[u8]) -> Value {
    let Some((&kind, bytes)) = value.split_first() else { return Value::Null };
    let number = bytes.iter().rev().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
    match kind {
        TEXT => String::from_utf8_lossy(bytes).into(),
        BYTES => bytes.escape_ascii().to_string().into(),
        NATURAL => number.into(),
        NEGATIVE => (number as i64).wrapping_neg().into(),
        BOOL => (number != 0).into(),
        DOUBLE => f64::from_bits(number).into(),
        _ => Value::Null,
    }
}
