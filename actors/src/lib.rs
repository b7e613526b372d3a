//! The actor tree of provstream and its pure state machines.
#![allow(dead_code, unused_imports)]

mod agent;
mod event;
mod explain;
mod identity;
mod offline;
mod order;
mod position;
mod settings;
mod state;

pub use event::{MAX_EVENT_BYTES, Rejection};
pub use explain::explain_changelog_record;
pub use offline::{Events, Offline};
pub use settings::Settings;
pub use state::Unreadable;

#[cfg(test)]
mod simulation {
    pub fn trip_on_event(_: &[u8]) {}
}
