//! `provstream init`, and the checks of the topics' layout.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use provstream::kafka::admin::Admin;
use provstream::kafka::layout::{self, Survey};
use provstream_proto::ProvenanceEvent;

use crate::support::{Role, Run, Stack, assert_contains, provstream};

#[test]
fn a_second_run_changes_nothing() {
    let site = Stack::shared().empty_site();
    let init = |args: &[&str]| site.command(Role::Admin, &["init"]).args(args).succeed();
    let plan = init(&["--dry-run"]);
    assert_contains(&plan, &format!("would make topic {} (partitions: 10", site.topics.raw));
    assert_eq!(init(&[]), plan.replace("would make", "made"));

    let event = ProvenanceEvent { agent_id: vec![7; 16], ..ProvenanceEvent::default() };
    site.produce(&site.topics.raw, [&event]);
    let before = layout::check(&site.kafka(Role::EventProcessor)).unwrap();
    assert_eq!(init(&[]), "nothing is missing\n");
    assert_contains(&init(&["--partitions", "12"]), "RawEvents has 10 partitions, not 12");
    assert_eq!(layout::check(&site.kafka(Role::EventProcessor)).unwrap(), before);
    let kept: Vec<_> = site.read(&site.topics.raw).iter().map(|record| record.event()).collect();
    assert_eq!(kept, [event]);
}

#[test]
fn topics_are_made_as_documented() {
    let site = Stack::shared().site();
    let survey = Survey::take(&Admin::new(&site.kafka(Role::Admin)).unwrap()).unwrap();
    let found = site.topics.all().map(|name| {
        let topic = survey.get(name).unwrap();
        let keys = ["cleanup.policy", "retention.ms", "message.timestamp.type"];
        let [cleanup, retention, clock] = keys.map(|key| topic.setting(key));
        let retention = if cleanup == "delete" { retention } else { "-" };
        format!("{} {cleanup} {retention} {clock}", topic.description.partitions)
    });
    let expected = [
        "3 delete 86400000 LogAppendTime",
        "3 delete 86400000 CreateTime",
        "3 compact - CreateTime",
        "1 delete 604800000 CreateTime",
    ];
    assert_eq!(found, expected);
    for role in Role::SERVICES {
        let mode = fs::metadata(site.stack.config_file(role)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[test]
fn more_replicas_than_brokers_are_refused() {
    let site = Stack::shared().empty_site();
    let init = site.command(Role::Admin, &["init", "--replication-factor", "5"]).finish();
    init.failure(2, "5 replicas need as many brokers");

    let brokers = site.kafka(Role::Admin).brokers;
    site.set(Role::Admin, "kafka.brokers", format!("{brokers},{brokers}"));
    let init = site.command(Role::Admin, &["init", "--wait", "0s"]).finish();
    init.failure(1, "only 1 of the brokers in kafka.brokers have joined");
}

#[test]
fn a_role_that_is_not_admin_is_told_so() {
    let site = Stack::shared().empty_site();
    let init = site.command(Role::Agent, &["init"]).finish();
    init.failure(1, "user agent has no right (ACL) on the cluster to list the users");
}

/// Users belong to the whole cluster, so this needs one of its own.
#[test]
fn a_new_cluster_is_awaited_and_its_passwords_are_never_changed() {
    let stack = Stack::private(&["--only", "kafka", "--no-init"]);
    let folder = stack.folder();
    let run = |role, args: &[&str]| {
        let mut command = provstream(args);
        command.arg("--config").arg(stack.config_file(role)).current_dir(folder);
        command
    };
    let give = ["init", "--wait", "2m", "--password-file", "agent=given"];
    fs::write(folder.join("given"), "first\r\n").unwrap();
    stack.stop("kafka");
    let mut init = run(Role::Admin, &give).start();
    init.wait_for_log("in case it is starting");
    stack.start("kafka");
    assert_contains(&init.wait().success(), "made user agent");
    let config = fs::read_to_string(stack.config_file(Role::Agent)).unwrap();
    assert_contains(&config, "password = \"first\"");

    fs::write(folder.join("given"), "second").unwrap();
    assert_contains(
        &run(Role::Admin, &give).succeed(),
        "left as it is: the password of user agent",
    );
    assert_eq!(fs::read_to_string(stack.config_file(Role::Agent)).unwrap(), config);
    for role in [Role::Admin].into_iter().chain(Role::SERVICES) {
        run(role, &["doctor"]).succeed();
    }

    // As docs/security.md rotates a password.
    let delete = ["--alter", "--delete-config", "SCRAM-SHA-256", "--user", "agent"];
    stack.tool(&[&["configs"], &delete[..]].concat());
    run(Role::Admin, &["init", "--out", "new"]).succeed();
    assert_contains(&run(Role::Agent, &["doctor"]).finish().stdout, "login failed");
    fs::rename(folder.join("new/agent.toml"), stack.config_file(Role::Agent)).unwrap();
    run(Role::Agent, &["doctor"]).succeed();
}
