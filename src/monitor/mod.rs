//! The monitor: live rates of one topic and a browser for the rest, as a web page.

mod counter;
mod messages;
mod meter;
mod report;
mod roster;
mod routes;

use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use self::counter::{Counter, TICK};
use self::report::Report;
use crate::browse::{Source, topics};
use crate::config::MonitorConfig;
use crate::web::{self, Listener, Server};

/// Each takes a thread and a Kafka client with its buffers. Further ones wait their turn.
const LOOKUPS_AT_ONCE: usize = 4;

struct Monitor {
    source: Arc<dyn Source>,
    counter: Mutex<Counter>,
    /// The latest report as a server-sent event. Only the latest is kept, so a slow browser skips
    /// reports and delays nobody.
    frame: watch::Sender<Bytes>,
    lookups: Arc<Semaphore>,
}

pub fn bind(config: &MonitorConfig) -> anyhow::Result<Listener> {
    web::bind("monitor", &config.listen, config.token.as_ref())
}

/// Counts `topic` and serves the page, until the server is dropped.
pub fn serve(listener: Listener, source: Arc<dyn Source>, topic: &str) -> anyhow::Result<Server> {
    let counter = Counter::start(source.clone(), &topics::full_name(&*source, topic))?;
    let monitor = Arc::new(Monitor {
        source,
        counter: Mutex::new(counter),
        frame: watch::Sender::default(),
        lookups: Arc::new(Semaphore::new(LOOKUPS_AT_ONCE)),
    });
    monitor.publish();
    let alive = Arc::downgrade(&monitor);
    thread::Builder::new().name("publisher".to_owned()).spawn(move || {
        while alive.upgrade().map(|monitor| monitor.publish()).is_some() {
            thread::sleep(TICK);
        }
    })?;
    listener.serve(move |routes| {
        routes::add(routes, monitor.clone());
    })
}

impl Monitor {
    fn report(&self) -> Report {
        self.counter.lock().report()
    }

    fn publish(&self) {
        // Held throughout, so that no report of the old topic can follow a switch.
        let counter = self.counter.lock();
        let report = serde_json::to_string(&counter.report()).expect("it has only text for keys");
        self.frame.send_replace(format!("data: {report}\n\n").into());
    }

    /// The old topic stays unless the new one can be read.
    fn switch(&self, topic: &str) -> anyhow::Result<Report> {
        let topic = topics::full_name(&*self.source, topic);
        if topic != self.report().topic {
            let counter = Counter::start(self.source.clone(), &topic)?;
            *self.counter.lock() = counter;
            tracing::info!(%topic, "switched topic");
            self.publish();
        }
        Ok(self.report())
    }
}
