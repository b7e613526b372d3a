//! The log readers on their own, so that Kafka, HTTP and PostgreSQL need no instrumented build.

#[path = "../../src/exit.rs"]
pub mod exit;
#[path = "../../src/logs/mod.rs"]
pub mod logs;
#[path = "../../src/terminal.rs"]
pub mod terminal;
#[path = "../../src/text_file.rs"]
pub mod text_file;
