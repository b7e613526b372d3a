//! What every HTTP endpoint shares: how it starts, who may call it, and how it says no.

pub mod assets;
mod guard;
pub mod health;
mod refusal;
mod server;

pub use refusal::Refusal;
pub use server::{Listener, Server, bind};
