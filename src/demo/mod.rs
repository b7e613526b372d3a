//! The whole product on an embedded log: a recorded audit log and a simulated fleet go through the
//! real actor tree, and what comes out is checked and explained.

mod pipeline;
mod reused_pid;
mod story;

pub use pipeline::{Pipeline, settings};
pub use story::{keep_sending, tell};
