//! The actors. Each is a thin shell around plain state machines.
//!
//! ```text
//! supervisor
//! ├── consumer             follows the group
//! └── partition/3          reads, validates, and routes batches by agent
//!     ├── changelog        writes emissions into the open transaction, and acknowledges them
//!     ├── commit           keeps the watermark, and decides when to commit
//!     └── agent/{uuid}     orders and resolves one agent's events
//! ```

mod agent;
mod changelog;
mod commit;
mod consumer;
mod credit;
mod failure;
mod inspector;
mod memory;
mod node;
mod partition;
mod processor;
mod restore;
mod shell;
mod supervisor;
mod term;
mod unwritten;

pub use inspector::{Inspector, RestartError};
pub use processor::{Processor, STOP_DEADLINE, Stopped};
