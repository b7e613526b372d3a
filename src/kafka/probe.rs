//! The first thing a command does, so that a bad address, login or certificate is one clear error.

use super::admin::Admin;
use crate::config::KafkaConfig;

/// Blocks until a broker has answered. Fails with [`super::explain::Away`] where waiting may help.
pub fn connect(kafka: &KafkaConfig) -> anyhow::Result<()> {
    let admin = Admin::new(kafka)?;
    admin.insist(|| admin.ask("connect", |cluster| cluster.broker_count())).map(drop)
}
