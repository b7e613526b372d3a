//! What the cluster lacks, and the requests that add it. Nothing is ever changed or removed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rdkafka::error::RDKafkaErrorCode;

use super::roles::{self, Role};
use super::topic_specs::{differences, specs};
use crate::config::Security;
use crate::exit::Misuse;
use crate::kafka::acl::Acl;
use crate::kafka::admin::{Admin, TIMEOUT};
use crate::kafka::explain::Away;
use crate::kafka::layout::Survey;
use crate::kafka::native::NewTopic;
use crate::kafka::topics::Topics;

const DEFAULT_PARTITIONS: i32 = 10;
const DEFAULT_REPLICAS: i32 = 3;

/// What is left unset follows the topics that exist, or else the defaults.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub partitions: Option<i32>,
    pub replicas: Option<i32>,
}

#[derive(Default)]
pub struct Plan {
    pub topics: Vec<NewTopic>,
    pub users: Vec<Role>,
    pub acls: Vec<Acl>,
    /// Of topics that exist. Most are an operator's choice, such as a longer retention.
    pub differences: Vec<String>,
    /// The differences that the processor cannot run with.
    pub faults: Vec<String>,
}

impl Plan {
    pub fn make(admin: &Admin, shape: Shape) -> anyhow::Result<Self> {
        let kafka = admin.kafka();
        let names = Topics::of(kafka);
        let mut plan = Self::default();
        if kafka.security == Security::SaslSsl {
            let users = admin.ask("list the users", |cluster| cluster.users())?;
            plan.users = Role::SERVICES.to_vec();
            plan.users.retain(|role| !users.iter().any(|user| user == role.name()));
            let acls = admin.ask("list the ACLs", |cluster| cluster.acls())?;
            plan.acls = roles::acls(&names, kafka.user());
            plan.acls.retain(|acl| !acls.contains(acl));
        }

        let survey = Survey::take(admin)?;
        let brokers = admin.ask("count the brokers", |cluster| cluster.broker_count())? as i32;
        if let Some(replicas) = shape.replicas.filter(|&replicas| replicas > brokers) {
            let have = format!("the cluster has {brokers}; ask for fewer, or start the others");
            let message = format!("{replicas} replicas need as many brokers, but {have}");
            return Err(Misuse(message).into());
        }
        let paired = [&names.raw, &names.changelog, &names.processed];
        let model = paired.iter().find_map(|name| survey.get(name)).map(|topic| &topic.description);
        let in_use = model.map(|model| model.partitions);
        let partitions = shape.partitions.or(in_use).unwrap_or(DEFAULT_PARTITIONS);
        let replicas = shape.replicas.or(model.map(|model| model.replicas));
        let named = (kafka.brokers.split(',').count() as i32).min(DEFAULT_REPLICAS);
        // Topics made while the cluster is half up would have too few copies for good.
        if replicas.is_none() && brokers < named {
            return Err(Away(format!(
                "only {brokers} of the brokers in kafka.brokers have joined the cluster; start \
                 the others, or choose fewer copies with --replication-factor"
            ))
            .into());
        }
        for mut spec in specs(&names, partitions, replicas.unwrap_or(brokers.min(DEFAULT_REPLICAS)))
        {
            if let Some(topic) = survey.get(&spec.name) {
                let describe = |difference| format!("topic {} has {difference}", spec.name);
                plan.differences.extend(differences(&spec, topic).iter().map(describe));
                continue;
            }
            // Whatever was asked for, a new topic must match those that it works with.
            if paired.contains(&&spec.name) {
                spec.partitions = in_use.unwrap_or(partitions);
            }
            plan.topics.push(spec);
        }
        plan.faults = survey.faults(kafka);
        Ok(plan)
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.users.is_empty() && self.acls.is_empty()
    }
}

pub fn create_topic(admin: &Admin, topic: &NewTopic) -> anyhow::Result<()> {
    admin.ask(&format!("create topic {}", topic.name), |cluster| {
        match cluster.create_topic(topic) {
            Err(failure) if failure.code == RDKafkaErrorCode::TopicAlreadyExists => Ok(()),
            answer => answer,
        }
    })
}

/// Brokers learn of a change a moment after the controller has accepted it.
pub fn wait_until_visible(admin: &Admin, shape: Shape) -> anyhow::Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while !Plan::make(admin, shape)?.is_empty() {
        let late =
            "the brokers do not show all that was made; check their logs, and run init again";
        ensure!(Instant::now() < deadline, late);
        sleep(Duration::from_millis(50));
    }
    Ok(())
}
