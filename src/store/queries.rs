//! The stored graph, for `find` and `trace`.

use std::ops::RangeInclusive;

use deadpool_postgres::Transaction;
use tokio_postgres::types::ToSql;
use uuid::Uuid;

use super::{Database, node_row, schema};
use crate::config::StoreConfig;
use crate::graph::{
    Direction, Edge, EdgeFilter, End, Graph, Hosts, Moment, Node, Period, Scan, Search, Term,
};

pub struct StoredGraph(Database);

impl StoredGraph {
    pub fn open(store: &StoreConfig) -> anyhow::Result<Self> {
        let database = Database::new(store)?;
        match database.run(async |client| schema::version(client).await)? {
            Some(schema::VERSION) => Ok(Self(database)),
            Some(_) => anyhow::bail!(
                "the database has an older schema; run `provstream store` to upgrade it"
            ),
            None => anyhow::bail!(
                "the database has no graph yet; run `provstream store`, or mend store.url"
            ),
        }
    }

    /// `rest` follows the columns of a `SELECT`.
    fn select_nodes(
        &self,
        rest: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> anyhow::Result<Vec<Node>> {
        let query = format!("SELECT {} {rest}", node_row::READ);
        self.0.run(async |client| {
            client.query(&query, values).await?.iter().map(node_row::read).collect()
        })
    }
}

impl Graph for StoredGraph {
    fn hosts(&self) -> anyhow::Result<Hosts> {
        self.0.run(async |client| {
            let rows = client.query("SELECT agent_id, name FROM hosts", &[]).await?;
            Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
        })
    }

    fn find(&self, search: &Search) -> anyhow::Result<Vec<Node>> {
        const NEWEST: &str = "ORDER BY first_seen DESC, id DESC LIMIT $6";
        let matching = |term| {
            format!(
                "FROM nodes WHERE {term}
                     AND (cardinality($2::uuid[]) = 0 OR agent_id = ANY($2))
                     AND (cardinality($3::text[]) = 0 OR lower(type) = ANY($3))
                     AND last_seen >= $4 AND first_seen <= $5 {NEWEST}"
            )
        };
        let (rest, term): (_, &(dyn ToSql + Sync)) = match &search.term {
            Term::Number(number) => {
                // Apart, each half reads only the newest entries of its index.
                let (pids, ports) =
                    (matching("pid = $1"), matching("port = $1 AND pid IS DISTINCT FROM $1"));
                (
                    format!("FROM ((SELECT * {pids}) UNION ALL (SELECT * {ports})) AS _ {NEWEST}"),
                    number,
                )
            }
            Term::Text(text) => {
                // The index tries its conditions in order, and each candidate costs a look-up for
                // every three letters of the first. A rare word there spares most of that.
                let both = "searchable(names) ILIKE ($1::text[])[1]
                            AND searchable(names) ILIKE ($1::text[])[2]";
                (matching(both), &Vec::from([rarest_word(text), text].map(containing)))
            }
        };
        let Period { since, until } = search.period;
        let limit = as_limit(search.limit);
        self.select_nodes(&rest, &[term, &search.agents, &search.types, &since, &until, &limit])
    }

    fn nodes_in(&self, ids: RangeInclusive<Uuid>, limit: usize) -> anyhow::Result<Vec<Node>> {
        let rest = "FROM nodes WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3";
        self.select_nodes(rest, &[ids.start(), ids.end(), &as_limit(limit)])
    }

    fn nodes(&self, ids: &[Uuid]) -> anyhow::Result<Vec<Node>> {
        self.select_nodes("FROM nodes WHERE id = ANY($1)", &[&ids])
    }

    fn edges(
        &self,
        scans: &[Scan],
        filter: &EdgeFilter,
        limit: usize,
    ) -> anyhow::Result<Vec<Vec<Edge>>> {
        self.0.run(async |client| {
            let sql = client.transaction().await?;
            // The planner expects a node to have few edges, and would fetch and sort them all.
            sql.batch_execute("SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off")
                .await?;
            let mut found = vec![Vec::new(); scans.len()];
            for end in End::BOTH {
                for direction in [Direction::Backward, Direction::Forward] {
                    let is_alike =
                        |(scan, _): &(&Scan, _)| (scan.end, scan.direction) == (end, direction);
                    let mut alike: Vec<_> = scans.iter().zip(&mut found).filter(is_alike).collect();
                    scan_alike(&sql, &mut alike, filter, limit).await?;
                }
            }
            sql.commit().await?;
            Ok(found)
        })
    }
}

/// Runs scans that have the same end and direction as one query, and fills in what each found.
async fn scan_alike(
    sql: &Transaction<'_>,
    scans: &mut [(&Scan, &mut Vec<Edge>)],
    filter: &EdgeFilter,
    limit: usize,
) -> anyhow::Result<()> {
    let Some(&(&Scan { end, direction, .. }, _)) = scans.first() else { return Ok(()) };
    let column = if end == End::Source { "source_id" } else { "destination_id" };
    let (beyond, order) =
        if direction == Direction::Backward { ("<=", "DESC") } else { (">=", "ASC") };
    // The node's own days spare the partitions that cannot name it.
    let query = format!(
        "SELECT place, edge.*
         FROM unnest($1::uuid[], $2::text[]::flow[], $3::bigint[], $4::bigint[], $5::bigint[])
             WITH ORDINALITY AS scan (node, flow, boot, monotonic, start, place),
         LATERAL (SELECT first_day, last_day FROM nodes WHERE id = node LIMIT 1) AS days,
         LATERAL (
             SELECT event_id, type, time, boot_id, monotonic_time, kafka_offset, source_id, destination_id
             FROM edges
             WHERE {column} = node AND flow = scan.flow AND day BETWEEN first_day AND last_day
                 AND (boot_id, monotonic_time, kafka_offset) {beyond} (boot, monotonic, start)
                 AND source_id <> destination_id AND time BETWEEN $6 AND $7
                 AND lower(type) <> ALL($8)
             ORDER BY boot_id {order}, monotonic_time {order}, kafka_offset {order} LIMIT $9
         ) AS edge"
    );
    let (nodes, flows): (Vec<_>, Vec<_>) =
        scans.iter().map(|(scan, _)| (scan.node, scan.flow.name())).unzip();
    let (boots, times, offsets): (Vec<_>, Vec<_>, Vec<_>) = scans
        .iter()
        .map(|(Scan { from, .. }, _)| (from.boot, from.monotonic, from.offset))
        .collect();
    let Period { since, until } = filter.period;
    let values: [&(dyn ToSql + Sync); _] =
        [&nodes, &flows, &boots, &times, &offsets, &since, &until, &filter.skip, &as_limit(limit)];
    // Lateral joins are nested loops, so each scan's rows come in its own order.
    for row in sql.query(&sql.prepare_cached(&query).await?, &values).await? {
        let (scan, found) = &mut scans[row.get::<_, i64>(0) as usize - 1];
        found.push(Edge {
            event_id: row.get(1),
            event_type: row.get(2),
            time: row.get(3),
            moment: Moment { boot: row.get(4), monotonic: row.get(5), offset: row.get(6) },
            flow: scan.flow,
            source: row.get(7),
            destination: row.get(8),
        });
    }
    Ok(())
}

/// A guess, which affects only speed: words with digits are rarer, and so are long ones.
fn rarest_word(text: &str) -> &str {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= 3);
    let rarity = |word: &&str| word.len() + word.bytes().filter(u8::is_ascii_digit).count();
    words.max_by_key(rarity).unwrap_or(text)
}

/// A pattern for `LIKE`.
fn containing(text: &str) -> String {
    format!("%{}%", text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

fn as_limit(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
