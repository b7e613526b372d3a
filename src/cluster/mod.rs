//! What the cluster should hold (topics, users, rights), how to make it so, and how to check it.

pub mod doctor;
pub mod plan;
pub mod role_config;
pub mod roles;
pub mod topic_specs;
