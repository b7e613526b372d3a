//! Consumer groups, with their members and lag.

use std::collections::BTreeMap;

use serde::Serialize;

use super::scan::{Span, scan};
use super::topics::{self, unless_refused};
use super::{Group, Source};
use crate::kafka::native::Member;

#[derive(Serialize)]
pub struct GroupReport {
    pub name: String,
    pub state: String,
    pub lag: i64,
    pub members: Vec<Member>,
    pub partitions: Vec<Progress>,
}

#[derive(Serialize)]
pub struct Progress {
    pub topic: String,
    pub partition: usize,
    /// `None` until the group commits here. All that the partition holds is then its lag.
    pub committed: Option<i64>,
    pub end: i64,
    pub lag: i64,
    /// The id of the member that owns the partition.
    pub member: Option<String>,
}

/// Every group, or the one with this name.
pub fn list(source: &dyn Source, only: Option<&str>) -> anyhow::Result<Vec<GroupReport>> {
    let mut names = source.group_names()?;
    names.retain(|name| only.is_none_or(|only| name == only));
    names.sort();
    names.into_iter().map(|name| report(source, name)).collect()
}

fn report(source: &dyn Source, name: String) -> anyhow::Result<GroupReport> {
    let mut group = source.group(&name)?;
    for topic in group.members.iter().flat_map(|member| member.partitions.keys()) {
        group.committed.entry(topic.clone()).or_default();
    }
    let mut partitions = Vec::new();
    for (topic, committed) in &group.committed {
        let progress = progress(source, topic, committed, &group.members);
        partitions.extend(unless_refused(progress)?.into_iter().flatten());
    }
    let Group { state, members, .. } = group;
    let lag = partitions.iter().map(|progress| progress.lag).sum();
    Ok(GroupReport { name, state, lag, members, partitions })
}

/// Lag counts from the next record that the group would get. Counted from its offset, a group that
/// has read everything would lag for ever by the transaction marker after the last record.
fn progress(
    source: &dyn Source,
    topic: &str,
    committed: &BTreeMap<i32, i64>,
    members: &[Member],
) -> anyhow::Result<Vec<Progress>> {
    let (mut rows, mut unread) = (Vec::new(), Vec::new());
    for topics::Partition { partition, start, end } in topics::partitions(source, topic)? {
        let number = partition as i32;
        let committed = committed.get(&number).copied();
        let owns = |member: &&Member| {
            member.partitions.get(topic).is_some_and(|owned| owned.contains(&number))
        };
        let member = members.iter().find(owns).map(|member| member.id.clone());
        let start = committed.unwrap_or(start).max(start).min(end);
        unread.push(Span { partition, start, end });
        rows.push(Progress {
            topic: topic.into(),
            partition,
            committed,
            end,
            lag: end - start,
            member,
        });
    }
    if rows.iter().any(|row| row.lag > 0)
        && let Some(mut reader) = unless_refused(source.reader(topic))?
    {
        rows.iter_mut().for_each(|row| row.lag = 0);
        scan(&mut *reader, &unread, |record| {
            let row = &mut rows[record.partition];
            row.lag = row.end - record.offset;
            false
        })
        // A topic that is deleted meanwhile falls silent. Asking for it again says that it is gone.
        .or_else(|error| topics::partitions(source, topic).and(Err(error)))?;
    }
    Ok(rows)
}
