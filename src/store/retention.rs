//! Drops the days that are older than `store.retention`, and what only they used.

use std::time::Duration;

use deadpool_postgres::Client;

use super::{Database, schema};

const INTERVAL: Duration = Duration::from_secs(600);
/// Rows deleted in one transaction, so that no writer waits long for one of them.
const CHUNK: u64 = 10_000;

pub fn enforce_for_ever(database: &Database, retention: Duration) -> ! {
    loop {
        if let Err(error) = database.run(async |client| enforce(client, retention).await) {
            tracing::warn!("old events stay for now: {error:#}");
        }
        std::thread::sleep(INTERVAL);
    }
}

/// Each step can be repeated, so an interrupted pass is finished by the next.
async fn enforce(client: &mut Client, retention: Duration) -> anyhow::Result<()> {
    if schema::version(client).await? != Some(schema::VERSION) {
        return Ok(());
    }
    let first_kept = "SELECT to_char((now() - $1 * interval '1 s') AT TIME ZONE 'UTC', 'YYYYMMDD')";
    let first_kept: String =
        client.query_one(first_kept, &[&retention.as_secs_f64()]).await?.get(0);
    let old = "SELECT relname::text FROM pg_inherits JOIN pg_class ON oid = inhrelid
               WHERE inhparent = 'edges'::regclass AND relname ~ '^edges_[0-9]{8}$'
                   AND relname::text < 'edges_' || $1 ORDER BY 1";
    for row in client.query(old, &[&first_kept]).await? {
        let partition: &str = row.get(0);
        // While this waits for a long query, everyone else waits for it.
        let drop = format!("SET LOCAL lock_timeout = '10s'; DROP TABLE IF EXISTS {partition}");
        client.batch_execute(&drop).await?;
        tracing::info!("dropped {partition}, which was past store.retention");
    }
    for (table, day) in
        [("event_ids", "day"), ("nodes", "last_day"), ("hosts", "last_day"), ("rejects", "day")]
    {
        let delete = format!(
            "DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                 SELECT ctid FROM {table} WHERE {day} < $1::text::date
                 LIMIT {CHUNK} FOR UPDATE SKIP LOCKED))"
        );
        while client.execute(&delete, &[&first_kept]).await? == CHUNK {}
    }
    Ok(())
}
