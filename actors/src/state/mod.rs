//! The records of IdentityChangelog. `docs/architecture.md` lists them.

mod key;
mod value;

pub(crate) use key::{RecordKey, StateKey};
pub use value::Unreadable;
pub(crate) use value::{AgentBoot, Mark, VERSION, body_of, decode, encode};

/// A record that an agent's state needs written.
#[derive(Debug)]
pub(crate) struct Change {
    pub key: StateKey,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    /// The key has no value in the changelog yet. If it ends before a commit, it is never written.
    pub first: bool,
}

impl Change {
    pub fn tombstone(key: StateKey) -> Self {
        Self { key, value: None, first: false }
    }
}
