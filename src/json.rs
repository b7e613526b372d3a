//! An event as JSON, made for `jq`: UUIDs as text, RFC 3339 times, properties as plain values.
//!
//! This is the hot path of `resolve`, so the punctuation is written by hand.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use provstream_proto::{EventView, IdentityOp, ObjectView, PropertyView, Text, ValueView};
use serde::Serialize;
use uuid::Uuid;

/// Appends the event as one JSON object, with no line break.
pub fn write_event(out: &mut Vec<u8>, event: &EventView) {
    out.extend_from_slice(b"{\"timestamp\":\"");
    write_time(out, event.timestamp);
    out.extend_from_slice(b"\",\"event_type\":");
    write_text(out, event.event_type);
    for (key, object) in
        [(",\"source\":", &event.source), (",\"destination\":", &event.destination)]
    {
        out.extend_from_slice(key.as_bytes());
        match object {
            Some(object) => write_object(out, object),
            None => out.extend_from_slice(b"null"),
        }
    }
    write_properties(out, &event.properties);
    out.extend_from_slice(b",\"event_id\":");
    write_id(out, event.event_id);
    out.extend_from_slice(b",\"agent_id\":");
    write_id(out, event.agent_id);
    out.extend_from_slice(b",\"boot_id\":");
    write(out, &event.boot_id);
    out.extend_from_slice(b",\"agent_monotonic_time\":");
    write(out, &event.agent_monotonic_time);
    out.extend_from_slice(if event.late { b",\"late\":true}" } else { b",\"late\":false}" });
}

/// A property's value. Bytes become base64, and a double that JSON lacks becomes its name.
pub fn value(value: ValueView) -> serde_json::Value {
    match value {
        ValueView::None => serde_json::Value::Null,
        ValueView::String(text) => text.as_str().into(),
        ValueView::Int(number) => number.into(),
        ValueView::Uint(number) => number.into(),
        ValueView::Bool(flag) => flag.into(),
        ValueView::Double(number) if number.is_finite() => number.into(),
        ValueView::Double(f64::INFINITY) => "Infinity".into(),
        ValueView::Double(f64::NEG_INFINITY) => "-Infinity".into(),
        ValueView::Double(_) => "NaN".into(),
        ValueView::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
    }
}

fn write_object(out: &mut Vec<u8>, object: &ObjectView) {
    out.extend_from_slice(b"{\"object_type\":");
    write_text(out, object.object_type);
    out.extend_from_slice(b",\"persistent_identifier\":");
    write_id(out, object.persistent_identifier);
    out.extend_from_slice(b",\"identity_op\":");
    match IdentityOp::try_from(object.op) {
        Ok(op) => write_quoted(out, op.as_str_name().as_bytes()),
        Err(_) => write(out, &object.op),
    }
    write_properties(out, &object.properties);
    out.push(b'}');
}

fn write_properties(out: &mut Vec<u8>, properties: &[PropertyView]) {
    out.extend_from_slice(b",\"properties\":{");
    for (at, property) in properties.iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write_text(out, property.name);
        out.push(b':');
        match property.value {
            ValueView::String(text) => write_text(out, text),
            ValueView::Uint(number) => write(out, &number),
            other => write(out, &value(other)),
        }
    }
    out.push(b'}');
}

fn write_id(out: &mut Vec<u8>, id: &[u8]) {
    match Uuid::from_slice(id) {
        Ok(id) => write_quoted(out, id.hyphenated().encode_lower(&mut [0; 36]).as_bytes()),
        Err(_) if id.is_empty() => out.extend_from_slice(b"null"),
        Err(_) => write(out, &hex::encode(id)),
    }
}

/// Always with nine decimals, so that times sort as text.
fn write_time(out: &mut Vec<u8>, nanoseconds: u64) {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(9));
    let time = Timestamp::from_nanosecond(nanoseconds.into()).expect("a u64 ends in the year 2554");
    PRINTER.print_timestamp(&time, out).expect("a Vec takes every write");
}

fn write_text(out: &mut Vec<u8>, text: Text) {
    // No early exit, so that the loop is vectorised.
    let special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    let bytes = text.as_bytes();
    if bytes.iter().fold(false, |found, &byte| found | special(byte)) {
        write(out, text.as_str());
    } else {
        write_quoted(out, bytes);
    }
}

fn write_quoted(out: &mut Vec<u8>, plain: &[u8]) {
    out.push(b'"');
    out.extend_from_slice(plain);
    out.push(b'"');
}

fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("a Vec takes every write");
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use provstream_proto::{IdentityScope, ProvenanceEvent, ProvenanceObject};
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_value_is_plain_json() {
        let source =
            ProvenanceObject::new("Process", IdentityOp::Create, IdentityScope::Persistent)
                .with("text", "a\"\\\n\u{1b}é")
                .with("int", -1_i64)
                .with("uint", u64::MAX)
                .with("flag", true)
                .with("half", 0.5)
                .with("nan", f64::NAN)
                .with("bytes", vec![0xff, 0]);
        let event = ProvenanceEvent {
            event_id: vec![0x11; 16],
            agent_id: vec![1, 2],
            boot_id: 3,
            agent_monotonic_time: 4,
            timestamp: 1_700_000_000_120_000_000,
            event_type: "FileRead".into(),
            source: Some(source),
            ..Default::default()
        };
        let mut out = Vec::new();
        write_event(&mut out, &EventView::parse(&event.encode_to_vec()).unwrap());
        let expected = json!({
            "timestamp": "2023-11-14T22:13:20.120000000Z",
            "event_type": "FileRead",
            "source": {
                "object_type": "Process",
                "persistent_identifier": null,
                "identity_op": "CREATE",
                "properties": {
                    "text": "a\"\\\n\u{1b}é", "int": -1, "uint": u64::MAX, "flag": true,
                    "half": 0.5, "nan": "NaN", "bytes": "/wA=",
                },
            },
            "destination": null,
            "properties": {},
            "event_id": "11111111-1111-1111-1111-111111111111",
            "agent_id": "0102",
            "boot_id": 3,
            "agent_monotonic_time": 4,
            "late": false,
        });
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&out).unwrap(), expected);
        assert!(!out.contains(&b'\n'));
    }
}
