//! `[kafka.client]`: which of librdkafka's settings are an operator's to change.

use std::collections::BTreeMap;

use crate::terminal::inert;

/// A list of what is safe, so that a setting that librdkafka gains is refused until it is judged.
/// An entry that ends in a dot stands for every name that begins so.
const TUNABLE: &[&str] = &[
    "batch.",
    "broker.address.",
    "check.crcs",
    "client.",
    "compression.",
    "connections.max.idle.ms",
    "coordinator.query.interval.ms",
    "debug",
    "delivery.timeout.ms",
    "enable.metrics.push",
    "fetch.",
    "group.instance.id",
    "heartbeat.interval.ms",
    "linger.ms",
    "max.partition.fetch.bytes",
    "max.poll.interval.ms",
    "message.timeout.ms",
    "metadata.max.age.ms",
    "metadata.recovery.",
    "queue.buffering.",
    "queued.",
    "receive.message.max.bytes",
    "reconnect.",
    "request.timeout.ms",
    "retry.backoff.",
    "session.timeout.ms",
    "socket.",
    "ssl.certificate.location",
    "ssl.cipher.suites",
    "ssl.crl.location",
    "ssl.curves.list",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.providers",
    "ssl.sigalgs.list",
    "topic.metadata.",
    "transaction.timeout.ms",
];

pub(super) fn faults(client: &BTreeMap<String, String>) -> Vec<String> {
    let fault = |name: &String| Some(format!("kafka.client.{}: {}", inert(name), refusal(name)?));
    client.keys().filter_map(fault).collect()
}

fn refusal(name: &str) -> Option<&'static str> {
    let covers = |entry: &&str| name == *entry || entry.ends_with('.') && name.starts_with(entry);
    Some(match name {
        _ if TUNABLE.iter().any(covers) => return None,
        "bootstrap.servers" | "metadata.broker.list" => "set kafka.brokers instead",
        "security.protocol" => "set kafka.security instead",
        "sasl.username" => "set kafka.username instead",
        "sasl.password" => "set kafka.password instead",
        "ssl.ca.location" | "ssl.ca.pem" => "set kafka.ca_file instead",
        "group.id" => "set processor.group instead",
        "enable.ssl.certificate.verification" | "ssl.endpoint.identification.algorithm" => {
            "the broker's certificate and host name are always verified; remove it, and set \
             kafka.ca_file to the certificate of the broker's CA"
        }
        _ => {
            "it is unknown, or could break order, exactly-once delivery or the login; remove it \
             (docs/configuration.md lists the settings that may be changed)"
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_tunable_setting() {
        let manual = include_str!("../../docs/configuration.md").replace("*`", "`");
        for entry in super::TUNABLE {
            assert!(manual.contains(&format!("`{entry}`")), "{entry}");
        }
    }
}
