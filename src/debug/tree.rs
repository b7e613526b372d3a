//! The endpoint's answers as a tree for a terminal.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::table;
use crate::terminal::inert;

const HEADER: [&str; 6] = ["ACTOR", "STATE", "UP", "RESTARTS", "QUEUE", "DETAILS"];
/// The figures worth a place on an actor's line, where it has them.
const BRIEF: [&str; 9] = [
    "rebalances",
    "lag",
    "agents",
    "identities",
    "buffered",
    "late",
    "stale",
    "evicted",
    "uncommitted_events",
];

pub fn write_overview(mut out: impl Write, overview: &Value) -> io::Result<()> {
    let now = time(&overview["now"]).unwrap_or_else(Timestamp::now);
    write_tree(&mut out, list(&overview["actors"]), now)?;
    match overview["unready"].as_str() {
        Some(reason) => writeln!(out, "\nnot ready: {}", inert(reason)),
        None => Ok(()),
    }
}

/// All its figures, and then its children.
pub fn write_actor(mut out: impl Write, actor: &Value) -> io::Result<()> {
    let mut figures = Vec::new();
    for (name, value) in actor.as_object().into_iter().flatten() {
        match value {
            _ if matches!(&name[..], "children" | "next") => {}
            Value::Object(parts) => {
                figures.extend(parts.iter().map(|(part, it)| [format!("{name}.{part}"), text(it)]));
            }
            _ => figures.push([name.clone(), text(value)]),
        }
    }
    table::write(&mut out, ["FIGURE", "VALUE"], figures)?;
    let children = list(&actor["children"]);
    if children.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    write_tree(out, &[std::slice::from_ref(actor), children].concat(), Timestamp::now())
}

/// A child follows its parent in `actors`.
fn write_tree(out: impl Write, actors: &[Value], now: Timestamp) -> io::Result<()> {
    let own_name = |actor: &Value| Some(actor["path"].as_str()?.splitn(3, '/').nth(2)?.to_owned());
    let rows = actors.iter().enumerate().map(|(index, actor)| {
        let is_last = actors.get(index + 1).and_then(own_name).is_none();
        let name = match own_name(actor) {
            Some(name) => format!("{} {name}", if is_last { "└─" } else { "├─" }),
            None => text(&actor["path"]),
        };
        [
            name,
            text(&actor["state"]),
            table::or_dash(actor["uptime_seconds"].as_f64().map(span)),
            text(&actor["restarts"]),
            text(&actor["queue_depth"]),
            details(actor, now).join(", "),
        ]
    });
    table::write(out, HEADER, rows)
}

/// What is wrong comes first.
fn details(actor: &Value, now: Timestamp) -> Vec<String> {
    let age = |at: &Value| time(at).map(|at| span(now.duration_since(at).as_secs_f64()));
    let mut details = Vec::new();
    details
        .extend(actor["stuck_seconds"].as_f64().map(|stuck| format!("STUCK for {}", span(stuck))));
    details.extend(list(&actor["stuck_agents"]).iter().map(|path| format!("STUCK {}", text(path))));
    if let [Some(start), Some(position), Some(end)] =
        ["start", "position", "end"].map(|part| actor["restore"][part].as_i64())
    {
        details.push(format!("restored {}%", (position - start) * 100 / (end - start).max(1)));
    }
    for name in BRIEF {
        details.extend(actor[name].as_i64().map(|n| format!("{} {n}", name.replace('_', " "))));
    }
    // The commit actor says the same as its partition, which is the one with a lag.
    let (holder, failure) = (&actor["watermark_held_by"], &actor["last_failure"]);
    match (actor.get("lag"), age(&holder["since"]), age(&actor["last_commit"])) {
        (Some(_), Some(age), _) => {
            details.push(format!("held {age} by {}", text(&holder["agent"])))
        }
        (_, _, Some(age)) => {
            details.push(format!("committed {} {age} ago", text(&actor["committed_offset"])));
        }
        _ => {}
    }
    let failed = |age| format!("failed {age} ago: {}", text(&failure["reason"]));
    details.extend(age(&failure["at"]).map(failed));
    details
}

/// In its two largest units.
fn span(seconds: f64) -> String {
    let words = humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    words.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn trouble_stands_out_and_stays_text() {
        let actor = |path: &str, mut figures: Value| {
            figures["path"] = path.into();
            (figures["state"], figures["restarts"]) = ("running".into(), 0.into());
            figures
        };
        let minute_ago = "2026-03-01T11:59:00Z";
        let overview = json!({
            "now": "2026-03-01T12:00:00Z",
            "unready": "partition/1 is not running",
            "actors": [
                actor("partition/0", json!({
                    "uptime_seconds": 3725.5, "lag": 7, "stuck_agents": ["partition/0/agent/a"],
                    "watermark_held_by": { "agent": "a", "since": minute_ago },
                })),
                actor("partition/0/changelog", json!({ "stuck_seconds": 6.2, "queue_depth": 4 })),
                actor("partition/0/commit", json!({
                    "last_failure": { "reason": "\x1b[2J", "at": minute_ago },
                })),
                actor("partition/1", json!({ "restore": { "start": 10, "position": 15, "end": 30 } })),
            ],
        });
        let mut out = Vec::new();
        write_overview(&mut out, &overview).unwrap();
        let expected = r"
ACTOR         STATE    UP     RESTARTS  QUEUE  DETAILS
partition/0   running  1h 2m  0         -      STUCK partition/0/agent/a, lag 7, held 1m by a
├─ changelog  running  -      0         4      STUCK for 6s
└─ commit     running  -      0         -      failed 1m ago: \u{1b}[2J
partition/1   running  -      0         -      restored 25%

not ready: partition/1 is not running
";
        assert_eq!(String::from_utf8(out).unwrap(), expected[1..]);
    }
}
