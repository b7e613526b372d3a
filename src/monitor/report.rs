//! What browsers are told each second.

use std::cmp::Reverse;
use std::hash::Hash;
use std::time::Duration;

use hashbrown::HashMap;
use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::meter::{Interval, Meter};
use super::roster::{Count, Tally};

/// Longer than the processor's usual transaction, and a sample or two.
const BEHIND_AFTER: Duration = Duration::from_secs(10);
const SILENT_AFTER: Duration = Duration::from_secs(60);
const LISTED: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Starting,
    Live,
    Behind,
    Failing,
}

#[derive(Clone, Default, Serialize)]
pub struct Report {
    pub topic: String,
    pub state: State,
    /// Why it is behind or failing.
    pub reason: Option<String>,
    /// When counting began.
    pub since: Timestamp,
    /// How long ago the moment is that the figures describe.
    pub delay_seconds: f64,
    pub total: Count,
    /// `None` unless live.
    pub rates: Option<Rates>,
    silent: Silent,
    /// Seconds from `since`, events a second, bytes a second.
    history: Vec<[f64; 3]>,
    #[serde(skip)]
    settled: Duration,
}

#[derive(Clone, Serialize)]
pub struct Rates {
    #[serde(flatten)]
    all: Rate,
    partitions: Vec<Rate>,
    types: Busiest,
    agents: Busiest,
}

#[derive(Clone, Serialize)]
struct Rate {
    events_per_second: f64,
    bytes_per_second: f64,
    late_share: f64,
}

#[derive(Clone, Serialize)]
struct Busiest {
    /// How many different ones were seen.
    count: usize,
    /// There were more than can be told apart, so `count` is too low.
    overflowed: bool,
    busiest: Vec<Named>,
}

#[derive(Clone, Serialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    rate: Rate,
}

#[derive(Clone, Default, Serialize)]
struct Silent {
    count: usize,
    /// Those that had sent the most.
    agents: Vec<SilentAgent>,
}

#[derive(Clone, Serialize)]
struct SilentAgent {
    name: Uuid,
    events: u64,
    seconds: u64,
}

impl Report {
    /// The figures of the settled intervals. [`Report::judged`] says whether they are current.
    pub fn of(topic: &str, since: Timestamp, meter: &Meter) -> Self {
        let settled = meter.recent.back().map_or(Duration::ZERO, |last| last.until);
        let history = meter.history.iter().map(|point| {
            let rate = Rate::of(point.count, point.length);
            [point.until.as_secs_f64(), rate.events_per_second, rate.bytes_per_second].map(tenths)
        });
        Self {
            topic: topic.to_owned(),
            since,
            total: meter.total,
            rates: meter.recent.front().map(|first| Rates::of(meter, settled - first.from)),
            silent: Silent::of(meter, settled),
            history: history.collect(),
            settled,
            ..Self::default()
        }
    }

    /// `now` counts from `since`. A rate that is not current is withheld.
    pub fn judged(mut self, now: Duration) -> Self {
        let delay = now.saturating_sub(self.settled);
        self.delay_seconds = tenths(delay.as_secs_f64());
        self.state = match (&self.reason, &self.rates) {
            (Some(_), _) => State::Failing,
            _ if delay > BEHIND_AFTER => State::Behind,
            (_, None) => State::Starting,
            (_, Some(_)) => State::Live,
        };
        if self.state == State::Behind {
            self.reason = Some(format!(
                "the count is {} s behind: more arrives than the monitor can read, a transaction \
                 is still open, or a broker is slow to answer",
                delay.as_secs()
            ));
        }
        self.rates.take_if(|_| self.state != State::Live);
        self
    }
}

impl Rates {
    fn of(meter: &Meter, length: Duration) -> Self {
        let (mut all, mut partitions) = (Count::default(), Vec::new());
        for interval in &meter.recent {
            partitions.resize(interval.partitions.len(), Count::default());
            for (sum, &count) in partitions.iter_mut().zip(&interval.partitions) {
                *sum += count;
                all += count;
            }
        }
        let lossy = |name: &Vec<u8>| String::from_utf8_lossy(name).into_owned();
        Self {
            all: Rate::of(all, length),
            partitions: partitions.into_iter().map(|count| Rate::of(count, length)).collect(),
            types: Busiest::of(meter, |interval| &interval.types, lossy, length),
            agents: Busiest::of(meter, |interval| &interval.agents, Uuid::to_string, length),
        }
    }
}

impl Rate {
    fn of(count: Count, length: Duration) -> Self {
        Self {
            events_per_second: tenths(count.events as f64 / length.as_secs_f64()),
            bytes_per_second: tenths(count.bytes as f64 / length.as_secs_f64()),
            late_share: count.late as f64 / count.events.max(1) as f64,
        }
    }
}

impl Busiest {
    fn of<K: Ord + Hash>(
        meter: &Meter,
        tally: fn(&Interval) -> &Tally<K>,
        spell: impl Fn(&K) -> String,
        length: Duration,
    ) -> Self {
        let mut sums = HashMap::<&K, Count>::new();
        for (name, &count) in meter.recent.iter().flat_map(|interval| &tally(interval).named) {
            *sums.entry(name).or_default() += count;
        }
        let named = |(name, count)| Named { name: spell(name), rate: Rate::of(count, length) };
        Self {
            count: sums.len(),
            overflowed: meter.recent.iter().any(|interval| tally(interval).others.events > 0),
            busiest: first(sums, |&(name, count)| (Reverse(count.events), name))
                .map(named)
                .collect(),
        }
    }
}

impl Silent {
    fn of(meter: &Meter, now: Duration) -> Self {
        let known = meter.agents.known.iter();
        let silent =
            known.filter(|(_, seen)| seen.last + SILENT_AFTER <= now).map(|(&name, seen)| {
                SilentAgent { name, events: seen.events, seconds: (now - seen.last).as_secs() }
            });
        let silent: Vec<_> = silent.collect();
        let count = silent.len();
        Self { count, agents: first(silent, |agent| (Reverse(agent.events), agent.name)).collect() }
    }
}

/// As many as are listed, without sorting the rest.
fn first<T, K: Ord>(
    all: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    let mut all = Vec::from_iter(all);
    if all.len() > LISTED {
        all.select_nth_unstable_by_key(LISTED, &key);
        all.truncate(LISTED);
    }
    all.sort_by_key(key);
    all.into_iter()
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use provstream_proto::ProvenanceEvent;
    use serde_json::{Value, json};

    use super::*;
    use crate::browse::Record;
    use crate::browse::decode::Contents;

    /// Agent 1 sends three events a second, one of them late. Agent 2 sends one, and stops.
    fn after_70_seconds() -> Report {
        let (mut meter, mut offset) = (Meter::new(Contents::Events, 1), 0);
        for second in 1..=70 {
            let mut events = vec![(1, "Read", false), (1, "Read", false), (1, "Write", true)];
            events.extend((second <= 4).then_some((2, "Read", false)));
            for (agent, name, late) in events {
                let (agent_id, event_type) = (vec![agent; 16], name.to_owned());
                let event = ProvenanceEvent { agent_id, event_type, late, ..Default::default() };
                let value = event.encode_to_vec();
                meter.count(&Record { offset, value: Some(&value), ..Record::default() });
                offset += 1;
            }
            meter.sample(vec![offset], Duration::from_secs(second));
            meter.settle(&[(0, offset)]);
        }
        Report::of("RawEvents", Timestamp::UNIX_EPOCH, &meter)
    }

    fn at(second: u64) -> Value {
        json!(after_70_seconds().judged(Duration::from_secs(second)))
    }

    #[test]
    fn tells_the_busiest_and_the_silent() {
        let report = at(71);
        let rates = &report["rates"];
        assert_eq!(report["state"], "live");
        assert_eq!(report["total"]["events"], 214);
        assert_eq!(rates["events_per_second"], 3.0);
        assert_eq!(rates["bytes_per_second"], 75.0);
        assert_eq!(rates["late_share"], 1.0 / 3.0);
        assert_eq!(rates["types"]["busiest"][0]["name"], "Read");
        assert_eq!(rates["types"]["busiest"][1]["late_share"], 1.0);
        assert_eq!(rates["agents"]["count"], 1);
        let silent = json!([{ "name": Uuid::from_bytes([2; 16]), "events": 4, "seconds": 66 }]);
        assert_eq!(report["silent"]["agents"], silent);
    }

    #[test]
    fn withholds_a_rate_that_is_not_current() {
        let report = at(90);
        assert_eq!((&report["state"], &report["rates"]), (&json!("behind"), &Value::Null));
        assert!(report["reason"].as_str().unwrap().contains("20 s behind"));
    }
}
