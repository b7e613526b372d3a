//! Kafka behind the actors' port to the log.
//!
//! One client is the group's member and fetches nothing; others fetch by explicit offset and know
//! of no group. So a rebalance pauses no partition that stays, and a restart causes no rebalance.

mod cluster;
pub mod fetchers;
mod group;
mod log;
mod offsets;
pub mod pace;
mod prober;
mod reader;
pub mod writer;

pub use log::KafkaLog;

/// Runs a call that blocks, which an actor's thread must not.
async fn off_thread<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(call)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
