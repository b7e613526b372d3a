//! The actor tree of provstream and its pure state machines.

mod settings;

pub use settings::Settings;
