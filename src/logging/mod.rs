//! Logs go to stderr as text or JSON, filtered by `RUST_LOG`.

mod repeats;

use std::io::{self, IsTerminal};
use std::thread;

use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry};

use self::repeats::Repeats;
use crate::config::LogFormat;
use crate::terminal::inert;

/// actix tells of every worker that it starts.
const DEFAULT_FILTER: &str = "info,actix_server=warn,evtx=off";

/// Reports, when dropped, the repeats that are still only counted.
#[must_use]
pub struct Logging(Repeats);

pub fn init(format: LogFormat) -> Logging {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into());
    // It dumps each request's bytes, the token among them.
    let filter = filter.add_directive("ureq_proto=off".parse().expect("it is a directive"));
    let repeats = Repeats::default();
    let lines = lines(format, io::stderr, io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines).with(repeats.clone()).with(filter).init();
    let counted = repeats.clone();
    thread::spawn(move || {
        loop {
            thread::sleep(repeats::WINDOW);
            counted.report();
        }
    });
    Logging(repeats)
}

impl Drop for Logging {
    fn drop(&mut self) {
        self.0.report();
    }
}

fn lines(
    format: LogFormat,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    colours: bool,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    // A log whose reader has gone must not take the service with it, as `eprintln!` would.
    let layer = fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    // Text from a host can neither forge a line nor steer the terminal.
    let fields = fmt::format::debug_fn(|line, field, value| {
        let value = format!("{value:?}");
        match field.name() {
            "message" => write!(line, "{}", inert(&value)),
            name if name.starts_with("log.") => Ok(()),
            name => write!(line, "{name}={}", inert(&value)),
        }
    });
    match format {
        LogFormat::Text => layer.with_ansi(colours).fmt_fields(fields.delimited(" ")).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use serde_json::{Value, json};
    use tracing::warn;

    use super::*;

    fn logged(format: LogFormat, work: impl FnOnce(&Repeats)) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let repeats = Repeats::default();
        let lines = lines(format, Arc::new(file.reopen().unwrap()), false);
        let subscriber = tracing_subscriber::registry().with(lines).with(repeats.clone());
        tracing::subscriber::with_default(subscriber, || work(&repeats));
        fs::read_to_string(file).unwrap().lines().map(Into::into).collect()
    }

    #[test]
    fn repeats_are_counted_and_nothing_else_is_hidden() {
        let lines = logged(LogFormat::Json, |repeats| {
            let say = |actor: &str, error: &str| warn!(actor, error, "commit failed");
            (0..100).for_each(|_| say("partition/1", "timeout"));
            say("partition/2", "timeout");
            say("partition/1", "fenced");
            repeats.report();
            say("partition/1", "timeout");
            repeats.report();
            repeats.report();
            say("partition/1", "timeout");
        });
        let brief = |line: &String| {
            let line: Value = serde_json::from_str(line).unwrap();
            assert_eq!(line["level"], "WARN");
            json!([line["actor"], line["error"], line["repeats"]])
        };
        let first = json!(["partition/1", "timeout", null]);
        let expected = [
            first.clone(),
            first.clone(),
            first.clone(),
            json!(["partition/2", "timeout", null]),
            json!(["partition/1", "fenced", null]),
            json!(["partition/1", null, 97]),
            json!(["partition/1", null, 1]),
            first,
        ];
        assert_eq!(lines.iter().map(brief).collect::<Vec<_>>(), expected);
        assert!(lines[5].contains("commit failed error=timeout"), "{}", lines[5]);
    }

    #[test]
    fn text_from_a_host_stays_on_its_line() {
        let path = "a\n\x1b[2J";
        let lines = logged(LogFormat::Text, |_| warn!(%path, "bad {path}"));
        assert_eq!(lines.len(), 1);
        assert!(lines[0].ends_with(r"WARN bad a\n\u{1b}[2J path=a\n\u{1b}[2J"), "{}", lines[0]);
    }
}
