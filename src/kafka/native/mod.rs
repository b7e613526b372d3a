//! Calls into librdkafka itself, and the only `unsafe`. Admin requests are made here where rdkafka
//! leaves them unwrapped (ACLs, SCRAM users, topic ids, a client's own rights), or wraps them so
//! that a topic's error is lost.
//!
//! Every request rests on the same three promises of librdkafka: it copies its arguments before it
//! returns; whatever an accessor returns lives as long as the result's event; and a queue may be
//! destroyed while a request to it is still under way.
#![allow(unsafe_code)]

mod access;
pub mod batch;
mod ffi;
mod groups;
mod requests;
mod topics;

pub use self::ffi::{Answer, Failure};
use self::ffi::{Owned, c_text, failure};
pub use self::groups::{Member, Offsets};
pub use self::requests::Requests;
pub use self::topics::{NewTopic, TopicDescription, TopicSettings};
