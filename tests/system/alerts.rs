//! The alert rules against the real endpoints: a rule about a metric that is gone never fires.

use crate::support::{Endpoint, Role, Run, Stack, wait_until};

#[test]
fn every_metric_in_the_rules_is_served() {
    let (site, database) = (Stack::shared().site_with_partitions(1), Stack::shared().database());
    site.set(Role::Database, "store.url", database.url.as_str());
    site.set(Role::EventProcessor, "processor.offset_commit_interval", "100ms");
    site.command(Role::Agent, &["simulate", "--agents", "1", "--events", "10"]).succeed();
    let mut services = [(Role::EventProcessor, "run"), (Role::Database, "store")]
        .map(|(role, command)| site.command(role, &[command]).start());
    let endpoints = services.each_mut().map(|service| Endpoint(service.url()));

    let rules = include_str!("../../config/prometheus/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let metrics: Vec<_> = words.filter(|word| word.starts_with("provstream_")).collect();
    assert!(!metrics.is_empty());
    for metric in metrics {
        let is_sample = |line: &str| line.split(['{', ' ']).next() == Some(metric);
        let serves = |endpoint: &Endpoint| endpoint.text("GET metrics").lines().any(is_sample);
        wait_until(metric, || endpoints.iter().any(serves));
    }
}
