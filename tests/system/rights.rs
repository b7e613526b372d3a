//! Every principal tries everything on the real broker. Exactly the documented table is allowed.

use std::time::Duration;

use clap::ValueEnum;
use provstream::kafka::acl::{Acl, Kind, Operation, Resource};
use provstream::kafka::admin::Admin;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication, TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, FutureProducer, FutureRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use crate::support::{PATIENCE, Role, Site, Stack, fresh_name, wait_for, wait_until};

/// Anything but a success or a denial fails the test, so that no other error passes for a denial.
#[track_caller]
fn allowed<T>(outcome: Result<T, RDKafkaErrorCode>) -> bool {
    use RDKafkaErrorCode::*;
    match outcome {
        Ok(_) => true,
        Err(
            TopicAuthorizationFailed
            | ClusterAuthorizationFailed
            | GroupAuthorizationFailed
            | TransactionalIdAuthorizationFailed,
        ) => false,
        Err(other) => panic!("neither allowed nor denied: {other}"),
    }
}

fn code(error: KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or_else(|| panic!("{error}"))
}

fn may_write(site: &Site, role: Role, topic: &str) -> bool {
    let producer: FutureProducer = site.client(role).create().unwrap();
    let record = FutureRecord::to(topic).key("key").payload("value").partition(0);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    allowed(runtime.block_on(producer.send(record, PATIENCE)).map_err(|(error, _)| code(error)))
}

fn may_read(site: &Site, role: Role, topic: &str) -> bool {
    let consumer: BaseConsumer = (site.client(role).set("group.id", fresh_name()))
        .set("enable.auto.commit", "false")
        .create()
        .unwrap();
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap();
    if let Some(error) = metadata.topics()[0].error() {
        return allowed::<()>(Err(error.into()));
    }
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(topic, 0, Offset::Offset(0)).unwrap();
    consumer.assign(&start).unwrap();
    allowed(wait_for("a record or a denial", || {
        let outcome = consumer.poll(Duration::from_millis(100))?.map(drop).map_err(code);
        // Reading by assignment needs no group, so only the answer about the topic counts.
        Some(outcome).filter(|outcome| *outcome != Err(RDKafkaErrorCode::GroupAuthorizationFailed))
    }))
}

fn may_take(site: &Site, role: Role, transactional_id: &str) -> bool {
    let mut config = site.client(role);
    let producer: BaseProducer = config.set("transactional.id", transactional_id).create().unwrap();
    allowed(producer.init_transactions(PATIENCE).map_err(code))
}

/// rdkafka hides a denial of this request, so its effect is looked at.
fn may_alter(site: &Site, role: Role, topic: &str) -> bool {
    let change = AlterConfig::new(ResourceSpecifier::Topic(topic)).set("retention.ms", "99999");
    site.administer(role, async |admin, options| admin.alter_configs(&[change], options).await)
        .unwrap();
    // Brokers learn of changes in order: once they show this one, they show the other.
    assert!(may_grow(site, Role::Admin, topic, 2));
    let admin = Admin::new(&site.kafka(Role::Admin)).unwrap();
    wait_until("the new partition", || {
        let topics = admin.ask("look", |cluster| cluster.describe_topics(&[topic])).unwrap();
        topics[topic].as_ref().unwrap().partitions == 2
    });
    admin.ask("look", |cluster| cluster.topic_settings(topic)).unwrap()["retention.ms"] == "99999"
}

fn may_grow(site: &Site, role: Role, topic: &str, partitions: usize) -> bool {
    let growth = [NewPartitions::new(topic, partitions)];
    may(site, role, async |admin, options| admin.create_partitions(&growth, options).await)
}

fn may_create(site: &Site, role: Role, topic: &str) -> bool {
    let new = [NewTopic::new(topic, 1, TopicReplication::Fixed(1))];
    may(site, role, async |admin, options| admin.create_topics(&new, options).await)
}

fn may_delete(site: &Site, role: Role, topic: &str) -> bool {
    may(site, role, async |admin, options| admin.delete_topics(&[topic], options).await)
}

fn may(
    site: &Site,
    role: Role,
    request: impl AsyncFnOnce(
        &AdminClient<DefaultClientContext>,
        &AdminOptions,
    ) -> KafkaResult<Vec<TopicResult>>,
) -> bool {
    allowed(site.administer(role, request).unwrap().remove(0).map_err(|(_, code)| code))
}

/// Each attempt, with whether it was allowed.
fn try_everything(role: Role) -> Vec<(String, bool)> {
    let site = Stack::shared().site_with_partitions(1);
    let mut tried = Vec::new();
    let mut note = |what: String, allowed| tried.push((what.replace(&site.prefix, ""), allowed));
    for id in [format!("{}-0", site.topics.changelog), format!("{}other", site.prefix)] {
        note(format!("take {id}"), may_take(&site, role, &id));
    }
    let admin = Admin::new(&site.kafka(role)).unwrap();
    let acl = Acl::allow("nobody", Operation::Read, Resource::named(Kind::Topic, &fresh_name()));
    let outcomes = admin.ask("try", |cluster| {
        Ok([
            ("change ACLs", cluster.create_acls(&[acl])),
            ("list users", cluster.users().map(drop)),
            ("set a password", cluster.set_password("nobody", &fresh_name().into())),
        ])
    });
    for (what, outcome) in outcomes.unwrap() {
        note(what.to_owned(), allowed(outcome.map_err(|failure| failure.code)));
    }
    for topic in site.topics.all() {
        assert!(may_write(&site, Role::Admin, topic));
        note(format!("read {topic}"), may_read(&site, role, topic));
        note(format!("write {topic}"), may_write(&site, role, topic));
        note(format!("alter {topic}"), may_alter(&site, role, topic));
        note(format!("grow {topic}"), may_grow(&site, role, topic, 3));
        let deleted = may_delete(&site, role, topic);
        note(format!("delete {topic}"), deleted);
        assert!(deleted || may_delete(&site, Role::Admin, topic));
        note(format!("create {topic}"), may_create(&site, role, topic));
    }
    tried
}

#[test]
fn exactly_the_table_is_allowed() {
    let expected = |role| match role {
        Role::Agent => &["write RawEvents", "create RawEvents"][..],
        Role::EventProcessor => &[
            "take IdentityChangelog-0",
            "read RawEvents",
            "write ProcessedEvents",
            "read IdentityChangelog",
            "write IdentityChangelog",
            "write RejectedEvents",
        ],
        Role::Database => &["read ProcessedEvents"],
        Role::ThroughputMon => &["read RawEvents", "read ProcessedEvents"],
        Role::Admin => unreachable!(),
    };
    std::thread::scope(|scope| {
        for &role in Role::value_variants() {
            scope.spawn(move || {
                let tried = try_everything(role);
                assert_eq!(tried.len(), 29);
                let allowed = tried.iter().filter(|attempt| attempt.1).map(|attempt| &attempt.0);
                match role {
                    // This shows that every attempt can succeed.
                    Role::Admin => assert_eq!(allowed.count(), tried.len(), "{tried:?}"),
                    _ => assert_eq!(allowed.collect::<Vec<_>>(), expected(role), "{role}"),
                }
            });
        }
    });
}
