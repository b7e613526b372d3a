//! Who may do what. Each role is a Kafka user of the same name.

use std::fmt;

use clap::ValueEnum;

use crate::config::Config;
use crate::kafka::acl::{Acl, Kind, Operation, Resource};
use crate::kafka::topics::Topics;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
pub enum Role {
    Admin,
    Agent,
    EventProcessor,
    Database,
    ThroughputMon,
}

impl Role {
    /// Those that `init` makes. The admin must exist before it can run.
    pub const SERVICES: [Self; 4] =
        [Self::Agent, Self::EventProcessor, Self::Database, Self::ThroughputMon];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Agent => "agent",
            Self::EventProcessor => "eventprocessor",
            Self::Database => "database",
            Self::ThroughputMon => "throughputmon",
        }
    }

    /// The consumer group whose offsets show how far the role has read.
    pub fn group(self, config: &Config) -> Option<String> {
        let default = format!("{}{self}", config.kafka.topic_prefix);
        match self {
            Self::EventProcessor => Some(config.processor.group.clone().unwrap_or(default)),
            Self::Database => Some(config.store.group(&config.kafka)),
            Self::ThroughputMon => Some(default),
            Self::Admin | Self::Agent => None,
        }
    }

    /// Whether it may describe the topics' configs.
    pub fn sees_settings(self) -> bool {
        matches!(self, Self::Admin | Self::EventProcessor)
    }

    /// Kafka lets whoever may read or write something describe it too.
    pub fn grants(self, topics: &Topics) -> Vec<(Resource, &'static [Operation])> {
        use Operation::*;
        let topic = |name: &str| Resource::named(Kind::Topic, name);
        let any_group = Resource::named(Kind::Group, "*");
        match self {
            Self::Admin => vec![(topic("_schemas"), &[All])],
            Self::Agent => vec![
                (topic(&topics.raw), &[Write, Describe, Create]),
                (Resource::cluster(), &[IdempotentWrite]),
            ],
            Self::EventProcessor => {
                let name = topics.transactional_id_prefix();
                vec![
                    (topic(&topics.raw), &[Read, DescribeConfigs]),
                    (topic(&topics.processed), &[Write, DescribeConfigs]),
                    (topic(&topics.changelog), &[Read, Write, DescribeConfigs]),
                    (topic(&topics.rejected), &[Write, DescribeConfigs]),
                    (any_group, &[Read]),
                    (Resource { kind: Kind::TransactionalId, name, prefixed: true }, &[Write]),
                ]
            }
            Self::Database => {
                vec![(topic(&topics.processed), &[Read, Describe]), (any_group, &[Read])]
            }
            Self::ThroughputMon => vec![
                (topic(&topics.raw), &[Read, Describe]),
                (topic(&topics.processed), &[Read, Describe]),
                (any_group, &[Read]),
            ],
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Every ACL that the roles need. `admin` is the user who has that role.
pub fn acls(topics: &Topics, admin: &str) -> Vec<Acl> {
    let mut acls = Vec::new();
    for &role in Role::value_variants() {
        let user = if role == Role::Admin { admin } else { role.name() };
        for (resource, operations) in role.grants(topics) {
            let allow = |&operation| Acl::allow(user, operation, resource.clone());
            acls.extend(operations.iter().map(allow));
        }
    }
    acls
}
