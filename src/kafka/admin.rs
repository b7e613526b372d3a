//! A client for questions about the cluster, under any role. Every call blocks, for a bounded
//! time, and fails with a message that names the fix.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::producer::{BaseProducer, Producer};

use super::client::client_config;
use super::native::{Answer, Failure, Requests};
use super::watch::Watch;
use super::{certificate, explain};
use crate::config::KafkaConfig;

/// The longest wait for a broker that is silent.
pub const TIMEOUT: Duration = Duration::from_secs(15);
/// The wait when every broker turns the connection down.
const TIMEOUT_WHEN_DOWN: Duration = Duration::from_secs(2);

/// Of a request that [`Admin::insist`] repeats.
const ATTEMPTS: usize = 4;

pub struct Admin {
    kafka: KafkaConfig,
    client: Mutex<Arc<BaseProducer<Watch>>>,
    watch: Watch,
}

impl Admin {
    /// Connects with its first request.
    pub fn new(kafka: &KafkaConfig) -> anyhow::Result<Self> {
        kafka.require_login()?;
        let watch = Watch::silent(kafka);
        let client = Mutex::new(new_client(kafka, &watch)?);
        Ok(Self { kafka: kafka.clone(), client, watch })
    }

    pub fn kafka(&self) -> &KafkaConfig {
        &self.kafka
    }

    /// `doing` completes "cannot …" in the error.
    pub fn ask<T>(
        &self,
        doing: &str,
        request: impl FnOnce(&Requests) -> Answer<T>,
    ) -> anyhow::Result<T> {
        let (client, spoiled) = (self.client.lock().clone(), Cell::new(false));
        // Hands librdkafka's reports to the watch. A poll without a timeout takes only one.
        let listen = || client.poll(Duration::from_millis(1));
        listen();
        self.watch.forget_brokers_down();
        let started = Instant::now();
        let hopeless = || {
            listen();
            let down = self.watch.outage().all_brokers_down;
            self.watch.check().is_err() || (down && started.elapsed() > TIMEOUT_WHEN_DOWN)
        };
        let requests =
            Requests { client: &client, timeout: TIMEOUT, hopeless: &hopeless, spoiled: &spoiled };
        let answer = request(&requests).map_err(|failure| self.explain(doing, &failure));
        if spoiled.get() {
            *self.client.lock() = new_client(&self.kafka, &self.watch)?;
        }
        answer
    }

    /// librdkafka sends a request to one broker, and waits for that one even if it has just died.
    /// So this asks again, as long as some other broker answers.
    pub fn insist<T>(&self, request: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
        for _ in 1..ATTEMPTS {
            match request() {
                Err(error) if !explain::is_lasting(&error) && self.refresh_brokers() => {}
                answer => return answer,
            }
        }
        request()
    }

    /// Asks whichever broker is up which others there are. False if none answers soon.
    fn refresh_brokers(&self) -> bool {
        let client = self.client.lock().clone();
        client.client().fetch_metadata(None, TIMEOUT_WHEN_DOWN).is_ok()
    }

    pub fn explain(&self, doing: &str, failure: &Failure) -> anyhow::Error {
        if !explain::is_outage(failure.code) {
            return explain::code(&self.kafka, doing, failure.code, &failure.reason);
        }
        if let Err(refused) = self.watch.check() {
            let broker = self.watch.untrusted_broker();
            let exact = broker.and_then(|broker| certificate::distrust(&self.kafka, &broker));
            return exact.unwrap_or(refused).into();
        }
        let silence = || format!("no answer in {} s", TIMEOUT.as_secs());
        explain::away(&self.kafka, &self.watch.outage().last_report.unwrap_or_else(silence)).into()
    }
}

fn new_client(kafka: &KafkaConfig, watch: &Watch) -> anyhow::Result<Arc<BaseProducer<Watch>>> {
    let mut config = client_config(kafka, &[("reconnect.backoff.max.ms", "1000")]);
    // A broker that hangs up is reported at this level, and only in the log.
    if !matches!(config.log_level, RDKafkaLogLevel::Debug) {
        config.set_log_level(RDKafkaLogLevel::Info);
    }
    let client = config.create_with_context(watch.clone());
    client.map(Arc::new).map_err(|error| explain::error(kafka, "connect", &error))
}
