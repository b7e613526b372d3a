//! Turns a batch of records into rows, inside the transaction that moves their offsets.

use std::pin::{Pin, pin};

use deadpool_postgres::{Client, Transaction};
use futures_util::TryStreamExt;
use hashbrown::{HashMap, HashSet};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{Json, Type};
use uuid::Uuid;

use super::database::postgres_error;
use super::node_row;
use crate::graph::{Changes, Event, Flow, Hosts, Node};

/// Of the stored nodes that are held at a time. A batch that touches more goes in by halves.
const MAX_LOADED_BYTES: usize = 128 << 20;

pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub value: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub stored: u64,
    pub duplicates: u64,
    pub rejected: u64,
    pub changed_values: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("its nodes are too large to hold in memory")]
struct TooLarge;

/// Readies the connection and today's partition. Returns today as a `date` is sent in binary: an
/// `integer` of days since 2000.
pub async fn prepare(client: &Client) -> anyhow::Result<i32> {
    let staging =
        "CREATE TEMP TABLE IF NOT EXISTS changed_nodes (LIKE nodes) ON COMMIT DELETE ROWS";
    client.batch_execute(staging).await?;
    let today = "SELECT open_day((now() AT TIME ZONE 'UTC')::date) - date '2000-01-01'";
    Ok(client.query_one(today, &[]).await?.get(0))
}

/// Every record ends as an edge, a duplicate or a reject. If PostgreSQL refuses the data of one,
/// halving the batch finds it.
pub async fn insert(
    transaction: &mut Transaction<'_>,
    records: &[Record],
    day: i32,
) -> anyhow::Result<Tally> {
    let (mut tally, mut parts) = (Tally::default(), vec![records]);
    while let Some(part) = parts.pop() {
        let attempt = transaction.savepoint("part").await?;
        match insert_all(&attempt, part, day).await {
            Ok(added) => {
                attempt.commit().await?;
                tally.stored += added.stored;
                tally.duplicates += added.duplicates;
                tally.rejected += added.rejected;
                tally.changed_values += added.changed_values;
            }
            Err(error) => {
                let Some(reason) = fault_of_the_data(&error) else { return Err(error) };
                attempt.rollback().await?;
                if let [record] = part {
                    reject(transaction, &[(record, reason)], day).await?;
                    tally.rejected += 1;
                } else {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
            }
        }
    }
    Ok(tally)
}

fn fault_of_the_data(error: &anyhow::Error) -> Option<String> {
    if error.is::<TooLarge>() {
        return Some(error.to_string());
    }
    let report = postgres_error(error)?.as_db_error()?;
    let code = report.code().code();
    // A data exception, a limit passed, or an operator's own CHECK constraint.
    let of_data = code.starts_with("22")
        || code.starts_with("54")
        || (code == "23514" && report.constraint().is_some());
    of_data.then(|| format!("PostgreSQL refused it: {}", report.message()))
}

async fn insert_all(sql: &Transaction<'_>, records: &[Record], day: i32) -> anyhow::Result<Tally> {
    let (mut events, mut rejects) = (Vec::with_capacity(records.len()), Vec::new());
    for record in records {
        match Event::parse(&record.value, record.offset) {
            Ok(event) => events.push(event),
            Err(unusable) => rejects.push((record, unusable.to_string())),
        }
    }
    let usable = events.len();
    keep_new(sql, &mut events, day).await?;
    let mut changes = Changes::default();
    write_nodes(sql, &events, day, &mut changes).await?;
    write_edges(sql, &events, day, &mut changes).await?;
    write_hosts(sql, &events, day).await?;
    reject(sql, &rejects, day).await?;
    Ok(Tally {
        stored: events.len() as u64,
        duplicates: (usable - events.len()) as u64,
        rejected: rejects.len() as u64,
        changed_values: changes.count(),
    })
}

/// Drops the events that their agent has sent before, and records the ids of the rest. If another
/// writer records one meanwhile, the primary key fails this transaction.
async fn keep_new(
    sql: &Transaction<'_>,
    events: &mut Vec<Event<'_>>,
    day: i32,
) -> anyhow::Result<()> {
    // In the order of the index, each page of it is visited once.
    let mut keys: Vec<_> = events.iter().map(|event| (event.agent_id, event.id)).collect();
    keys.sort_unstable();
    keys.dedup();
    let (agents, ids): (Vec<Uuid>, Vec<Uuid>) = keys.iter().copied().unzip();
    let known = "SELECT agent, id FROM unnest($1::uuid[], $2::uuid[]) AS sent (agent, id),
                 LATERAL (SELECT FROM event_ids WHERE agent_id = agent AND event_id = id LIMIT 1) AS _";
    let known = sql.query(known, &[&agents, &ids]).await?;
    let mut seen: HashSet<(Uuid, Uuid)> =
        known.iter().map(|row| (row.get(0), row.get(1))).collect();

    let columns = [("agent_id", Type::UUID), ("event_id", Type::UUID), ("day", Type::INT4)];
    let mut copy = copy_into(sql, "event_ids", &columns).await?;
    for (agent, id) in keys.iter().filter(|key| !seen.contains(*key)) {
        copy.as_mut().write(&[agent, id, &day]).await?;
    }
    copy.as_mut().finish().await?;
    events.retain(|event| seen.insert((event.agent_id, event.id)));
    Ok(())
}

/// What a batch did to a node, from the cheapest to write.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Seen,
    Changed,
    New,
}

async fn write_nodes(
    sql: &Transaction<'_>,
    events: &[Event<'_>],
    day: i32,
    changes: &mut Changes,
) -> anyhow::Result<()> {
    let mut nodes = load_nodes(sql, events).await?;
    for event in events {
        for (end, id) in event.identities() {
            let new = || (Node::new(id, event, end, changes), Fate::New);
            let (node, fate) = nodes.entry(id).or_insert_with(new);
            if node.observe(event, end, changes) {
                *fate = Fate::Changed.max(*fate);
            }
        }
    }
    let with_fate = |wanted| {
        let nodes = nodes.values().filter(|(_, fate)| *fate == wanted);
        let mut nodes = Vec::from_iter(nodes.map(|(node, _)| node));
        nodes.sort_unstable_by_key(|node| node.id);
        nodes
    };
    for (table, fate) in [("nodes", Fate::New), ("changed_nodes", Fate::Changed)] {
        let mut copy = copy_into(sql, table, &node_row::WRITTEN).await?;
        for node in with_fate(fate) {
            node_row::write(copy.as_mut(), node, day).await?;
        }
        copy.as_mut().finish().await?;
    }
    let replace = "
        WITH changed AS (DELETE FROM changed_nodes RETURNING *)
        INSERT INTO nodes SELECT * FROM changed ON CONFLICT (id) DO UPDATE SET
            first_seen = excluded.first_seen, last_seen = excluded.last_seen,
            first_day = least(nodes.first_day, excluded.first_day),
            last_day = greatest(nodes.last_day, excluded.last_day),
            pid = excluded.pid, port = excluded.port, name = excluded.name, names = excluded.names,
            properties = excluded.properties, ended = excluded.ended";
    sql.batch_execute(replace).await?;

    let times =
        with_fate(Fate::Seen).into_iter().map(|node| (node.id, node.first_seen, node.last_seen));
    let (ids, first, last): (Vec<_>, Vec<_>, Vec<_>) = times.collect();
    let touch = "
        UPDATE nodes SET first_seen = first, last_seen = last,
            first_day = least(first_day, date '2000-01-01' + $4::integer),
            last_day = greatest(last_day, date '2000-01-01' + $4::integer)
        FROM unnest($1::uuid[], $2::timestamptz[], $3::timestamptz[]) AS seen (node, first, last)
        WHERE id = node";
    sql.execute(touch, &[&ids, &first, &last, &day]).await?;
    Ok(())
}

/// Locks them too, against retention and against a writer that has the same agent in another
/// partition.
async fn load_nodes(
    sql: &Transaction<'_>,
    events: &[Event<'_>],
) -> anyhow::Result<HashMap<Uuid, (Node, Fate)>> {
    let mut ids: Vec<_> = events.iter().flat_map(Event::identities).map(|(_, id)| id).collect();
    ids.sort_unstable();
    ids.dedup();
    let query = format!("SELECT {} FROM nodes WHERE id = ANY($1) FOR UPDATE", node_row::READ);
    let mut rows = pin!(sql.query_raw(&query, [&ids]).await?);
    let (mut nodes, mut bytes) = (HashMap::with_capacity(ids.len()), 0);
    while let Some(row) = rows.try_next().await? {
        bytes += row.raw_size_bytes();
        if bytes > MAX_LOADED_BYTES {
            return Err(TooLarge.into());
        }
        let node = node_row::read(&row)?;
        nodes.insert(node.id, (node, Fate::Seen));
    }
    Ok(nodes)
}

async fn write_edges(
    sql: &Transaction<'_>,
    events: &[Event<'_>],
    day: i32,
    changes: &mut Changes,
) -> anyhow::Result<()> {
    let columns = [
        ("time", Type::TIMESTAMPTZ),
        ("boot_id", Type::INT8),
        ("monotonic_time", Type::INT8),
        ("kafka_offset", Type::INT8),
        ("day", Type::INT4),
        ("flow", Type::TEXT),
        ("agent_id", Type::UUID),
        ("event_id", Type::UUID),
        ("source_id", Type::UUID),
        ("destination_id", Type::UUID),
        ("late", Type::BOOL),
        ("type", Type::TEXT),
        ("properties", Type::JSONB),
    ];
    let mut copy = copy_into(sql, "edges", &columns).await?;
    for event in events {
        copy.as_mut()
            .write(&[
                &event.time,
                &event.moment.boot,
                &event.moment.monotonic,
                &event.moment.offset,
                &day,
                &event.flow.map(Flow::name),
                &event.agent_id,
                &event.id,
                &event.source,
                &event.destination,
                &event.is_late(),
                &event.event_type(changes),
                &Json(event.properties(changes)),
            ])
            .await?;
    }
    copy.as_mut().finish().await?;
    Ok(())
}

async fn write_hosts(sql: &Transaction<'_>, events: &[Event<'_>], day: i32) -> anyhow::Result<()> {
    let mut hosts = Hosts::new();
    events.iter().for_each(|event| event.note_host(&mut hosts));
    let (agents, names): (Vec<_>, Vec<_>) = hosts.into_iter().unzip();
    let upsert = "
        INSERT INTO hosts AS old
        SELECT *, date '2000-01-01' + $3::integer FROM unnest($1::uuid[], $2::text[])
        ON CONFLICT (agent_id) DO UPDATE SET
            name = coalesce(excluded.name, old.name),
            last_day = greatest(excluded.last_day, old.last_day)
        WHERE excluded.name IS NOT NULL OR excluded.last_day > old.last_day";
    sql.execute(upsert, &[&agents, &names, &day]).await?;
    Ok(())
}

async fn reject(
    sql: &Transaction<'_>,
    rejects: &[(&Record, String)],
    day: i32,
) -> anyhow::Result<()> {
    if rejects.is_empty() {
        return Ok(());
    }
    let columns = [
        ("day", Type::INT4),
        ("partition", Type::INT4),
        ("kafka_offset", Type::INT8),
        ("reason", Type::TEXT),
        ("value", Type::BYTEA),
    ];
    let mut copy = copy_into(sql, "rejects", &columns).await?;
    for (Record { partition, offset, value }, reason) in rejects {
        copy.as_mut().write(&[&day, partition, offset, reason, value]).await?;
    }
    copy.as_mut().finish().await?;
    Ok(())
}

/// A column's type says only how its values are sent: a `date` as an integer, an enum as text.
async fn copy_into(
    sql: &Transaction<'_>,
    table: &str,
    columns: &[(&str, Type)],
) -> anyhow::Result<Pin<Box<BinaryCopyInWriter>>> {
    let (names, types): (Vec<_>, Vec<_>) = columns.iter().cloned().unzip();
    let statement = format!("COPY {table} ({}) FROM STDIN (FORMAT binary)", names.join(", "));
    Ok(Box::pin(BinaryCopyInWriter::new(sql.copy_in(&statement).await?, &types)))
}
