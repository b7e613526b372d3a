//! What a contender wrote to ProcessedEvents.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use provstream::kafka::native::batch::Fetched;
use serde_json::{Value, json};

use crate::bench::{Bench, PATIENCE};
use crate::digest::Digest;

/// The rate is that of the events between these shares of the output. Before them a contender is
/// starting; after them its last batches linger.
const TIMED_PERCENT: [usize; 2] = [2, 98];

pub fn wait(bench: &Bench, events: i64) -> anyhow::Result<()> {
    let (mut before, mut moved) = (0, Instant::now());
    loop {
        sleep(Duration::from_millis(300));
        // Transaction markers count too, so the number alone does not prove the end.
        let written = bench.offsets_written()?;
        if written != before {
            (before, moved) = (written, Instant::now());
        } else if written >= events {
            return Ok(());
        }
        ensure!(moved.elapsed() < PATIENCE, "the output stopped at {written} of {events} events");
    }
}

pub fn check(bench: &Bench) -> anyhow::Result<Value> {
    let (mut digest, mut written_at, mut unread) =
        (Digest::default(), Vec::new(), bench.partitions);
    bench.read_output(|fetched| {
        match fetched {
            Fetched::End(_) => unread -= 1,
            Fetched::Record(record) if digest.add(record.value.unwrap_or_default())? => {
                written_at.push(record.timestamp);
            }
            Fetched::Record(_) | Fetched::Undecodable(_) => {}
        }
        Ok(unread > 0)
    })?;
    ensure!(!written_at.is_empty(), "nothing was committed");
    written_at.sort_unstable();
    let [first, last] = TIMED_PERCENT.map(|share| written_at.len() * share / 100);
    let rate = (last - first) as f64 * 1000.0 / (written_at[last] - written_at[first]) as f64;
    Ok(json!({"digest": digest.finish(), "rate": rate}))
}
