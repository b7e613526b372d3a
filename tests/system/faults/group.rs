//! Nodes and partitions that come and go at a bad time.

use std::thread;
use std::time::Duration;

use provstream::fleet::Fleet;
use rustix::process::Signal;

use crate::support::{Stack, Trial, fleet, wait_until};

#[test]
fn a_zombie_that_wakes_commits_nothing_and_fences_nobody() {
    let trial = Trial::new(Stack::shared().site_with_partitions(2));
    trial.tune("offset_commit_interval", "2s");
    let (mut zombie, load) = (trial.node(), trial.load(fleet(6, 700)));
    trial.wait_for_progress();
    wait_until("an open transaction", || {
        let open =
            |at| zombie.actor(&format!("partition/{at}/changelog"))["uncommitted_events"] != 0;
        open(0) || open(1)
    });
    zombie.process.signal(Signal::STOP);
    let heir = trial.node();
    wait_until("the heir to own all", || heir.partitions().len() == 2);
    wait_until("the heir to commit", || heir.metric("events_emitted_total") > 0);
    zombie.process.signal(Signal::CONT);
    wait_until("both to share", || zombie.partitions().len() == 1 && heir.partitions().len() == 1);
    zombie.wait_for_work();
    load.finish();
    trial.verify();
    assert_eq!(heir.restarts("interrupted"), 0);
    zombie.stop();
}

#[test]
fn restarting_partitions_on_a_backlog_neither_reorders_nor_strands_a_record() {
    let trial = Trial::new(Stack::shared().site_with_partitions(2));
    trial.send(Fleet::new(fleet(3, 2000)));
    let (node, load) = (trial.node(), trial.load(fleet(4, 500)));
    node.wait_for_work();
    for turn in 0..12 {
        let path = format!("partition/{}{}", turn % 2, ["", "/changelog", "/commit"][turn % 3]);
        node.endpoint.text(&format!("POST debug/actors/{path}/restart"));
    }
    load.finish();
    trial.verify();
    assert_eq!((node.restarts("operator"), node.restarts("interrupted")), (12, 0));
    assert_eq!(node.actor("consumer")["rebalances"], 1);
}

#[test]
fn a_restart_in_mid_recovery_is_not_fenced_by_the_recovery_that_it_cut_short() {
    let trial = Trial::new(Stack::shared().site_with_partitions(1));
    let (node, load) = (trial.node(), trial.load(fleet(3, 500)));
    node.wait_for_work();
    thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| node.endpoint.text("POST debug/actors/partition/0/restart"));
            thread::sleep(Duration::from_millis(30));
        }
    });
    load.finish();
    trial.verify();
    assert_eq!(node.restarts("interrupted"), 0);
}
