//! A broker that stops, hangs, forgets or changes its mind. Each test has one of its own.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use provstream::fleet::{Fleet, Plan};
use provstream::kafka::admin::{Admin, TIMEOUT};

use crate::processor::{brisk_site, expect_times, send_times};
use crate::support::{Role, Run, Stack, Trial, assert_contains, fleet, wait_until};

const KAFKA: &str = "kafka";

fn own_broker(properties: &[&str]) -> Stack {
    let properties = properties.iter().flat_map(|property| ["--property", property]);
    Stack::private(&Vec::from_iter(["--only", KAFKA].into_iter().chain(properties)))
}

#[test]
fn an_outage_releases_nothing_and_holds_up_neither_the_work_after_it_nor_sigterm() {
    let site = brisk_site(&own_broker(&[]));
    site.tune("flush_timeout", "8s");
    let mut node = site.node();
    node.wait_for_work();
    send_times(&site, 0..10);
    node.wait_for_figure(0, "buffered", 10);
    site.stack.kill(KAFKA);
    node.process.wait_for_log("cannot reach Kafka");
    // Less than the session's time-out, after which the node lets go of the partition.
    sleep(Duration::from_secs(8));
    wait_until("the node to say that it is not ready", || !node.is_ready());
    assert_eq!(node.metric("events_emitted_total"), 0);
    site.stack.start(KAFKA);
    expect_times(&site, 0..10);

    site.stack.kill(KAFKA);
    node.stop();
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn restarts_shorter_and_longer_than_the_transaction_timeout_change_nothing() {
    let cleanup = "transaction.abort.timed.out.transaction.cleanup.interval.ms=1000";
    // A lone broker that hands its partitions to nobody may leave a transaction open for good
    // (KAFKA-20734). The storm has controlled shutdowns, among three brokers.
    let trial = Trial::new(own_broker(&[cleanup, "controlled.shutdown.enable=false"]).site());
    let client = toml::toml! { "transaction.timeout.ms" = "30000" };
    trial.set(Role::EventProcessor, "kafka.client", client);
    let (node, load) = (trial.node(), trial.load(Plan { rate: Some(200.0), ..fleet(6, 2000) }));
    for seconds in [0, 35] {
        for end in [Stack::stop, Stack::kill] {
            trial.wait_for_progress();
            end(&trial.stack, KAFKA);
            sleep(Duration::from_secs(seconds));
            trial.stack.start(KAFKA);
        }
    }
    load.finish();
    trial.verify();
    let log = node.stop();
    assert_contains(&log, "cannot reach Kafka");
    assert!(log.lines().count() < 200, "{log}");
}

#[test]
fn a_question_about_a_group_that_an_outage_left_open_does_not_abort_the_process() {
    let site = own_broker(&[]).site();
    let admin = Admin::new(&site.kafka(Role::Admin)).unwrap();
    let ask = || admin.ask("read a group", |cluster| cluster.group_offsets("nobody"));
    wait_until("an answer", || ask().is_ok());
    site.stack.kill(KAFKA);
    assert!(ask().is_err());
    sleep(TIMEOUT);
    site.stack.start(KAFKA);
    wait_until("an answer again", || ask().is_ok());
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn a_node_starts_while_the_cluster_has_yet_to_miss_a_dead_broker() {
    let site = Stack::private(&["--only", KAFKA, "--brokers", "3"]).site();
    site.stack.kill(KAFKA);
    // Each is sent to a broker at random.
    let nodes =
        Vec::from_iter((0..8).map(|_| site.command(Role::EventProcessor, &["run"]).start()));
    nodes.into_iter().for_each(|mut node| _ = node.wait_for_log("assigned"));
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn a_commit_whose_outcome_is_unknown_is_neither_lost_nor_repeated() {
    let trial = Trial::new(own_broker(&[]).site_with_partitions(8));
    // Some partition is then nearly always waiting for the answer to its commit.
    trial.tune("offset_commit_interval", "10ms");
    let client = toml::toml! { "session.timeout.ms" = "60000" };
    trial.set(Role::EventProcessor, "kafka.client", client);
    let (node, load) = (trial.node(), trial.load(fleet(16, 1000)));
    let in_doubt = (0..8).any(|_| {
        node.wait_for_work();
        let commits = node.metric("commits_total");
        wait_until("a stream of commits", || node.metric("commits_total") > commits + 100);
        trial.stack.freeze(KAFKA);
        sleep(Duration::from_secs(25));
        trial.stack.thaw(KAFKA);
        node.process.log().contains("a commit is in doubt")
    });
    assert!(in_doubt, "the broker never stopped within a commit");
    load.finish();
    trial.verify();
    node.stop();
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn an_expired_transactional_id_is_replaced_and_the_state_restored() {
    let stack = own_broker(&[
        "transactional.id.expiration.ms=10000",
        "producer.id.expiration.ms=10000",
        "producer.id.expiration.check.interval.ms=1000",
        "transaction.remove.expired.transaction.cleanup.interval.ms=1000",
    ]);
    let trial = Trial::new(stack.site_with_partitions(1));
    let (node, mut events) = (trial.node(), Fleet::new(fleet(3, 1500)));
    trial.send(events.by_ref().take(2000));
    wait_until("a commit", || trial.verdict().received > 0);
    sleep(Duration::from_secs(30));
    trial.send(events);
    trial.verify();
    assert_eq!(node.stop().matches("restored; reading").count(), 2);
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn a_changed_password_or_authority_ends_it_with_the_setting_to_mend() {
    let site = brisk_site(&own_broker(&[]));
    let force_new_logins = || {
        site.stack.kill(KAFKA);
        site.stack.start(KAFKA);
    };
    let node = site.node();
    send_times(&site, 0..10);
    expect_times(&site, 0..10);
    let (admin, password) = (Admin::new(&site.kafka(Role::Admin)).unwrap(), "another".into());
    admin.ask("set it", |cluster| cluster.set_password("eventprocessor", &password)).unwrap();
    force_new_logins();
    node.process.wait().failure(1, "mend kafka.username or kafka.password");

    site.set(Role::EventProcessor, "kafka.password", "another");
    let node = site.node();
    send_times(&site, 10..20);
    expect_times(&site, 0..20);
    let request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=stranger -keyout - -out -";
    let keystore = Command::new("openssl").args(request.split(' ')).succeed();
    fs::write(site.stack.folder().join("kafka/keystore.pem"), keystore).unwrap();
    force_new_logins();
    node.process.wait().failure(1, "kafka.ca_file");
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn sigterm_under_load_ends_it_in_time_whatever_the_broker_does() {
    let trial = Trial::new(own_broker(&[]).site());
    let load = trial.load(fleet(6, 2000));
    type Control = fn(&Stack, &str);
    let nothing: Control = |_, _| {};
    for (harm, heal) in
        [(nothing, nothing), (Stack::freeze, Stack::thaw), (Stack::kill, Stack::start)]
    {
        let node = trial.node();
        node.wait_for_work();
        trial.wait_for_progress();
        harm(&trial.stack, KAFKA);
        let told = Instant::now();
        node.stop();
        // `run --help` promises ten seconds, and the test itself needs a moment to notice.
        assert!(told.elapsed() < Duration::from_secs(11), "{:?}", told.elapsed());
        heal(&trial.stack, KAFKA);
    }
    let _node = trial.node();
    load.finish();
    trial.verify();
}

#[test]
#[ignore = "slow: scripts/campaign rows"]
fn a_backlog_of_gigabytes_on_200_partitions_is_not_prefetched_into_memory() {
    const EVENTS: u64 = 500_000;
    let site = own_broker(&[]).site_with_partitions(200);
    let simulate = "simulate --mix large --agents 1000 --events 50";
    for _ in 0..EVENTS / 50_000 {
        site.command(Role::Agent, &Vec::from_iter(simulate.split(' '))).succeed();
    }
    site.tune("max_buffered_bytes", "64MiB");
    site.tune("flush_timeout", "1s");
    let (node, mut emitted) = (site.node(), 0);
    while emitted < EVENTS {
        wait_until("more output", || node.metric("events_emitted_total") > emitted);
        emitted = node.metric("events_emitted_total");
    }
    let (peak, state) = (node.status("VmHWM") >> 10, node.metric("state_bytes") >> 20);
    println!("peak {peak} MiB, state {state} MiB, {} threads", node.status("Threads"));
    assert_eq!(emitted, EVENTS);
    assert!(peak < 768, "{peak} MiB");
}
