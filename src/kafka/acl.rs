//! One entry of Kafka's access control list.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    /// With its type, as in `User:agent`.
    pub principal: String,
    pub resource: Resource,
    pub operation: Operation,
    pub host: String,
    pub allows: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub kind: Kind,
    pub name: String,
    /// Stands for every name that begins with `name`.
    pub prefixed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Topic,
    Group,
    Cluster,
    TransactionalId,
}

/// Spelled as Kafka's tools spell them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    All,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

impl Acl {
    pub fn allow(user: &str, operation: Operation, resource: Resource) -> Self {
        let principal = format!("User:{user}");
        Self { principal, resource, operation, host: "*".to_owned(), allows: true }
    }
}

impl Resource {
    pub fn named(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), prefixed: false }
    }

    pub fn cluster() -> Self {
        Self::named(Kind::Cluster, "kafka-cluster")
    }

    /// Whether some name belongs to both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let covers = |wide: &Self, narrow: &Self| match wide.prefixed {
            true => narrow.name.starts_with(&wide.name),
            false => wide.name == "*" || wide.name == narrow.name,
        };
        self.kind == other.kind && (covers(self, other) || covers(other, self))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Cluster => return f.write_str("the cluster"),
            Kind::Topic => "topic",
            Kind::Group => "group",
            Kind::TransactionalId => "transactional id",
        };
        write!(f, "{kind} {}{}", self.name, if self.prefixed { "*" } else { "" })
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.allows { "may" } else { "may not" };
        write!(f, "{} {verb} {:?} {}", self.principal, self.operation, self.resource)?;
        if self.host != "*" {
            write!(f, " from {}", self.host)?;
        }
        Ok(())
    }
}
