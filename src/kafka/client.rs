//! The librdkafka settings that every client starts from.

use rdkafka::ClientConfig;
use secrecy::ExposeSecret;

use crate::config::{KafkaConfig, Security};

/// `tuning` holds the caller's defaults, which `[kafka.client]` may override. What a guarantee
/// rests on, the caller sets on the result.
pub fn client_config(kafka: &KafkaConfig, tuning: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    for (key, value) in tuning {
        config.set(*key, *value);
    }
    config.extend(kafka.client.clone());
    config.set("bootstrap.servers", &kafka.brokers);
    if kafka.security == Security::SaslSsl {
        config.set("security.protocol", "sasl_ssl").set("sasl.mechanism", "SCRAM-SHA-256");
        if let (Some(username), Some(password)) = (&kafka.username, &kafka.password) {
            config.set("sasl.username", username).set("sasl.password", password.expose_secret());
        }
        if let Some(ca_file) = &kafka.ca_file {
            config.set("ssl.ca.location", ca_file.to_string_lossy());
        }
    }
    config
}
