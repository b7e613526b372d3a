//! Checks one role's config against the cluster. Every finding that is not good names its cure.

mod lag;
mod rights;
mod secrets;
mod topics;

use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode;

use crate::cluster::roles::Role;
use crate::config::{Config, Security};
use crate::exit::Misuse;
use crate::kafka::admin::{Admin, TIMEOUT};
use crate::store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// It works, but not as safely as it could.
    Warning,
    Failure,
}

#[derive(Debug)]
pub struct Finding {
    pub verdict: Verdict,
    pub text: String,
}

fn good(text: impl Into<String>) -> Finding {
    Finding { verdict: Verdict::Good, text: text.into() }
}

fn warning(text: impl Into<String>) -> Finding {
    Finding { verdict: Verdict::Warning, text: text.into() }
}

fn failure(text: impl Into<String>) -> Finding {
    Finding { verdict: Verdict::Failure, text: text.into() }
}

/// An error is a check that could not be carried through, which counts as a failure.
type Findings = anyhow::Result<Vec<Finding>>;

/// Tells each finding, with its subject, as soon as it is known.
pub fn examine(
    config: &Config,
    role: Role,
    mut tell: impl FnMut(&'static str, Finding),
) -> anyhow::Result<()> {
    let admin = Admin::new(&config.kafka)?;
    let mut check = |subject, findings: Findings| {
        let findings = match findings {
            Err(error) if error.is::<Misuse>() => return Err(error),
            Err(error) => vec![failure(format!("{error:#}"))],
            Ok(findings) => findings,
        };
        let passed = findings.iter().all(|finding| finding.verdict != Verdict::Failure);
        findings.into_iter().for_each(|finding| tell(subject, finding));
        Ok(passed)
    };
    check("secrets", Ok(secrets::check(&config.secret)))?;
    if role == Role::Database {
        check("postgres", database(config))?;
    }
    if !check("connection", connection(&admin))? {
        return Ok(());
    }
    if config.kafka.security == Security::SaslSsl {
        let may_look = check("rights", rights::check(&admin, role, config))?;
        if !may_look && role != Role::Admin {
            return Ok(());
        }
    }
    if check("topics", topics::check(&admin, role))? {
        check("lag", lag::check(&admin, role, config))?;
    }
    Ok(())
}

fn database(config: &Config) -> Findings {
    if config.store.url.is_none() {
        return Ok(vec![warning("store.url is not set; `provstream store` will need it")]);
    }
    Ok(vec![good(match store::check(&config.store)? {
        true => "it answers, and has the store's tables",
        false => "it answers; `provstream store` will make its tables",
    })])
}

fn connection(admin: &Admin) -> Findings {
    let kafka = admin.kafka();
    let brokers = admin.ask("connect", |cluster| cluster.broker_count())?;
    let reached = good(format!("Kafka answers at {} (brokers: {brokers})", kafka.brokers));
    Ok(match kafka.security {
        Security::SaslSsl => vec![
            reached,
            good("its certificate is trusted, and is for that host name"),
            good(format!("logged in as {}", kafka.user())),
        ],
        Security::Plaintext => vec![
            reached,
            warning(
                "no TLS and no login, so whoever reaches the brokers can read and forge events; \
                 give them a SASL_SSL listener, and remove kafka.security = \"plaintext\"",
            ),
        ],
    })
}

/// Repeats a request about a group while that has no coordinator. A new cluster chooses them only
/// when it is first asked for one.
fn once_coordinated<T, E>(
    request: impl Fn() -> Result<T, E>,
    code: impl Fn(&E) -> Option<RDKafkaErrorCode>,
) -> Result<T, E> {
    use RDKafkaErrorCode::*;
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let answer = request();
        match answer.as_ref().err().and_then(&code) {
            Some(CoordinatorNotAvailable | CoordinatorLoadInProgress | NotCoordinator)
                if Instant::now() < deadline =>
            {
                sleep(Duration::from_millis(100))
            }
            _ => return answer,
        }
    }
}
