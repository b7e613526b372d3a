//! Everything that talks to Kafka through librdkafka.

pub mod client;
pub mod topics;
