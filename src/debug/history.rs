//! The node's rate and lag over the last minutes, so that a dashboard opened after an incident
//! still shows it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use parking_lot::Mutex;
use provstream_actors::Inspector;
use serde::Serialize;

use super::partitions;

const STEP: Duration = Duration::from_secs(1);
const SAMPLES: usize = 300;

/// Milliseconds since the Unix epoch, records read a second, and the lag of all partitions.
#[derive(Clone, Copy, Serialize)]
pub struct Sample(i64, u64, i64);

#[derive(Default)]
pub struct History(Mutex<VecDeque<Sample>>);

impl History {
    /// Takes samples for as long as the result is kept.
    pub fn record(inspector: Inspector) -> io::Result<Arc<Self>> {
        let history = Arc::new(Self::default());
        let kept = Arc::downgrade(&history);
        thread::Builder::new().name("history".to_owned()).spawn(move || {
            loop {
                let (began, before) = (Instant::now(), inspector.totals().read);
                thread::sleep(STEP);
                let Some(history) = kept.upgrade() else { return };
                let rate =
                    (inspector.totals().read - before) as f64 / began.elapsed().as_secs_f64();
                let lag = partitions(&inspector.actors()).filter_map(|(_, it)| it.lag).sum();
                history.add(Sample(Timestamp::now().as_millisecond(), rate.round() as u64, lag));
            }
        })?;
        Ok(history)
    }

    /// The oldest comes first.
    pub fn samples(&self) -> VecDeque<Sample> {
        self.0.lock().clone()
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.0.lock();
        if samples.len() == SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}
