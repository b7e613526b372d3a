//! Any schedule of commits, crashes, restarts and rebalances gives the output of an undisturbed run.
//!
//! `scripts/simulate` runs many seeds, and `SEED=17 scripts/simulate` replays one.

use std::env;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytesize::ByteSize;
use rand::prelude::*;
use tokio::time::sleep;

use super::cluster::{Cluster, Node, simulate, wait_until};
use super::workload::{self, Input, PARTITIONS, agent, partition_of};
use super::{model, trips};
use crate::inspect::{ActorPath, Figures};
use crate::log::embedded::Topic;
use crate::{Inspector, Settings};

const RECORDS: u64 = 600;

/// `share` is the part of all seeds that a test takes.
pub(super) fn for_each_seed(share: u64, test: impl Fn(&mut StdRng)) {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds: Range<_> =
        number("SEED").map_or(0..number("SEEDS").unwrap_or(20) / share, |seed| seed..seed + 1);
    for seed in seeds {
        let passed =
            catch_unwind(AssertUnwindSafe(|| test(&mut StdRng::seed_from_u64(seed)))).is_ok();
        assert!(passed, "replay this with SEED={seed}");
    }
}

struct Storm<'a> {
    rng: &'a mut StdRng,
    cluster: &'a Cluster,
    nodes: Vec<Node>,
    zombies: Vec<Inspector>,
}

impl Storm<'_> {
    async fn run(&mut self, input: &[Input]) {
        let weather = &self.cluster.weather;
        weather.lock().rng = StdRng::from_rng(self.rng);
        weather.lock().failures = *[1e-9, 0.005, 0.03].choose(self.rng).unwrap();
        let (mut rest, calm) = (input, self.rng.random_range(1..8));
        while !rest.is_empty() {
            self.cluster
                .send(rest.split_off(..self.rng.random_range(0..12).min(rest.len())).unwrap());
            self.step(calm).await;
        }
        weather.lock().tells_ends = true;
        for _ in 0..20 {
            self.step(calm).await;
        }
        weather.lock().failures = 0.0;
        wait_until("the lag is zero", || {
            self.replace_the_dead();
            self.cluster.has_no_lag()
        })
        .await;
        // Long enough for a paused node to wake, and for any duplicate to be committed.
        sleep(Duration::from_secs(8)).await;
    }

    async fn step(&mut self, calm: u32) {
        self.replace_the_dead();
        if self.rng.random_ratio(1, calm) {
            self.disturb();
        }
        sleep(Duration::from_millis(self.rng.random_range(0..250))).await;
    }

    fn replace_the_dead(&mut self) {
        self.nodes.retain(|node| !node.ended.is_finished());
        if self.nodes.is_empty() {
            self.nodes.push(self.cluster.start_node());
        }
    }

    fn disturb(&mut self) {
        let (at, partition) =
            (self.rng.random_range(0..self.nodes.len()), self.rng.random_range(0..PARTITIONS));
        let (path, wait) =
            (self.any_actor(), Duration::from_millis(self.rng.random_range(0..3000)));
        match self.rng.random_range(0..12) {
            0 if self.nodes.len() < 3 => self.nodes.push(self.cluster.start_node()),
            1 => drop(self.nodes.remove(at)),
            2 => self.nodes.remove(at).log.link.set_cut(true),
            3 => {
                // It is expelled while it is paused, and then works on as a zombie.
                let zombie = self.nodes.remove(at);
                zombie.log.link.set_cut(true);
                zombie.log.member.expel();
                self.zombies.push(zombie.inspector.clone());
                actix::spawn(async move {
                    sleep(wait).await;
                    zombie.log.link.set_cut(false);
                    sleep(wait).await;
                    drop(zombie);
                });
            }
            4 => {
                // A broker keeps tombstones for longer than any restore may take.
                let end = self.cluster.log.extent(Topic::Changelog, partition).end;
                self.cluster.log.compact(partition, if self.is_restoring() { 0 } else { end });
            }
            5..8 => trips::arm(path),
            _ => {
                for inspector in self.nodes.iter().map(|node| node.inspector.clone()) {
                    actix::spawn(async move { inspector.restart(path).await });
                }
            }
        }
    }

    fn is_restoring(&self) -> bool {
        let inspectors = self.nodes.iter().map(|node| &node.inspector).chain(&self.zombies);
        let mut figures = inspectors.flat_map(Inspector::actors).map(|actor| actor.figures);
        figures.any(|it| matches!(it, Figures::Partition(it) if it.restore.is_some()))
    }

    fn any_actor(&mut self) -> ActorPath {
        let id = agent(self.rng.random_range(1..=5));
        match (self.rng.random_range(0..10), partition_of(id)) {
            (0, _) => ActorPath::Consumer,
            (1, number) => ActorPath::Partition(number),
            (2, number) => ActorPath::Changelog(number),
            (3, number) => ActorPath::Commit(number),
            (_, number) => ActorPath::Agent(number, id),
        }
    }
}

fn weather_the_storm(rng: &mut StdRng, cluster: &Cluster, input: &[Input]) {
    simulate(Storm { rng, cluster, nodes: Vec::new(), zombies: Vec::new() }.run(input));
}

#[test]
fn faults_change_nothing_in_the_output() {
    for_each_seed(1, |rng| {
        let (cluster, input) =
            (Cluster::new(workload::settings(rng)), workload::random_input(rng, RECORDS, true));
        cluster.weather.lock().tells_ends = false;
        weather_the_storm(rng, &cluster, &input);
        let expected = model::expect(&input, &cluster.settings);
        cluster.assert_output_is(&expected);
        // With a short retention, the wall clock has ended some more.
        let (stored, lasting) =
            (cluster.identities(), cluster.settings.identity_retention.as_secs() > 60);
        assert!(stored.is_subset(&expected.live) && (!lasting || stored == expected.live));
    });
}

#[test]
fn under_pressure_each_record_still_comes_out_once() {
    for_each_seed(4, |rng| {
        let cluster = Cluster::new(Settings {
            max_buffered_bytes: ByteSize(rng.random_range(500..20_000)),
            max_state_bytes: ByteSize(rng.random_range(500..10_000)),
            max_agents_per_partition: rng.random_range(1..4),
            ..workload::settings(rng)
        });
        let input = workload::random_input(rng, RECORDS, true);
        weather_the_storm(rng, &cluster, &input);

        let output = cluster.output().into_values().flatten().map(|event| event.timestamp);
        let places_in = |partition| {
            (0..RECORDS).filter(|&it| input[it as usize].partition == partition).collect()
        };
        let places: Vec<Vec<u64>> = (0..PARTITIONS).map(places_in).collect();
        let rejected = cluster
            .rejected()
            .into_iter()
            .map(|((partition, offset), _)| places[partition as usize][offset as usize]);
        let mut seen: Vec<_> = output.chain(rejected).collect();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..RECORDS));
    });
}

#[test]
fn a_seed_plays_out_the_same_way_twice() {
    let history = || {
        let rng = &mut StdRng::seed_from_u64(3);
        let (cluster, input) =
            (Cluster::new(workload::settings(rng)), workload::random_input(rng, RECORDS, true));
        weather_the_storm(rng, &cluster, &input);
        [Topic::Processed, Topic::Changelog]
            .map(|topic| [0, 1].map(|it| cluster.log.extent(topic, it)))
    };
    assert_eq!(history(), history());
}
