//! Breaks things at random, and mends them again. Nodes, brokers and the rest each have a thread,
//! so that their faults overlap.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::prelude::*;
use rustix::process::Signal;

use super::shipper::Shipper;
use crate::support::{Node, Process, Role, Run, Trial, wait_until};

const BROKERS: [&str; 3] = ["kafka", "kafka2", "kafka3"];
/// The trial's nodes have a session of six seconds.
const PAST_THE_SESSION: Duration = Duration::from_secs(10);

pub struct Nemesis<'a> {
    trial: &'a Trial,
    wanted: u64,
    done: Mutex<BTreeMap<&'static str, u64>>,
    began: Instant,
}

/// Gives every card once, in any order, and then again: even a short run has every kind of fault.
fn deal<T: Clone>(cards: &[T]) -> impl Iterator<Item = T> {
    let shuffled = || {
        let mut deck = cards.to_vec();
        deck.shuffle(&mut rand::rng());
        deck
    };
    std::iter::repeat_with(shuffled).flatten()
}

fn pause(most_seconds: u64) {
    sleep(Duration::from_millis(rand::random_range(0..most_seconds * 1000)));
}

fn freeze_for_a_while(process: &mut Process) {
    process.signal(Signal::STOP);
    sleep(PAST_THE_SESSION);
    pause(4);
    process.signal(Signal::CONT);
}

impl<'a> Nemesis<'a> {
    pub fn new(trial: &'a Trial, wanted: u64) -> Self {
        Self { trial, wanted, done: Mutex::default(), began: Instant::now() }
    }

    pub fn tally(&self) -> BTreeMap<&'static str, u64> {
        self.done.lock().clone()
    }

    /// Picks faults and inflicts them until there have been enough in all.
    fn inflict(&self, faults: &[&'static str], most_calm: u64, mut each: impl FnMut(&str)) {
        for fault in deal(faults) {
            pause(most_calm);
            if self.tally().values().sum::<u64>() >= self.wanted {
                return;
            }
            println!("{:4} s  {fault}", self.began.elapsed().as_secs());
            *self.done.lock().entry(fault).or_default() += 1;
            each(fault);
        }
    }

    /// Gives the three that are left.
    pub fn on_nodes(&self) -> Vec<Node> {
        let mut nodes = Vec::from_iter((0..3).map(|_| self.trial.node()));
        let faults = [
            "node: SIGKILL",
            "node: SIGKILL",
            "node: SIGTERM",
            "node: SIGSTOP",
            "node: a fourth joins and leaves",
            "node: an actor is restarted",
        ];
        self.inflict(&faults, 4, |fault| {
            nodes.shuffle(&mut rand::rng());
            match fault {
                "node: SIGSTOP" => freeze_for_a_while(&mut nodes[0].process),
                "node: a fourth joins and leaves" => {
                    let fourth = self.trial.node();
                    pause(8);
                    fourth.stop();
                }
                "node: an actor is restarted" => nodes.iter().for_each(restart_any_actor),
                _ => {
                    let victim = nodes.pop().unwrap();
                    assert_eq!(victim.restarts("crash"), 0);
                    match fault {
                        "node: SIGTERM" => _ = victim.stop(),
                        _ => _ = victim.process.kill(),
                    }
                    nodes.push(self.trial.node());
                }
            }
            // Most faults strike a group that has not recovered from the last.
            if rand::random_ratio(1, 3) {
                wait_until("every node to be ready", || nodes.iter().all(Node::is_ready));
                self.trial.wait_for_progress();
            }
        });
        nodes
    }

    /// One at a time, so that Kafka keeps its quorum and what it has acknowledged.
    pub fn on_brokers(&self) {
        let (stack, mut brokers) = (&self.trial.stack, deal(&BROKERS));
        let faults = ["broker: SIGKILL", "broker: SIGKILL", "broker: SIGTERM", "broker: SIGSTOP"];
        // The nodes form their group first.
        sleep(PAST_THE_SESSION);
        self.inflict(&faults, 15, |fault| {
            let broker = brokers.next().unwrap();
            match fault {
                "broker: SIGKILL" => stack.kill(broker),
                "broker: SIGTERM" => stack.stop(broker),
                _ => stack.freeze(broker),
            }
            sleep(PAST_THE_SESSION);
            pause(5);
            if fault == "broker: SIGSTOP" {
                stack.thaw(broker)
            } else {
                stack.start(broker)
            }
            wait_until("every replica to be in sync", || self.trial.is_fully_replicated());
        });
    }

    /// Gives the `store` that is left.
    pub fn on_the_rest(&self, shipper: &mut Shipper) -> Process {
        let start_store = || self.trial.command(Role::Database, &["store"]).start();
        let (stack, mut store) = (&self.trial.stack, Some(start_store()));
        store.as_mut().unwrap().url();
        let faults = [
            "postgres: SIGKILL",
            "postgres: clean restart",
            "store: SIGKILL",
            "store: SIGTERM",
            "store: SIGSTOP",
            "ship: SIGKILL",
            "ship: SIGTERM",
        ];
        self.inflict(&faults, 24, |fault| {
            shipper.let_log_grow();
            match fault {
                "postgres: SIGKILL" => stack.kill("postgres"),
                "postgres: clean restart" => stack.stop("postgres"),
                "store: SIGKILL" => _ = store.take().unwrap().kill(),
                "store: SIGTERM" => _ = store.take().unwrap().stop().success(),
                "store: SIGSTOP" => freeze_for_a_while(store.as_mut().unwrap()),
                "ship: SIGKILL" => shipper.restart(Signal::KILL),
                _ => shipper.restart(Signal::TERM),
            }
            pause(3);
            stack.start("postgres");
            // It gives up if the broker that it asks first is away, and systemd starts it again.
            wait_until("store to run", || {
                let running = store.get_or_insert_with(start_store);
                let (alive, log) = (running.is_running(), running.log());
                if !alive {
                    assert!(log.starts_with("error: cannot reach Kafka"), "{log}");
                    store = None;
                }
                alive && log.contains("http://")
            });
        });
        store.unwrap()
    }
}

/// The partition may move away meanwhile, so any answer will do.
fn restart_any_actor(node: &Node) {
    let Some(&partition) = node.partitions().choose(&mut rand::rng()) else { return };
    let (_, body) = node.endpoint.call(&format!("GET debug/actors/partition/{partition}"), &[], "");
    let actor: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
    let child = actor["children"].as_array().and_then(|all| all.choose(&mut rand::rng()));
    if let Some(path) = child.and_then(|child| child["path"].as_str()) {
        node.endpoint.call(&format!("POST debug/actors/{path}/restart"), &[], "");
    }
}
