//! A node as a row of `nodes`.

use std::collections::BTreeMap;
use std::pin::Pin;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio_postgres::Row;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{Json, Type};

use crate::graph::{Moment, Node};

pub const READ: &str = "id, agent_id, type, first_seen, last_seen, properties, names, ended";

pub fn read(row: &Row) -> anyhow::Result<Node> {
    let ended = match row.try_get::<_, Option<Vec<i64>>>(7)?.as_deref() {
        Some(&[boot, monotonic, offset]) => Some(Moment { boot, monotonic, offset }),
        _ => None,
    };
    Ok(Node {
        id: row.try_get(0)?,
        agent_id: row.try_get(1)?,
        object_type: row.try_get(2)?,
        first_seen: row.try_get(3)?,
        last_seen: row.try_get(4)?,
        properties: exactly(row.try_get::<_, Json<_>>(5)?.0)?,
        names: row.try_get(6)?,
        ended,
    })
}

/// `jsonb` spells a double out in full, and serde_json would read that only roughly.
fn exactly(properties: BTreeMap<String, &RawValue>) -> serde_json::Result<BTreeMap<String, Value>> {
    let value = |text: &str| match text.parse::<f64>() {
        Ok(double) if text.parse::<i64>().is_err() && text.parse::<u64>().is_err() => {
            Ok(double.into())
        }
        _ => serde_json::from_str(text),
    };
    properties.into_iter().map(|(key, raw)| Ok((key, value(raw.get())?))).collect()
}

pub const WRITTEN: [(&str, Type); 13] = [
    ("id", Type::UUID),
    ("agent_id", Type::UUID),
    ("first_seen", Type::TIMESTAMPTZ),
    ("last_seen", Type::TIMESTAMPTZ),
    ("first_day", Type::INT4),
    ("last_day", Type::INT4),
    ("pid", Type::INT8),
    ("port", Type::INT8),
    ("type", Type::TEXT),
    ("name", Type::TEXT),
    ("names", Type::TEXT_ARRAY),
    ("properties", Type::JSONB),
    ("ended", Type::INT8_ARRAY),
];

pub async fn write(
    copy: Pin<&mut BinaryCopyInWriter>,
    node: &Node,
    day: i32,
) -> Result<(), tokio_postgres::Error> {
    let ended = node.ended.map(|end| vec![end.boot, end.monotonic, end.offset]);
    copy.write(&[
        &node.id,
        &node.agent_id,
        &node.first_seen,
        &node.last_seen,
        &day,
        &day,
        &node.pid(),
        &node.port(),
        &node.object_type,
        &node.name(),
        &node.names,
        &Json(&node.properties),
        &ended,
    ])
    .await
}
