//! What all Kafka clients share: their settings, admin requests, the topics, and clear errors.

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
