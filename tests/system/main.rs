//! Tests of the binary against real Kafka and PostgreSQL. `scripts/test` runs them; by hand:
//!
//! ```text
//! scripts/stack up DIR && TEST_STACK=DIR cargo test --test system
//! ```

pub mod support;

mod alerts;
mod browse;
mod campaign;
mod contract;
mod debug;
mod docs;
mod doctor;
mod faults;
mod hostile;
mod init;
mod leaks;
mod monitor;
mod processor;
mod rights;
mod secrets;
mod ship;
mod store;
mod trace;
