//! The topics' partition counts and settings, as far as the role may see them.

use super::{Findings, failure, good, warning};
use crate::cluster::roles::Role;
use crate::kafka::acl::Kind;
use crate::kafka::admin::Admin;
use crate::kafka::layout::{Survey, Topic, WrongLayout};
use crate::kafka::topics::Topics;

pub(super) fn check(admin: &Admin, role: Role) -> Findings {
    if role.sees_settings() { settings(admin) } else { existence(admin, role) }
}

fn settings(admin: &Admin) -> Findings {
    let kafka = admin.kafka();
    let survey = Survey::take(admin)?;
    let mut findings = match survey.layout(kafka) {
        Ok(layout) => vec![good(format!(
            "all four have the settings that the processor needs, and {} partitions where the \
             counts must match",
            layout.partitions
        ))],
        Err(WrongLayout(faults)) => faults.into_iter().map(failure).collect(),
    };
    let names = Topics::of(kafka);
    for topic in names.all().into_iter().filter_map(|name| survey.get(name)) {
        for (key, safe, harm) in risks(topic, topic.name == names.raw) {
            findings.push(warning(topic.complaint(kafka, key, safe, harm)));
        }
    }
    Ok(findings)
}

/// Settings under which all works until something else goes wrong, each with its safe value.
fn risks(topic: &Topic, is_input: bool) -> Vec<(&'static str, &'static str, &'static str)> {
    let may_lose = "a broker's failure may lose what was acknowledged";
    let mut risks = Vec::new();
    if topic.description.replicas >= 3 && topic.limit("min.insync.replicas") == Some(1) {
        risks.push(("min.insync.replicas", "2", may_lose));
    }
    if topic.setting("unclean.leader.election.enable") == "true" {
        risks.push(("unclean.leader.election.enable", "false", may_lose));
    }
    if is_input && topic.limit("retention.bytes").is_some() {
        risks.push(("retention.bytes", "-1", "one host's flood may push out unread events"));
    }
    risks
}

fn existence(admin: &Admin, role: Role) -> Findings {
    let grants = role.grants(&Topics::of(admin.kafka()));
    let topics = grants.iter().filter(|grant| grant.0.kind == Kind::Topic);
    let names: Vec<_> = topics.map(|grant| grant.0.name.as_str()).collect();
    let described = admin.ask("describe the topics", |cluster| cluster.describe_topics(&names))?;
    let mut findings = Vec::new();
    let mut counts = Vec::new();
    for (name, answer) in described {
        let found = answer.map_err(|why| admin.explain(&format!("describe topic {name}"), &why))?;
        findings.push(good(format!("{name} exists (partitions: {})", found.partitions)));
        counts.push(found.partitions);
    }
    if counts.iter().min() != counts.iter().max() {
        findings.push(failure("the partition counts must match; doctor as admin names the cure"));
    }
    Ok(findings)
}
