//! The commands and services of the `provstream` binary.

pub mod browse;
pub mod cluster;
pub mod commands;
pub mod config;
pub mod debug;
pub mod demo;
pub mod doctor;
pub mod exit;
pub mod fleet;
pub mod graph;
pub mod json;
pub mod kafka;
pub mod logging;
pub mod logs;
pub mod moment;
pub mod monitor;
pub mod processor;
pub mod secret;
pub mod signals;
pub mod stdout;
pub mod store;
pub mod table;
pub mod terminal;
pub mod text_file;
pub mod web;
