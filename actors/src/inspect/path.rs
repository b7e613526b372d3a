//! The names of actors.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActorPath {
    Supervisor,
    Consumer,
    Partition(i32),
    Changelog(i32),
    Commit(i32),
    Agent(i32, Uuid),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "this node has no such actor; paths are consumer, partition/N, partition/N/changelog, \
     partition/N/commit and partition/N/agent/UUID, with the whole UUID"
)]
pub struct UnknownPath;

impl ActorPath {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Supervisor => "supervisor",
            Self::Consumer => "consumer",
            Self::Partition(_) => "partition",
            Self::Changelog(_) => "changelog",
            Self::Commit(_) => "commit",
            Self::Agent(..) => "agent",
        }
    }

    pub fn partition(self) -> Option<i32> {
        match self {
            Self::Supervisor | Self::Consumer => None,
            Self::Partition(n) | Self::Changelog(n) | Self::Commit(n) | Self::Agent(n, _) => {
                Some(n)
            }
        }
    }
}

impl fmt::Display for ActorPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Supervisor | Self::Consumer => f.write_str(self.kind()),
            Self::Partition(n) => write!(f, "partition/{n}"),
            Self::Changelog(n) | Self::Commit(n) => write!(f, "partition/{n}/{}", self.kind()),
            Self::Agent(n, id) => write!(f, "partition/{n}/agent/{id}"),
        }
    }
}

impl FromStr for ActorPath {
    type Err = UnknownPath;

    fn from_str(path: &str) -> Result<Self, UnknownPath> {
        let parts: Vec<_> = path.trim_matches('/').split('/').collect();
        let number = |text: &str| text.parse().map_err(|_| UnknownPath);
        Ok(match parts[..] {
            ["consumer"] => Self::Consumer,
            ["partition", n] => Self::Partition(number(n)?),
            ["partition", n, "changelog"] => Self::Changelog(number(n)?),
            ["partition", n, "commit"] => Self::Commit(number(n)?),
            ["partition", n, "agent", id] => {
                Self::Agent(number(n)?, id.parse().map_err(|_| UnknownPath)?)
            }
            _ => return Err(UnknownPath),
        })
    }
}

impl Serialize for ActorPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
