//! Turns Kafka's errors into messages that name the fix.

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use crate::config::{KafkaConfig, Security};
use crate::exit::Misuse;

/// Waiting will not mend it: a failed login, an untrusted certificate, a missing right or topic.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// No broker answers, which may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Away(pub String);

/// Whether waiting is in vain.
pub fn is_lasting(error: &anyhow::Error) -> bool {
    error.is::<Refused>() || error.is::<Misuse>()
}

pub const RUN_INIT: &str = "run `provstream init` as admin, with the same kafka.topic_prefix";

/// `doing` completes "cannot …", as in "read topic RawEvents". The result is a [`Refused`], an
/// [`Away`] or a [`Misuse`] where the error is of that kind.
pub fn error(kafka: &KafkaConfig, doing: &str, error: &KafkaError) -> anyhow::Error {
    match error {
        // This variant's own message would show the value, which may be a password.
        KafkaError::ClientConfig(_, reason, key, _) => {
            Misuse(format!("config: kafka.client: {key}: {reason}")).into()
        }
        KafkaError::ClientCreation(reason) if reason.contains("ssl.ca.location") => {
            let file = kafka.ca_file.clone().unwrap_or_default();
            let fix = "it must be a readable PEM file with the certificate of the brokers' CA";
            Misuse(format!("config: cannot use kafka.ca_file {}: {fix}", file.display())).into()
        }
        KafkaError::ClientCreation(reason) => {
            Misuse(format!("config: {reason}; mend [kafka] or [kafka.client]")).into()
        }
        KafkaError::AdminOp(found) => code(kafka, doing, *found, &error.to_string()),
        _ => {
            let found = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
            code(kafka, doing, found, &error.to_string())
        }
    }
}

/// As [`error`], for a bare code and librdkafka's words about it.
pub fn code(
    kafka: &KafkaConfig,
    doing: &str,
    code: RDKafkaErrorCode,
    reason: &str,
) -> anyhow::Error {
    use RDKafkaErrorCode::*;
    let user = kafka.user();
    match code {
        TopicAuthorizationFailed
        | GroupAuthorizationFailed
        | TransactionalIdAuthorizationFailed => Refused(format!(
            "user {user} has no right (ACL) to {doing}; use the config of a role that has \
             (the command's --help shows which), or {RUN_INIT}"
        ))
        .into(),
        ClusterAuthorizationFailed => Refused(format!(
            "user {user} has no right (ACL) on the cluster to {doing}; use the config of a role \
             that has, or {RUN_INIT} (admin is a user in the brokers' super.users)"
        ))
        .into(),
        UnknownTopicOrPartition | UnknownTopic => {
            Refused(format!("cannot {doing}: there is no such topic; {RUN_INIT}")).into()
        }
        SecurityDisabled => Refused(format!(
            "cannot {doing}: the brokers have no authorizer, so every user may do everything; set \
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer and \
             super.users=User:{user} on each"
        ))
        .into(),
        SaslAuthenticationFailed => wrong_login(kafka).into(),
        _ if is_outage(code) => away(kafka, reason).into(),
        _ => anyhow::anyhow!("cannot {doing}: {reason} ({code:?}); the brokers' logs may say more"),
    }
}

pub(super) fn is_outage(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        code,
        AllBrokersDown
            | BrokerTransportFailure
            | Resolve
            | OperationTimedOut
            | RequestTimedOut
            | MessageTimedOut
            | TimedOutQueue
    )
}

/// Reads librdkafka's report of a failed connection. Its codes alone will not do: a broker that
/// stops during a login is an "authentication" error too.
pub(super) fn refusal(kafka: &KafkaConfig, report: &str) -> Option<Refused> {
    let broker = broker_in(report).unwrap_or(&kafka.brokers);
    let says = |words| report.contains(words);
    let message = if report.to_lowercase().contains("authentication failed") {
        return Some(wrong_login(kafka));
    } else if says("certificate verify failed") {
        format!(
            "the certificate of broker {broker} is not trusted; kafka.ca_file must hold the CA \
             that signed it, and it must be valid for that host name"
        )
    } else if says("Unsupported SASL mechanism") || says("current SASL state") {
        format!(
            "broker {broker} offers no SCRAM-SHA-256 login on this port; name a SASL_SSL listener \
             in kafka.brokers, and add SCRAM-SHA-256 to its sasl.enabled.mechanisms"
        )
    } else {
        return None;
    };
    Some(Refused(message))
}

pub(super) fn away(kafka: &KafkaConfig, report: &str) -> Away {
    // A TLS alert, read as a response, has an invalid size.
    let hung_up = ["Disconnected", "reset by peer", "Invalid response size"]
        .iter()
        .any(|words| report.contains(words));
    let fix = match kafka.security {
        Security::SaslSsl if report.contains("SSL handshake failed") => {
            "it does not seem to speak TLS on this port; name its SASL_SSL listener in \
             kafka.brokers or, for a cluster without TLS, set kafka.security = \"plaintext\""
        }
        Security::Plaintext if hung_up => {
            "if it wants TLS or a login, remove kafka.security = \"plaintext\""
        }
        _ => "check that it runs, and that kafka.brokers and its advertised.listeners are right",
    };
    Away(format!("cannot reach Kafka at {}: {fix} ({report})", kafka.brokers))
}

/// The `host:port` of a report such as `sasl_ssl://host:port/bootstrap: what happened`.
pub(super) fn broker_in(report: &str) -> Option<&str> {
    let (name, _) = report.split_once(": ")?;
    let name = name.split_once("://").map_or(name, |(_, rest)| rest);
    name.split_once('/').map(|(address, _)| address).filter(|address| address.contains(':'))
}

fn wrong_login(kafka: &KafkaConfig) -> Refused {
    Refused(format!(
        "login failed: Kafka does not know user {} with this password; mend kafka.username or \
         kafka.password",
        kafka.user()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_that_stops_during_a_login_has_refused_nothing() {
        let report = "sasl_ssl://k1:9093/1: SASL authentication error: SaslAuthenticateRequest \
                      failed: Local: Broker transport failure (after 0ms in state DOWN)";
        assert!(refusal(&KafkaConfig::default(), report).is_none());
        assert_eq!(broker_in(report), Some("k1:9093"));
    }

    #[test]
    fn redpanda_refuses_a_login_in_other_words_than_kafka() {
        let report = "sasl_ssl://k1:9093/1: SASL authentication error: SASL authentication \
                      failed: security: Invalid credentials";
        assert!(refusal(&KafkaConfig::default(), report).unwrap().0.starts_with("login failed"));
    }
}
