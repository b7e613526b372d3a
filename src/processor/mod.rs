//! Kafka behind the actors' port to the log.
//!
//! One client is the group's member and fetches nothing; others fetch by explicit offset and know
//! of no group. So a rebalance pauses no partition that stays, and a restart causes no rebalance.

mod cluster;
mod group;
mod log;
mod offsets;
pub mod pace;
mod prober;
pub mod reader;
pub mod writer;

pub use log::KafkaLog;
