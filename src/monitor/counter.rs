//! A thread that reads one topic from its end and keeps a report of it.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::meter::Meter;
use super::report::Report;
use crate::browse::decode::Contents;
use crate::browse::{At, Item, Reader, Source};
use crate::kafka::explain::Refused;

pub const TICK: Duration = Duration::from_secs(1);

/// Its thread ends when this is dropped.
pub struct Counter(Arc<Mutex<Latest>>);

struct Latest {
    began: Instant,
    report: Report,
}

impl Counter {
    /// Fails if the topic cannot be read.
    pub fn start(source: Arc<dyn Source>, topic: &str) -> anyhow::Result<Self> {
        let reading = Reading::begin(source, topic.to_owned())?;
        let latest = Arc::new(Mutex::new(reading.latest()));
        let shared = Arc::downgrade(&latest);
        thread::Builder::new().name("counter".to_owned()).spawn(move || reading.run(&shared))?;
        Ok(Self(latest))
    }

    /// Never waits for a broker.
    pub fn report(&self) -> Report {
        let latest = self.0.lock();
        latest.report.clone().judged(latest.began.elapsed())
    }
}

struct Reading {
    source: Arc<dyn Source>,
    topic: String,
    reader: Box<dyn Reader>,
    meter: Meter,
    began: (Instant, Timestamp),
    /// As last sampled.
    ends: Vec<i64>,
}

impl Reading {
    fn begin(source: Arc<dyn Source>, topic: String) -> anyhow::Result<Self> {
        let mut reader = source.reader(&topic)?;
        let ends = source.offsets(&topic, At::Written)?;
        let began = (Instant::now(), Timestamp::now());
        reader.assign(&Vec::from_iter(ends.iter().copied().enumerate()))?;
        let meter = Meter::new(Contents::of(&topic), ends.len());
        Ok(Self { source, topic, reader, meter, began, ends })
    }

    fn run(mut self, shared: &Weak<Mutex<Latest>>) {
        while shared.strong_count() > 0 {
            let outcome = self.count_for_a_tick();
            let mut latest = self.latest();
            if let Err(error) = &outcome {
                tracing::warn!(topic = self.topic, "cannot count: {error:#}");
                latest.report.reason = Some(format!("{error:#}"));
                if error.is::<Refused>() {
                    // It may have been deleted. If so, its offsets will mean nothing.
                    self.ends.clear();
                }
            }
            if let Some(shared) = shared.upgrade() {
                *shared.lock() = latest;
            }
            if outcome.is_err() {
                thread::sleep(TICK);
            }
        }
    }

    fn count_for_a_tick(&mut self) -> anyhow::Result<()> {
        let next_sample = Instant::now() + TICK;
        while let Some(wait) = next_sample.checked_duration_since(Instant::now()) {
            self.reader.poll(wait, &mut |item| {
                if let Item::Record(record) = item {
                    self.meter.count(&record);
                }
            })?;
        }
        let ends = self.source.offsets(&self.topic, At::Written)?;
        let shrunk = ends.iter().zip(&self.ends).any(|(now, before)| now < before);
        if shrunk || ends.len() != self.ends.len() {
            tracing::warn!(topic = self.topic, "the topic has changed; counting afresh");
            *self = Self::begin(self.source.clone(), self.topic.clone())?;
            return Ok(());
        }
        self.ends.clone_from(&ends);
        self.meter.sample(ends, self.began.0.elapsed());
        self.meter.settle(&self.reader.positions()?);
        Ok(())
    }

    fn latest(&self) -> Latest {
        Latest { began: self.began.0, report: Report::of(&self.topic, self.began.1, &self.meter) }
    }
}
