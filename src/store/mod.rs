//! The graph in PostgreSQL: how it is written, kept and read.

mod database;
mod metrics;
mod node_row;
mod offsets;
mod queries;
pub mod retention;
mod rows;
mod schema;
mod url;
pub mod writer;

pub use self::database::Database;
pub use self::metrics::Metrics;
pub use self::queries::StoredGraph;

use crate::config::StoreConfig;

/// Connects, and says what to mend if that fails. Returns whether `store` has made its tables.
pub fn check(store: &StoreConfig) -> anyhow::Result<bool> {
    Database::new(store)?.run(async |client| Ok(schema::version(client).await?.is_some()))
}
