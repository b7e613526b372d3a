//! Everything that talks to Kafka through librdkafka.

pub mod acl;
pub mod admin;
mod certificate;
pub mod client;
pub mod explain;
pub mod layout;
pub mod native;
pub mod probe;
pub mod sender;
pub mod topics;
pub mod watch;
