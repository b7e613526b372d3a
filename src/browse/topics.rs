//! Topics, with their offsets and settings.

use std::borrow::Cow;
use std::time::Duration;

use serde::Serialize;

use super::{At, Source};
use crate::kafka::explain::Refused;
use crate::kafka::native::TopicSettings;
use crate::kafka::topics::Topics;

#[derive(Serialize)]
pub struct Topic {
    pub name: String,
    pub readable: bool,
    /// Transaction markers and records removed by compaction count too.
    pub offsets: i64,
    /// In words, where the settings may be seen.
    pub retention: Option<String>,
    pub partitions: Vec<Partition>,
    /// `None` without the right to see them.
    pub settings: Option<TopicSettings>,
}

#[derive(Serialize)]
pub struct Partition {
    pub partition: usize,
    pub start: i64,
    pub end: i64,
}

/// One of our topics may be named without the prefix.
pub fn full_name<'a>(source: &dyn Source, name: &'a str) -> Cow<'a, str> {
    let short = Topics::with_prefix("").all().iter().position(|short| *short == name);
    short.map_or(name.into(), |index| source.our_topics().all()[index].to_owned().into())
}

/// Ours come first. Kafka's own, whose names begin with `__`, are left out.
fn names(source: &dyn Source) -> anyhow::Result<Vec<String>> {
    let ours = source.our_topics().all();
    let mut names = source.topic_names()?;
    names.retain(|name| !name.starts_with("__"));
    names.sort();
    names.sort_by_key(|name| ours.iter().position(|our| our == name).unwrap_or(ours.len()));
    Ok(names)
}

pub fn list(source: &dyn Source) -> anyhow::Result<Vec<Topic>> {
    // A topic may be deleted between the listing and its turn.
    let still_there = |name: &String| unless_refused(describe(source, name)).transpose();
    names(source)?.iter().filter_map(still_there).collect()
}

pub fn describe(source: &dyn Source, name: &str) -> anyhow::Result<Topic> {
    let partitions = partitions(source, name)?;
    let settings = unless_refused(source.settings(name))?;
    Ok(Topic {
        name: name.to_owned(),
        readable: unless_refused(source.may_read(name))?.is_some(),
        offsets: partitions.iter().map(|partition| partition.end - partition.start).sum(),
        retention: settings.as_ref().and_then(retention),
        partitions,
        settings,
    })
}

fn retention(settings: &TopicSettings) -> Option<String> {
    let expires = settings.get("cleanup.policy")?.contains("delete");
    // Kafka's -1 means no limit.
    let limit = settings.get("retention.ms")?.parse().ok().filter(|_| expires);
    let in_words = |limit| humantime::format_duration(Duration::from_millis(limit)).to_string();
    Some(limit.map_or_else(|| "for ever".to_owned(), in_words))
}

pub fn partitions(source: &dyn Source, topic: &str) -> anyhow::Result<Vec<Partition>> {
    let bounds = source.offsets(topic, At::Start)?.into_iter().zip(source.offsets(topic, At::End)?);
    Ok(bounds
        .enumerate()
        .map(|(partition, (start, end))| Partition { partition, start, end })
        .collect())
}

pub(super) fn unless_refused<T>(answer: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match answer {
        Err(error) if error.is::<Refused>() => Ok(None),
        answer => answer.map(Some),
    }
}
