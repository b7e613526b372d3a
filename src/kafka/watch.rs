//! A client context that logs librdkafka's troubles without flooding, and notices a failed login
//! or an untrusted certificate, which librdkafka itself would retry for ever.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use super::explain::{self, Refused};
use crate::config::KafkaConfig;

/// Each kind of trouble is logged at most once in this time.
const QUIET_TIME: Duration = Duration::from_secs(30);

/// Use it as a client's context, or forward `log` and `error` to it from your own. It hears only
/// while the client is polled. Clones share what they have heard, so one serves a whole process.
#[derive(Clone)]
pub struct Watch {
    kafka: Arc<KafkaConfig>,
    heard: Arc<Mutex<Heard>>,
    warns: bool,
}

#[derive(Default)]
struct Heard {
    /// With the report that showed it.
    refusal: Option<(Refused, String)>,
    outage: Outage,
    warned: HashMap<String, Instant>,
}

#[derive(Clone, Default)]
pub(super) struct Outage {
    pub last_report: Option<String>,
    pub all_brokers_down: bool,
}

impl Watch {
    pub fn new(kafka: &KafkaConfig) -> Self {
        Self { kafka: Arc::new(kafka.clone()), heard: Arc::default(), warns: true }
    }

    /// For a caller that reports failures itself.
    pub fn silent(kafka: &KafkaConfig) -> Self {
        Self { warns: false, ..Self::new(kafka) }
    }

    /// Fails once a broker has refused the login or could not be trusted. Call it after each poll.
    pub fn check(&self) -> Result<(), Refused> {
        self.heard.lock().refusal.as_ref().map_or(Ok(()), |(refused, _)| Err(refused.clone()))
    }

    /// The broker whose certificate was not trusted.
    pub(super) fn untrusted_broker(&self) -> Option<String> {
        let heard = self.heard.lock();
        let (_, report) = heard.refusal.as_ref()?;
        let broker = explain::broker_in(report).filter(|_| report.contains("certificate"));
        broker.map(str::to_owned)
    }

    pub(super) fn outage(&self) -> Outage {
        self.heard.lock().outage.clone()
    }

    /// librdkafka does not repeat a report for a while, so the last one is kept.
    pub(super) fn forget_brokers_down(&self) {
        self.heard.lock().outage.all_brokers_down = false;
    }

    fn connection_failed(&self, report: &str) {
        if let Some(refused) = explain::refusal(&self.kafka, report) {
            self.heard.lock().refusal.get_or_insert((refused, report.to_owned()));
        } else {
            self.heard.lock().outage.last_report = Some(report.to_owned());
        }
    }

    fn warn(&self, kind: &str, message: &str) {
        let due = self.warns && self.heard.lock().is_due(kind, Instant::now());
        if due {
            tracing::warn!(target: "librdkafka", "{message}");
        } else {
            tracing::debug!(target: "librdkafka", "{message}");
        }
    }
}

impl Heard {
    fn is_due(&mut self, kind: &str, now: Instant) -> bool {
        let due = self.warned.get(kind).is_none_or(|&last| now >= last + QUIET_TIME);
        if due {
            self.warned.insert(kind.to_owned(), now);
        }
        due
    }
}

impl ClientContext for Watch {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        use RDKafkaLogLevel::*;
        let line = line.split_once("]: ").map_or(line, |(_thread, rest)| rest);
        match (level, facility) {
            (Debug, _) => tracing::debug!(target: "librdkafka", "{facility} {line}"),
            // The serious ones come to `error` as well, which warns of them.
            (_, "FAIL") => {
                self.connection_failed(line);
                tracing::debug!(target: "librdkafka", "{line}");
            }
            // `[kafka.client]` goes to producers and consumers alike.
            (_, "CONFWARN") if line.contains("will be ignored by this") => {}
            (Notice | Info, _) => tracing::debug!(target: "librdkafka", "{facility} {line}"),
            _ => self.warn(facility, line),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::*;
        match error.rdkafka_error_code() {
            Some(PartitionEOF) => {}
            Some(AllBrokersDown) => self.heard.lock().outage.all_brokers_down = true,
            Some(BrokerTransportFailure | Resolve | Authentication | SSL | BadMessage) => {
                self.connection_failed(reason);
                match self.check() {
                    Ok(()) => self.warn("away", &explain::away(&self.kafka, reason).0),
                    Err(refused) => self.warn("refused", &refused.0),
                }
            }
            _ => self.warn(&error.to_string(), reason),
        }
    }
}

impl ConsumerContext for Watch {}

impl ProducerContext for Watch {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_trouble_is_logged_once_in_a_while() {
        let (mut heard, start) = (Heard::default(), Instant::now());
        let due_at = |second: &u64| heard.is_due("away", start + Duration::from_secs(*second));
        assert_eq!((0..70).filter(due_at).collect::<Vec<_>>(), [0, 30, 60]);
        assert!(heard.is_due("another", start));
    }
}
