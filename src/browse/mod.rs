//! Looks at topics, groups and records without disturbing them. The monitor's page and the commands
//! `topics`, `groups` and `tail` all show what is made here.

pub mod decode;
mod embedded;
pub mod groups;
mod kafka;
pub mod page;
pub mod scan;
mod source;
pub mod topics;

pub use embedded::Embedded;
pub use kafka::{Kafka, READER_TUNING};
pub use source::{At, Group, Item, Reader, Record, Source};
