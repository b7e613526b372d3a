//! The records of IdentityChangelog. `docs/architecture.md` lists them.

mod key;
mod value;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use key::{RecordKey, StateKey};
pub use value::Unreadable;
pub(crate) use value::{AgentBoot, Mark, VERSION, body_of, decode, encode};

/// A record that an agent's state needs written.
#[derive(Debug)]
pub(crate) struct Change {
    pub key: StateKey,
    /// `None` for a tombstone.
    pub value: Option<Value>,
    /// The key has no value in the changelog yet. If it ends before a commit, it is never written.
    pub first: bool,
}

#[derive(Debug)]
pub(crate) enum Value {
    Own(Vec<u8>),
    /// The agent keeps it too, and counts it as its state.
    Shared(Arc<Vec<u8>>),
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Own(bytes)
    }
}

impl Deref for Value {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Change {
    pub fn tombstone(key: StateKey) -> Self {
        Self { key, value: None, first: false }
    }
}
