//! `provstream init`, and the checks of the topics' layout.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use provstream::kafka::admin::Admin;
use provstream::kafka::layout::{self, Survey};
use provstream_proto::ProvenanceEvent;

use crate::support::{Role, Run, Stack, assert_contains};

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
}
