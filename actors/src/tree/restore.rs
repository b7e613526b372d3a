//! Reads a partition's changelog, in slices so that the other actors on the thread go on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::failure::Failure;
use crate::inspect::{ActorPath, PartitionBoard, RestoreProgress};
use crate::log::{Lane, Log, Record, Survey};
use crate::restored::{Restored, Restoring};

const RECORDS_PER_SLICE: usize = 4096;
const STALL_WARNING_AFTER: Duration = Duration::from_secs(10);

/// Reads up to the end that `survey` found, for one agent or for all. Transaction markers and
/// compaction leave offsets without a record, so the reader's position tells when it is done.
pub(super) async fn restore(
    log: &dyn Log,
    board: &PartitionBoard,
    survey: &Survey,
    only: Option<Uuid>,
) -> Result<Restored, Failure> {
    let (start, end) = (survey.changelog.start, survey.changelog.end);
    let (wake, began) = (Arc::new(Notify::new()), Instant::now());
    let mut reader = log.read(Lane::Changelog, board.number, start, wake.clone())?;
    let (mut restoring, mut position) = (Restoring::of(only), start);
    while position < end {
        board.partition.figures.lock().restore = Some(RestoreProgress { start, position, end });
        let (mut read, mut fault) = (0, None);
        let reading = reader.read(&mut |record| {
            if let Err(why) = restoring.apply(record.key, record.value) {
                fault.get_or_insert_with(|| unreadable(&format!("{}: {why}", describe(record))));
            }
            read += 1;
            read < RECORDS_PER_SLICE
        })?;
        fault.map_or(Ok(()), Err)?;
        position = reading.next;
        if began.elapsed() > survey.tombstone_retention.max(Duration::from_secs(1)) {
            return Err(Failure::Interrupted(
                "the restore outlasted the changelog's delete.retention.ms, so tombstones may have \
                 gone; raise that setting if this happens again"
                    .to_owned(),
            ));
        }
        if reading.more {
            tokio::task::yield_now().await;
        } else if position < end && timeout(STALL_WARNING_AFTER, wake.notified()).await.is_err() {
            tracing::warn!(
                actor = %ActorPath::Changelog(board.number), position, end,
                "the restore is waiting: a broker is away, or another producer has a transaction \
                 open on the changelog (see docs/runbook.md)"
            );
        }
    }
    board.partition.figures.lock().restore = None;
    restoring.finish().map_err(|why| unreadable(&why.to_string()))
}

fn describe(record: Record) -> String {
    let key = record.key.unwrap_or_default();
    format!("record {} at offset {}", key[..key.len().min(100)].escape_ascii(), record.offset)
}

fn unreadable(what: &str) -> Failure {
    Failure::Unreadable(format!(
        "the changelog cannot be read: {what}. The partition stays stopped, since going on would \
         give wrong identities; see docs/runbook.md"
    ))
}
