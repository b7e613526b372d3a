//! One node for twenty minutes, with processes, partitions and actors that come and go.

use std::thread::sleep;
use std::time::{Duration, Instant};

use provstream::fleet::{Mix, Plan};

use super::knob;
use crate::support::{Stack, Trial, fleet, wait_until};

const PARTITIONS: usize = 4;
const MINUTE: Duration = Duration::from_secs(60);
const GAUGES: [&str; 4] = ["resident KiB", "threads", "open files", "changelog records"];

#[test]
#[ignore = "slow: scripts/campaign soak"]
fn memory_threads_files_and_the_changelog_stay_flat() {
    let (minutes, rate) = (knob("CAMPAIGN_MINUTES", 20), knob("CAMPAIGN_RATE", 1000));
    let trial = Trial::new(Stack::shared().site_with_partitions(PARTITIONS as i32));
    trial.tune("offset_commit_interval", "2s");
    // A simulated host's clock runs at a third of real time or so.
    trial.tune("late_grace", "10s");
    trial.compact_eagerly("15000");
    let node = trial.node();
    // No fourth host, which would be busy for a part of the run only.
    let plan = fleet(3, rate * 20 * (minutes + 1));
    let load = trial.load(Plan { mix: Mix::Churn, rate: Some(rate as f64), ..plan });
    let owns_all = || {
        wait_until("all partitions", || node.partitions().len() == PARTITIONS && node.is_ready())
    };

    println!("minute  {}", GAUGES.join("  "));
    let (began, mut samples) = (Instant::now(), Vec::new());
    for minute in 1..=minutes {
        owns_all();
        let path = format!("partition/{}", minute as usize % PARTITIONS);
        node.endpoint.text(&format!("POST debug/actors/{path}/restart"));
        let guest = trial.node();
        guest.wait_for_work();
        sleep(Duration::from_secs(5));
        guest.stop();
        owns_all();
        sleep((MINUTE * minute as u32).saturating_sub(began.elapsed()));
        assert_eq!(trial.verdict().faults(), 0);
        let records = trial.read(&trial.topics.changelog).len() as u64;
        let sample = [node.status("VmRSS"), node.status("Threads"), node.open_files(), records];
        println!(
            "{minute:6}  {:12}  {:7}  {:10}  {:17}",
            sample[0], sample[1], sample[2], sample[3]
        );
        samples.push(sample);
    }
    load.finish();
    trial.verify();
    println!("{} events, {}", trial.verdict().sent, trial.verdict());
    node.stop();

    // In the first quarter the hosts are still filling their disks with files.
    let quarter = samples.len() / 4;
    for (at, gauge) in GAUGES.iter().enumerate() {
        let mean = |from: usize| {
            samples[from..from + quarter].iter().map(|it| it[at]).sum::<u64>() / quarter as u64
        };
        let (second, last) = (mean(quarter), mean(samples.len() - quarter));
        println!("{gauge}: {second} in the second quarter, {last} in the last");
        assert!(last <= second + second / 5, "{gauge} grew");
    }
}
