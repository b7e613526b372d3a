//! Changelog records for people.

use serde_json::{Value, json};

use crate::identity::{Loss, StoredIdentity};
use crate::order::Cursor;
use crate::state::{AgentBoot, Mark, RecordKey, StateKey, Unreadable, decode};

/// An object with the record's `kind`, the parts of its key (`agent`, `identity`, `page` or
/// `partition`), and either `"tombstone": true` or its `state`. Times are in milliseconds.
pub fn explain_changelog_record(
    key: Option<&[u8]>,
    value: Option<&[u8]>,
) -> Result<Value, Unreadable> {
    let key = RecordKey::parse(key)?;
    let mut shown = json!({ "kind": key.kind() });
    match key {
        RecordKey::Mark(partition) => shown["partition"] = partition.into(),
        RecordKey::Agent(agent, key) => {
            shown["agent"] = json!(agent);
            match key {
                StateKey::Identity(id) => shown["identity"] = json!(id),
                StateKey::Ended(page) => shown["page"] = page.into(),
                StateKey::Boot | StateKey::Cursor => {}
            }
        }
    }
    match value {
        Some(value) => shown["state"] = state(key, value)?,
        None => shown["tombstone"] = true.into(),
    }
    Ok(shown)
}

fn state(key: RecordKey, value: &[u8]) -> Result<Value, Unreadable> {
    let RecordKey::Agent(_, key) = key else { return Ok(json!(decode::<Mark>(value)?)) };
    Ok(match key {
        StateKey::Identity(_) => StoredIdentity::decode(value)?.as_json(),
        StateKey::Ended(_) => Loss::decode_page(value)?.into_iter().map(Loss::as_json).collect(),
        StateKey::Boot => json!(decode::<AgentBoot>(value)?),
        StateKey::Cursor => json!(decode::<Cursor>(value)?),
    })
}
