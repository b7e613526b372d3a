//! What a role may do, against what it should: no less, and no more.

use rdkafka::error::RDKafkaErrorCode::{GroupAuthorizationFailed, TopicAuthorizationFailed};
use rdkafka::producer::{BaseProducer, Producer};

use super::{Finding, Findings, failure, good, once_coordinated, warning};
use crate::cluster::plan::{Plan, Shape};
use crate::cluster::roles::{self, Role};
use crate::config::{Config, KafkaConfig};
use crate::kafka::acl::{Acl, Kind, Operation, Resource};
use crate::kafka::admin::{Admin, TIMEOUT};
use crate::kafka::client::client_config;
use crate::kafka::explain::{self, RUN_INIT};
use crate::kafka::layout::kafka_tool;
use crate::kafka::topics::Topics;
use crate::kafka::watch::Watch;

pub(super) fn check(admin: &Admin, role: Role, config: &Config) -> Findings {
    if role == Role::Admin { of_everyone(admin) } else { of_one(admin, role, config) }
}

/// Asks the brokers what this login may do, which takes in super users and open defaults too.
fn of_one(admin: &Admin, role: Role, config: &Config) -> Findings {
    let topics = Topics::of(admin.kafka());
    let grants = role.grants(&topics);
    let mut findings = Vec::new();
    let described =
        admin.ask("describe the topics", |cluster| cluster.describe_topics(&topics.all()))?;
    for (name, answer) in described {
        let topic = Resource::named(Kind::Topic, &name);
        let needed = grants.iter().find(|grant| grant.0 == topic).map_or(&[][..], |grant| grant.1);
        match answer {
            // Whoever is shown a topic may describe it, so this broker does not tell.
            Ok(found) if found.allowed.is_empty() => findings.push(warning(format!(
                "the brokers do not tell what may be done with {topic}; run doctor as admin"
            ))),
            Ok(found) => findings.extend(compare(role, &topic, needed, &found.allowed)),
            Err(denied) if denied.code == TopicAuthorizationFailed => {
                findings.extend(compare(role, &topic, needed, &[]));
            }
            // The check of the topics reports it.
            Err(_) => {}
        }
    }
    if let Some(group) = role.group(config) {
        let allowed = allowed_on_group(admin, &group)?;
        findings.extend(compare(
            role,
            &Resource::named(Kind::Group, &group),
            &[Operation::Read],
            &allowed,
        ));
    }
    if role == Role::EventProcessor {
        findings.push(try_transactional_id(admin.kafka(), &topics));
    }
    Ok(findings)
}

fn allowed_on_group(admin: &Admin, group: &str) -> anyhow::Result<Vec<Operation>> {
    admin.ask(&format!("describe group {group}"), |cluster| {
        match once_coordinated(|| cluster.allowed_on_group(group), |failure| Some(failure.code)) {
            Err(denied) if denied.code == GroupAuthorizationFailed => Ok(Vec::new()),
            answer => answer,
        }
    })
}

fn compare(role: Role, on: &Resource, needed: &[Operation], allowed: &[Operation]) -> Vec<Finding> {
    let implied = |operation| operation == Operation::Describe && !needed.is_empty();
    let (mut missing, mut surplus) = (needed.to_vec(), allowed.to_vec());
    missing.retain(|operation| !allowed.contains(operation));
    surplus.retain(|operation| !needed.contains(operation) && !implied(*operation));
    let mut findings = Vec::new();
    if !missing.is_empty() {
        findings.push(failure(format!("{role} may not {} {on}; {RUN_INIT}", list(&missing))));
    } else if !needed.is_empty() {
        findings.push(good(format!("may {} {on}", list(needed))));
    }
    if !surplus.is_empty() {
        findings.push(failure(format!(
            "{role} may also {} {on}, which it must not; run doctor as admin to find the ACL or, \
             if there is none, check the brokers' authorizer and super.users",
            list(&surplus)
        )));
    }
    findings
}

fn list(operations: &[Operation]) -> String {
    operations.iter().map(|operation| format!("{operation:?}")).collect::<Vec<_>>().join(", ")
}

/// Kafka has no way to ask, so this takes an id that no partition uses, and so fences nobody.
fn try_transactional_id(kafka: &KafkaConfig, topics: &Topics) -> Finding {
    let prefix = topics.transactional_id_prefix();
    let taken = client_config(kafka, &[])
        .set("transactional.id", format!("{prefix}doctor"))
        .create_with_context(Watch::silent(kafka))
        .and_then(|producer: BaseProducer<_>| producer.init_transactions(TIMEOUT));
    let doing = format!("use transactional ids {prefix}*");
    match taken {
        Ok(()) => good(format!("may {doing}")),
        Err(error) => failure(explain::error(kafka, &doing, &error).to_string()),
    }
}

fn of_everyone(admin: &Admin) -> Findings {
    let kafka = admin.kafka();
    let plan = Plan::make(admin, Shape::default())?;
    let users = plan.users.iter().map(|user| format!("there is no user {user}; {RUN_INIT}"));
    let count = plan.acls.len();
    let missing = |acl| format!("ACLs are missing ({count}, such as \"{acl}\"); {RUN_INIT}");
    let acls = plan.acls.first().map(missing);
    let mut findings: Vec<_> = users.chain(acls).map(failure).collect();
    let acls = admin.ask("list the ACLs", |cluster| cluster.acls())?;
    findings.extend(acls.iter().filter_map(|acl| judge(kafka, acl)));
    if findings.is_empty() {
        findings.push(good("every role has its user and its ACLs, and no ACL gives more"));
    }
    Ok(findings)
}

/// Finds nothing in an ACL that `init` makes, under any prefix, or that does not concern us.
fn judge(kafka: &KafkaConfig, acl: &Acl) -> Option<Finding> {
    let topics = Topics::of(kafka);
    let table = roles::acls(&topics, kafka.user());
    let names = Topics::with_prefix("");
    let mut ends =
        names.all().map(str::to_owned).into_iter().chain([names.transactional_id_prefix()]);
    let prefix = ends.find_map(|end| acl.resource.name.strip_suffix(&end));
    let elsewhere = prefix.map(|prefix| roles::acls(&Topics::with_prefix(prefix), kafka.user()));
    if table.contains(acl) || elsewhere.is_some_and(|table| table.contains(acl)) {
        return None;
    }
    let is_ours = acl.principal == "User:*"
        || Role::SERVICES.iter().any(|role| acl.principal == format!("User:{role}"));
    let on_ours = |ours: &Acl| {
        let is_shared = ours.resource.kind == Kind::Group || ours.resource.name == "_schemas";
        ours.resource.overlaps(&acl.resource) && (is_ours || !is_shared)
    };
    let text = |why| format!("\"{acl}\" {why}; to remove it, run: {}", removal(kafka, acl));
    match (acl.allows, is_ours, table.iter().any(on_ours)) {
        (true, true, true) => Some(failure(text("is more than the role needs"))),
        (true, true, false) if acl.principal != "User:*" => {
            Some(warning(text("is more than the role needs")))
        }
        (true, false, true) => Some(warning(text("is for none of our roles"))),
        (false, true, true) => Some(warning(text("may override a right that the role needs"))),
        _ => None,
    }
}

fn removal(kafka: &KafkaConfig, acl: &Acl) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let name = quoted(&acl.resource.name);
    let resource = match acl.resource.kind {
        Kind::Topic => format!("--topic {name}"),
        Kind::Group => format!("--group {name}"),
        Kind::TransactionalId => format!("--transactional-id {name}"),
        Kind::Cluster => "--cluster".to_owned(),
    };
    let pattern = if acl.resource.prefixed { " --resource-pattern-type prefixed" } else { "" };
    let effect = if acl.allows { "allow" } else { "deny" };
    format!(
        "{} --remove --{effect}-principal {} --{effect}-host {} --operation {:?} {resource}{pattern}",
        kafka_tool(kafka, "acls"),
        quoted(&acl.principal),
        quoted(&acl.host),
        acl.operation,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Verdict::{Failure, Warning};

    #[test]
    fn only_acls_beyond_the_table_that_concern_us_are_reported() {
        use Operation::*;
        let topic = |name| Resource::named(Kind::Topic, name);
        for (user, operation, resource, expected) in [
            ("agent", Write, topic("RawEvents"), None),
            ("agent", Write, topic("staging-RawEvents"), None),
            ("agent", Read, topic("RawEvents"), Some(Failure)),
            ("agent", Read, topic("*"), Some(Failure)),
            ("agent", Write, Resource { prefixed: true, ..topic("Proc") }, Some(Failure)),
            ("agent", Alter, Resource::cluster(), Some(Failure)),
            ("agent", Read, topic("payroll"), Some(Warning)),
            ("*", Read, topic("ProcessedEvents"), Some(Failure)),
            ("*", Read, topic("payroll"), None),
            ("analyst", Read, topic("ProcessedEvents"), Some(Warning)),
            ("analyst", Read, Resource::named(Kind::Group, "reports"), None),
        ] {
            let acl = Acl::allow(user, operation, resource);
            let verdict = judge(&KafkaConfig::default(), &acl).map(|finding| finding.verdict);
            assert_eq!(verdict, expected, "{acl}");
        }
    }
}
