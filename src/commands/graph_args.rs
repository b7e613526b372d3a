//! What `find` and `trace` share: where the graph comes from, and which part of it counts.

use std::convert::Infallible;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::config::Config;
use crate::exit::Misuse;
use crate::graph::{Graph, Period};
use crate::store::StoredGraph;

#[derive(clap::Args)]
pub struct Source {}

impl Source {
    pub fn open(&self, config: &Config) -> anyhow::Result<Box<dyn Graph>> {
        if config.store.url.is_none() {
            let fault = "name logs with --file, or a config that has store.url with --config";
            return Err(Misuse(fault.to_owned()).into());
        }
        Ok(Box::new(StoredGraph::open(&config.store)?))
    }
}

#[derive(clap::Args)]
pub struct Times {
    /// Leave out what came before: 2026-03-01, 2026-03-01T14:30 (UTC unless it has an offset), or
    /// 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Leave out what came after
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

impl Times {
    pub fn period(&self) -> Result<Period, Misuse> {
        let all = Period::ALL;
        let within = |time: Timestamp| time.clamp(all.since, all.until);
        let since = self.since.map_or(all.since, within);
        let until = self.until.map_or(all.until, within);
        if since > until {
            return Err(Misuse(format!("--since {since} is after --until {until}; swap them")));
        }
        Ok(Period { since, until })
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let time = text.parse().ok().or_else(in_utc).or_else(ago);
    time.ok_or("write it as 2026-03-01, 2026-03-01T14:30, 2026-03-01T14:30+01:00 or 2h")
}

pub fn lower_case(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        for text in
            ["2026-03-01", "2026-03-01 00:00", "2026-03-01T01:00+01:00", "2026-03-01T00:00:00.000Z"]
        {
            assert_eq!(time(text).unwrap().to_string(), "2026-03-01T00:00:00Z");
        }
        assert!(time("2h").unwrap() < time("1h").unwrap());
        assert!(time("01/03/2026").is_err());
    }
}
