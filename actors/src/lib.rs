//! The actor tree of provstream and its pure state machines.
//!
//! [`Processor`] runs the tree on a [`log`]; [`Offline`] applies the same rules to events from
//! anywhere. Only `tree` knows of actix, and only `log` of I/O.

mod agent;
mod backoff;
mod cache;
mod counts;
mod event;
mod explain;
mod identity;
mod idle_clock;
pub mod inspect;
pub mod log;
mod offline;
mod order;
mod position;
mod relief;
mod restored;
mod settings;
#[cfg(test)]
mod simulation;
mod state;
mod tree;
mod watermark;

pub use event::{Events, MAX_EVENT_BYTES, Rejection};
pub use explain::explain_changelog_record;
pub use offline::Offline;
pub use position::Offset;
pub use settings::Settings;
pub use state::Unreadable;
pub use tree::{Inspector, Processor, RestartError, STOP_DEADLINE, Stopped};
