//! One JSON object, as evtx_dump, Winlogbeat, NXLog and others write it.

use serde_json::Value;

use super::record::{Builder, Fault, Record};
use crate::logs::text;

/// Keys that only wrap the next one, and are no part of a field's name.
const WRAPPERS: [&str; 8] =
    ["Event", "System", "EventData", "Data", "_source", "#attributes", "#text", "Value"];
/// No field has a longer name. Each item of an array would read it again.
const MAX_NAME_BYTES: usize = 256;

pub fn from_json(bytes: &[u8]) -> Result<Record, Fault> {
    let object: Value = serde_json::from_str(&text::spelled_out(bytes, text::REPLACEMENT))
        .map_err(|error| Fault::Unknown(format!("it is not whole JSON: {error}")))?;
    let mut builder = Builder::default();
    walk(&object, &mut String::new(), &mut builder);
    builder.finish()
}

/// Gives the builder each plain value under its dotted name.
fn walk(value: &Value, name: &mut String, builder: &mut Builder) {
    if name.len() > MAX_NAME_BYTES {
        return;
    }
    let mut set = |text: &str| {
        builder.set(
            name.trim_start_matches("winlog.event_data.").trim_start_matches("event_data."),
            text,
        )
    };
    match value {
        Value::Null => {}
        Value::String(text) => set(text),
        // Data frames turn whole numbers into floats.
        Value::Bool(_) | Value::Number(_) => set(value.to_string().trim_end_matches(".0")),
        Value::Array(items) => {
            for item in items {
                match name_and_text(item) {
                    Some((key, text)) => walk(text, &mut key.to_owned(), builder),
                    None => walk(item, name, builder),
                }
            }
        }
        Value::Object(members) => {
            let length = name.len();
            for (key, member) in members {
                if !WRAPPERS.contains(&key.as_str()) {
                    if length > 0 {
                        name.push('.');
                    }
                    let key = key.trim_end_matches("_attributes");
                    name.push_str(if length > 0 { key.trim_start_matches('@') } else { key });
                }
                walk(member, name, builder);
                name.truncate(length);
            }
        }
    }
}

/// A `<Data>` element that was turned into an object.
fn name_and_text(item: &Value) -> Option<(&str, &Value)> {
    let name = ["/Name", "/@Name", "/#attributes/Name"].iter().find_map(|at| item.pointer(at))?;
    let text = ["text", "#text", "Value"].iter().find_map(|key| item.get(key));
    Some((name.as_str()?, text.unwrap_or(&Value::Null)))
}
