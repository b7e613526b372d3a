//! What the cluster should hold (topics, users, rights), and how to make it so.

pub mod plan;
pub mod role_config;
pub mod roles;
pub mod topic_specs;
