//! Restarts touch only what they must, and crashes that go on escalate.

use std::time::Duration;

use rand::prelude::*;
use tokio::time::sleep;

use super::cluster::{Cluster, Node, simulate, wait_until};
use super::workload::{Input, START, agent, random_input, simple};
use super::{model, trips};
use crate::inspect::{ActorPath, ActorReport, Figures, State};
use crate::log::embedded::Topic;
use crate::{RestartError, Settings};

fn every_kind() -> [ActorPath; 5] {
    use ActorPath::*;
    [Agent(1, agent(1)), Changelog(1), Commit(1), Partition(1), Consumer]
}

fn all_actors(node: &Node) -> Vec<ActorReport> {
    let mut actors = node.inspector.actors();
    actors.extend(node.inspector.find_agents("", 100));
    actors
}

async fn ready_node(cluster: &Cluster) -> Node {
    let node = cluster.start_node();
    wait_until("the node is ready", || node.inspector.unready().is_none()).await;
    node
}

/// Disturbs one actor in the middle of a run, and gives that actor's report at the end.
fn under_load(path: ActorPath, disturb: impl AsyncFn(&Node)) -> ActorReport {
    simulate(async {
        let settings = Settings {
            buffer_limit: 20,
            offset_commit_interval: Duration::from_millis(300),
            ..Settings::default()
        };
        let (cluster, input) =
            (Cluster::new(settings), random_input(&mut StdRng::seed_from_u64(1), 2000, false));
        cluster.weather.lock().tells_ends = false;
        let node = ready_node(&cluster).await;
        let (rebalances, mut before) = (node.inspector.totals().rebalances, Vec::new());
        for (step, chunk) in input.chunks(20).enumerate() {
            cluster.send(chunk);
            if step == 50 {
                before = all_actors(&node);
                disturb(&node).await;
            }
            sleep(Duration::from_millis(25)).await;
        }
        cluster.weather.lock().tells_ends = true;
        cluster.drain().await;

        cluster.assert_output_is(&model::expect(&input, &cluster.settings));
        assert_eq!((node.inspector.totals().rebalances, before.len()), (rebalances, 12));
        for actor in all_actors(&node) {
            assert_eq!(
                (actor.state, actor.restarts),
                (State::Running, (actor.path == path).into())
            );
        }
        // A partition that is recovered fences its old writer; a restart elsewhere must not.
        let recovered = path.partition().is_some() && path.kind() != "agent";
        assert_eq!([0, 1].map(|it| node.log.fences(it)), [1, 1 + usize::from(recovered)]);
        node.inspector.actor(path).unwrap()
    })
}

#[test]
fn a_panic_in_any_actor_restarts_that_one_and_loses_nothing() {
    for path in every_kind() {
        let actor = under_load(path, async |_| trips::arm(path));
        assert_eq!(actor.last_failure.unwrap().reason, "panicked: planted");
    }
}

#[test]
fn an_operator_can_restart_any_actor() {
    for path in every_kind() {
        let restart = async |node: &Node| {
            assert_eq!(node.inspector.restart(path).await.unwrap().state, State::Running)
        };
        assert!(under_load(path, restart).last_failure.is_none());
    }
}

#[test]
fn crashes_that_go_on_escalate_to_the_partition_and_then_stop_the_node() {
    simulate(async {
        let cluster = Cluster::new(Settings::default());
        let node = ready_node(&cluster).await;
        (0..10).for_each(|_| trips::arm(ActorPath::Agent(1, agent(1))));
        cluster.send([&Input::of(simple(agent(1), 0, 7), START)]);
        cluster.drain().await;
        let failure = node.inspector.actor(ActorPath::Partition(1)).unwrap().last_failure.unwrap();
        assert!(failure.reason.starts_with("its agents crashed 10 times"), "{failure:?}");
        assert_eq!(cluster.output()[&agent(1)].len(), 1);

        (0..20).for_each(|_| trips::arm(ActorPath::Commit(1)));
        let stopped = node.ended.await.unwrap().unwrap_err();
        assert!(stopped.0.starts_with("partition/1/commit crashed 10 times"), "{stopped}");
    });
}

#[test]
fn an_outage_is_no_crash_and_releases_nothing() {
    simulate(async {
        let cluster = Cluster::new(Settings::default());
        let node = ready_node(&cluster).await;
        cluster.send([&Input::of(simple(agent(1), 9, 7), START)]);
        sleep(Duration::from_secs(1)).await;
        node.log.link.set_cut(true);
        sleep(Duration::from_secs(600)).await;
        node.log.link.set_cut(false);
        sleep(Duration::from_secs(10)).await;
        assert!(cluster.output().is_empty());

        cluster.weather.lock().failures = 1.0;
        cluster.send([&Input::of(simple(agent(1), 8, 7), START)]);
        sleep(Duration::from_secs(600)).await;
        assert!(node.inspector.unready().is_some());
        cluster.weather.lock().failures = 0.0;
        cluster.drain().await;
        let times: Vec<_> =
            cluster.output()[&agent(1)].iter().map(|it| (it.timestamp, it.late)).collect();
        assert_eq!((times, node.inspector.totals().crashes), (vec![(8, false), (9, false)], 0));
    });
}

#[test]
fn a_partition_says_which_agent_holds_its_watermark() {
    simulate(async {
        let cluster = Cluster::new(Settings { buffer_limit: 5, ..Settings::default() });
        let node = ready_node(&cluster).await;
        let event = |place| {
            Input::of(simple(agent(if place == 3 { 3 } else { 1 }), place, 7), START + place as i64)
        };
        cluster.send(&Vec::from_iter((0..50).map(event)));
        sleep(Duration::from_secs(6)).await;
        let Figures::Partition(figures) =
            node.inspector.actor(ActorPath::Partition(1)).unwrap().figures
        else {
            panic!()
        };
        let holder = figures.watermark_held_by.unwrap();
        assert_eq!(
            (holder.agent, holder.since),
            (agent(3), crate::position::system_time(START + 3))
        );
        assert_eq!(
            (figures.committed_offset, figures.lag, figures.buffered),
            (Some(3), Some(47), 6)
        );

        let unknown = node.inspector.restart(ActorPath::Agent(1, agent(99))).await;
        assert!(matches!(unknown, Err(RestartError::Unknown(_))));
        // Stopping commits what was emitted and leaves the rest.
        cluster.send(&Vec::from_iter((50..60).map(event)));
        sleep(Duration::from_millis(100)).await;
        let Node { ended, .. } = { node };
        ended.await.unwrap().unwrap();
        assert_eq!(cluster.committed(Topic::Processed).len(), 54);
    });
}
