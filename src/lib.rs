//! The commands and services of the `provstream` binary. A module is public only if the binary, a
//! test or a benchmark names it, so that the compiler finds what is unused in the rest.

pub mod browse;
pub mod cluster;
pub mod commands;
pub mod config;
pub mod debug;
pub mod fleet;
pub mod graph;
pub mod kafka;
pub mod logs;
pub mod processor;
pub mod secret;
pub mod store;

mod demo;
mod doctor;
mod exit;
mod json;
mod logging;
mod moment;
mod monitor;
mod signals;
mod stdout;
mod table;
mod terminal;
mod text_file;
mod web;
