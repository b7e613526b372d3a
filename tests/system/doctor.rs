//! `provstream doctor`, and what any command says when it cannot connect.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use clap::ValueEnum;
use provstream::kafka::acl::{Acl, Kind, Operation, Resource};
use provstream::kafka::admin::Admin;
use rdkafka::admin::NewPartitions;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::support::{Role, Run, Site, Stack, assert_contains, wait_for, wait_until};

/// The one failure that doctor reports, once the brokers show it.
#[track_caller]
fn failure_of(site: &Site, role: Role) -> String {
    let doctor = wait_for("doctor to fail", || {
        Some(site.command(role, &["doctor"]).finish()).filter(|doctor| doctor.code != Some(0))
    });
    doctor.failure(1, "checks failed: 1;").stdout
}

#[test]
fn every_role_is_well_after_init() {
    let site = Stack::shared().site();
    for &role in Role::value_variants() {
        let report = site.command(role, &["doctor"]).succeed();
        assert_contains(&report, &format!("logged in as {role}"));
        assert_contains(&report, "warn  secrets     kafka.password is plain text");
        // Admin is warned of the ACLs that other tests add.
        assert_contains(&report, if role == Role::Admin { "  rights" } else { "ok    rights" });
        assert_contains(&report, "ok    topics");
    }
    fs::set_permissions(site.config_file(Role::Agent), Permissions::from_mode(0o644)).unwrap();
    assert_contains(&failure_of(&site, Role::Agent), "open to every user");
}

#[test]
fn each_missing_right_is_named() {
    let site = Stack::shared().empty_site();
    let doctor = site.command(Role::EventProcessor, &["doctor"]).finish();
    let report = doctor.failure(1, "checks failed: 5;").stdout;
    let lack = format!("may not Read, Write, DescribeConfigs topic {}", site.topics.changelog);
    assert_contains(&report, &format!("{lack}; run `provstream init` as admin"));
    assert_contains(&report, "no right (ACL) to use transactional ids");
}

#[test]
fn a_right_too_many_is_found_and_its_cure_works() {
    let site = Stack::shared().site();
    let raw = Resource::named(Kind::Topic, &site.topics.raw);
    let surplus = Acl::allow("agent", Operation::Read, raw);
    let admin = Admin::new(&site.kafka(Role::Admin)).unwrap();
    admin.ask("grant", |cluster| cluster.create_acls(&[surplus])).unwrap();
    assert_contains(&failure_of(&site, Role::Agent), "agent may also Read topic");

    let report = failure_of(&site, Role::Admin);
    let cure = report.lines().find(|line| line.starts_with("FAIL")).unwrap();
    let (_, options) = cure.split_once("admin.properties ").unwrap();
    let options = options.split(' ').map(|word| word.trim_matches('\''));
    site.stack.tool(&["acls", "--force"].into_iter().chain(options).collect::<Vec<_>>());
    wait_until("the cure", || site.command(Role::Agent, &["doctor"]).finish().code == Some(0));
}

#[test]
fn lag_is_set_against_retention() {
    let site = Stack::shared().site();
    let writer = site.writer(&site.topics.raw);
    (0..10).for_each(|_| writer.send(Some(1), None, Some(b"event")));
    writer.flush();
    let group = format!("{}eventprocessor", site.prefix);
    let consumer: BaseConsumer = site.client(Role::Admin).set("group.id", group).create().unwrap();
    let at = |offset| {
        let mut position = TopicPartitionList::new();
        position.add_partition_offset(&site.topics.raw, 1, Offset::Offset(offset)).unwrap();
        position
    };
    wait_until("a commit", || consumer.commit(&at(2), CommitMode::Sync).is_ok());
    let report = site.command(Role::EventProcessor, &["doctor"]).succeed();
    assert_contains(&report, "about 8 events are unread");
    assert_contains(&report, "it is kept 24 h more");

    site.administer(Role::Admin, async |admin, options| {
        admin.delete_records(&at(5), options).await
    })
    .unwrap();
    assert_contains(&failure_of(&site, Role::EventProcessor), "about 3 events were removed unread");
}

#[test]
fn a_wrong_changelog_is_reported_by_every_command_that_may_see_it() {
    let site = Stack::shared().site();
    let changelog = &site.topics.changelog;
    site.administer(Role::Admin, async |admin, options| {
        admin.create_partitions(&[NewPartitions::new(changelog, 4)], options).await.unwrap();
        let topic = rdkafka::admin::ResourceSpecifier::Topic(changelog);
        let change =
            rdkafka::admin::AlterConfig::new(topic).set("cleanup.policy", "compact,delete");
        admin.alter_configs(&[change], options).await.unwrap();
    });
    let faults = [
        format!("topic {changelog} has 4 partitions and {} has 3", site.topics.raw),
        format!("--alter --topic {changelog} --add-config cleanup.policy=compact"),
    ];
    wait_until("both faults", || {
        site.command(Role::Admin, &["doctor"]).finish().stderr.contains("checks failed: 2")
    });
    for (role, command) in
        [(Role::Admin, "init"), (Role::EventProcessor, "doctor"), (Role::EventProcessor, "run")]
    {
        let said = site.command(role, &[command]).finish().failure(1, "error");
        faults
            .iter()
            .for_each(|fault| assert_contains(&(said.stdout.clone() + &said.stderr), fault));
    }
}

#[test]
fn a_failed_connection_is_explained() {
    let site = Stack::shared().site();
    let other_ca = site.folder().join("other.pem");
    Command::new("openssl")
        .args(["req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=other"])
        .args(["-keyout", "other.key", "-out", "other.pem"])
        .current_dir(site.folder())
        .succeed();
    let by_name = site.kafka(Role::Agent).brokers.replace("127.0.0.1", "localhost");
    // Bound, so that nothing else takes the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed_address = closed.local_addr().unwrap().to_string();
    let troubles = [
        ("PASSWORD", "wrong", "login failed: Kafka does not know user admin with this password"),
        ("CA_FILE", other_ca.to_str().unwrap(), "is signed by an unknown CA"),
        ("BROKERS", &by_name, "is for another host name (it names: 127.0.0.1)"),
        ("SECURITY", "plaintext", "if it wants TLS or a login, remove kafka.security"),
        ("BROKERS", &closed_address, "cannot reach Kafka at"),
    ];
    let start = |(key, value, words): (&str, &str, &'static str)| {
        let commands = [&["doctor"][..], &["init", "--wait", "0s"]].map(|args| {
            site.command(Role::Admin, args).env(format!("PROVSTREAM_KAFKA__{key}"), value).start()
        });
        (commands, words)
    };
    for ([doctor, init], words) in troubles.map(start) {
        assert_contains(&doctor.wait().failure(1, "checks failed: 1;").stdout, words);
        assert_eq!(init.wait().failure(1, words).stderr.lines().count(), 1);
    }
    let mut doctor = site.command(Role::Agent, &["doctor"]);
    doctor.env("PROVSTREAM_KAFKA__CA_FILE", "no.pem").finish().failure(2, "kafka.ca_file no.pem");
}

#[test]
fn a_missing_right_ends_any_command_with_its_name() {
    let site = Stack::shared().site();
    let database = site.stack.database();
    site.set(Role::Agent, "store.url", database.url.as_str());
    site.set(Role::Agent, "store.listen", "127.0.0.1:0");
    site.set(Role::Agent, "monitor.listen", "127.0.0.1:0");
    site.set(Role::ThroughputMon, "debug.listen", "127.0.0.1:0");
    let commands = [
        (Role::ThroughputMon, &["run"][..]),
        (Role::ThroughputMon, &["simulate", "--agents", "1", "--events", "1"]),
        (Role::Database, &["simulate", "--agents", "1", "--events", "1"]),
        (Role::Agent, &["store"]),
        (Role::Agent, &["monitor"]),
        (Role::Agent, &["tail", "ProcessedEvents"]),
    ];
    for (role, command) in commands.map(|(role, args)| (role, site.command(role, args).start())) {
        command.wait().failure(1, &format!("user {role} has no right (ACL)"));
    }
}
