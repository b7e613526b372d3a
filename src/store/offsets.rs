//! How far each partition has been stored, and by whom.
//!
//! Taking a partition raises its epoch, and rows are written only together with an offset under
//! the current epoch. So a writer that was paused while it lost a partition can write no more.

use deadpool_postgres::{Client, Transaction};
use uuid::Uuid;

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub epoch: i64,
    /// The next offset to read.
    pub next: i64,
}

/// A partition as Kafka has it now.
pub struct Extent {
    pub partition: i32,
    pub topic_id: Uuid,
    pub first: i64,
    pub end: i64,
}

/// Returns the claim, and how many offsets Kafka removed before they were read.
pub async fn claim(client: &mut Client, topic: &str, log: &Extent) -> anyhow::Result<(Claim, i64)> {
    let &Extent { partition, topic_id, first, end } = log;
    // An owner that lets go properly has committed by now. One that still holds the row was paused
    // in mid-batch, and would hold its locks for as long as it sleeps.
    let evict = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE usename = current_user AND backend_xid =
                     (SELECT xmax FROM offsets WHERE topic = $1 AND partition = $2)";
    client.execute(evict, &[&topic, &partition]).await?;

    let sql = client.transaction().await?;
    let take =
        "INSERT INTO offsets (topic, partition, topic_id, next_offset) VALUES ($1, $2, $3, $4)
                ON CONFLICT (topic, partition) DO UPDATE SET epoch = offsets.epoch + 1
                RETURNING epoch, topic_id, next_offset";
    let row = sql.query_one(take, &[&topic, &partition, &topic_id, &first]).await?;
    let (epoch, stored_id, mut next): (i64, Uuid, i64) = (row.get(0), row.get(1), row.get(2));
    if stored_id != topic_id {
        tracing::warn!(partition, "topic {topic} was made anew, so it is read from its start");
        next = 0;
    } else if next > end {
        // The offsets beyond `end` will be given out again. Reading twice is harmless.
        tracing::warn!(partition, next, end, "topic {topic} has shrunk, so it is read again");
        next = first;
    }
    let lost = (first - next).max(0);
    next += lost;
    let resume = "UPDATE offsets SET topic_id = $3, next_offset = $4, lost = lost + $5
                  WHERE topic = $1 AND partition = $2";
    sql.execute(resume, &[&topic, &partition, &topic_id, &next, &lost]).await?;
    sql.commit().await?;
    Ok((Claim { epoch, next }, lost))
}

/// Moves each partition to its claim's offset, and holds it until the transaction ends.
pub async fn advance(
    sql: &Transaction<'_>,
    topic: &str,
    claims: &[(i32, Claim)],
) -> anyhow::Result<()> {
    let partitions: Vec<_> = claims.iter().map(|(partition, _)| partition).collect();
    let (epochs, offsets): (Vec<_>, Vec<_>) =
        claims.iter().map(|(_, claim)| (claim.epoch, claim.next)).unzip();
    let update = "UPDATE offsets SET next_offset = next
                  FROM unnest($2::integer[], $3::bigint[], $4::bigint[]) AS ours (partition, epoch, next)
                  WHERE topic = $1 AND offsets.partition = ours.partition AND offsets.epoch = ours.epoch";
    let moved = sql.execute(update, &[&topic, &partitions, &epochs, &offsets]).await?;
    anyhow::ensure!(
        moved == claims.len() as u64,
        "another writer has taken over a partition (if this goes on, check that all writers of \
         this database have the same store.group)"
    );
    Ok(())
}
