//! The version of the tables, and the migrations that raise it.

use deadpool_postgres::Client;
use refinery::{Migration, Runner};

use crate::kafka::explain::Refused;

/// Each one's place in this list, from 1, is its version.
const MIGRATIONS: [(&str, &str); 1] = [("V1__graph", include_str!("migrations/V1__graph.sql"))];
pub const VERSION: i64 = MIGRATIONS.len() as i64;
const HISTORY: &str = "schema_versions";

/// None before the first migration. Fails if this build could not use the database.
pub async fn version(client: &Client) -> anyhow::Result<Option<i64>> {
    let facts = "SELECT current_setting('server_encoding'), to_regclass($1::text) IS NOT NULL";
    let facts = client.query_one(facts, &[&HISTORY]).await?;
    let (encoding, has_history): (&str, bool) = (facts.get(0), facts.get(1));
    if encoding != "UTF8" {
        return Err(Refused(format!(
            "the database has the encoding {encoding}, which cannot hold every name; make one \
             with: createdb --encoding UTF8 --template template0"
        ))
        .into());
    }
    if !has_history {
        return Ok(None);
    }
    let latest = format!("SELECT max(version)::bigint FROM {HISTORY}");
    match client.query_one(&latest, &[]).await?.get(0) {
        Some(version) if version > VERSION => Err(Refused(format!(
            "the database has schema version {version}, and this provstream knows only up to \
             {VERSION}; upgrade provstream"
        ))
        .into()),
        version => Ok(version),
    }
}

pub async fn migrate(client: &mut Client) -> anyhow::Result<()> {
    if version(client).await? == Some(VERSION) {
        return Ok(());
    }
    // Writers that start together take turns. A failure closes the connection, which unlocks.
    client.batch_execute("SELECT pg_advisory_lock(hashtext('provstream schema'))").await?;
    let migrations = MIGRATIONS.map(|(name, sql)| Migration::unapplied(name, sql));
    let mut runner = Runner::new(&migrations.into_iter().collect::<Result<Vec<_>, _>>()?);
    runner.set_migration_table_name(HISTORY).run_async::<tokio_postgres::Client>(client).await?;
    Ok(client.batch_execute("SELECT pg_advisory_unlock_all()").await?)
}
