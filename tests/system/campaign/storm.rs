//! Three nodes, three brokers, `store` and `ship`, under load and one fault after another.

use std::collections::BTreeSet;
use std::thread;

use provstream::fleet::Plan;
use uuid::Uuid;

use super::knob;
use super::nemesis::Nemesis;
use super::shipper::{self, Shipper};
use crate::support::{Database, Role, Stack, Trial, fleet, wait_until};

const PARTITIONS: i32 = 6;

#[test]
#[ignore = "slow: scripts/campaign storm"]
fn a_hundred_faults_lose_double_merge_and_split_nothing() {
    let stack = Stack::private(&["--brokers", "3"]);
    let (site, database) = (stack.site_with_partitions(PARTITIONS), stack.database());
    site.set(Role::Database, "store.url", database.url.as_str());
    site.compact_eagerly("15000");
    // Busy hosts fill their buffers, and the others wait for the time-out. That outlasts a broker's
    // absence, which would otherwise make events late, and rightly so.
    let trial = Trial::with_buffer_limit(site, 2000);
    trial.tune("flush_timeout", "90s");
    trial.tune("offset_commit_interval", "2s");
    println!("other tools may join in with {}", trial.config_file(Role::Admin).display());

    let rate = knob("CAMPAIGN_RATE", 1000);
    let load = trial.load(Plan { rate: Some(rate as f64), ..fleet(12, 10 * rate) });
    let (nemesis, mut shipper) =
        (Nemesis::new(&trial, knob("CAMPAIGN_FAULTS", 100)), Shipper::start(&trial));
    let (nodes, store) = thread::scope(|scope| {
        scope.spawn(|| nemesis.on_brokers());
        let store = scope.spawn(|| nemesis.on_the_rest(&mut shipper));
        (nemesis.on_nodes(), store.join().unwrap())
    });
    load.finish();
    let logged = shipper.finish();
    println!("faults: {:#?}", nemesis.tally());

    wait_until("every node to be ready", || nodes.iter().all(|node| node.is_ready()));
    let verdict = trial.compare();
    println!(
        "{} events: {} lost, {verdict}, {} late",
        verdict.sent,
        verdict.missing(),
        verdict.late
    );
    assert_eq!((verdict.faults(), verdict.late), (0, 0));
    wait_until("the lag to be zero", || nodes.iter().all(|node| node.metric("partition_lag") == 0));

    check_rows(&trial, &database);
    let query = format!("SELECT event_id FROM edges WHERE agent_id = '{}'", shipper::AGENT);
    let stored = database.query(&query).concat();
    println!("{} of the audit log's {} events are stored", stored.len(), logged.len());
    assert!(stored.len() == logged.len() && BTreeSet::from_iter(stored) == logged);

    let kept = trial.read(&trial.topics.changelog).len() as i64;
    let written: i64 = (0..PARTITIONS).map(|at| trial.end_of(&trial.topics.changelog, at)).sum();
    println!("the changelog keeps {kept} records at {written} offsets");
    // Markers and aborted records take a few offsets in a hundred, and the rest is compaction.
    assert!(kept < written * 3 / 4, "it was hardly compacted");
    store.stop().success();
    nodes.into_iter().for_each(|node| _ = node.stop());
}

/// The store has one row for each of the fleet's events, with the identities that it came out with.
fn check_rows(trial: &Trial, database: &Database) {
    let hosts = trial.hosts();
    let head = |id: &[u8]| id.first_chunk().map_or(0, |head| u32::from_be_bytes(*head));
    let (mut count, mut sum) = (0u64, 0u64);
    for event in trial.read(&trial.topics.processed).iter().map(|record| record.event()) {
        if hosts.contains(&Uuid::from_slice(&event.agent_id).unwrap()) {
            let objects = [&event.source, &event.destination].into_iter().flatten();
            let mixed = objects
                .fold(head(&event.event_id), |all, it| all ^ head(&it.persistent_identifier));
            (count, sum) = (count + 1, sum + u64::from(mixed));
        }
    }
    assert_eq!(count, trial.verdict().sent);

    let mixed = ["event_id", "source_id", "destination_id"]
        .map(|id| format!("('x' || left(coalesce({id}::text, '00000000'), 8))::bit(32)"));
    let hosts = Vec::from_iter(hosts.iter().map(|host| format!("'{host}'"))).join(", ");
    let rows = |what: &str| {
        database.value(&format!("SELECT {what} FROM edges WHERE agent_id IN ({hosts})"))
    };
    let mut stored = 0;
    while stored < count {
        let before = stored;
        wait_until("more rows", || {
            stored = rows("count(*)").parse().unwrap();
            stored > before
        });
    }
    assert_eq!(stored, count);
    assert_eq!(rows(&format!("sum(({})::bigint)", mixed.join(" # "))), sum.to_string());
    println!("the store has {stored} rows of the fleet, with the right identities");
}
