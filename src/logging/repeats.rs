//! Keeps one fault from flooding the log. Only a line that equals an earlier one in level, message
//! and every field is held back, and its count is reported.

use std::fmt::{Debug, Write};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber, error, info, warn};
use tracing_subscriber::layer::{Context, Layer};

/// How often counts are reported.
pub const WINDOW: Duration = Duration::from_secs(10);
/// Equal lines that are printed before the rest are counted.
const BURST: u64 = 3;
/// Further distinct lines in one window are printed without being remembered.
const MAX_LINES: usize = 10_000;

/// How often each line has come in this window.
#[derive(Clone, Default)]
pub struct Repeats(Arc<Mutex<HashMap<Line, u64>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    level: Level,
    actor: Option<String>,
    text: String,
}

impl Repeats {
    /// Ends a window. A line that was held back in it stays so through the next.
    pub fn report(&self) {
        let mut held_back = Vec::new();
        self.0.lock().retain(|line, count| {
            let repeats = mem::replace(count, BURST).saturating_sub(BURST);
            held_back.extend((repeats > 0).then(|| (line.clone(), repeats)));
            repeats > 0
        });
        for (Line { level, actor, text }, repeats) in held_back {
            match level {
                Level::ERROR => error!(actor, repeats, "repeated:{text}"),
                Level::WARN => warn!(actor, repeats, "repeated:{text}"),
                _ => info!(actor, repeats, "repeated:{text}"),
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Repeats {
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        let level = *event.metadata().level();
        // Whoever asks for debug lines wants them all.
        if level > Level::INFO || event.metadata().target() == module_path!() {
            return true;
        }
        let mut line = Line { level, actor: None, text: String::new() };
        event.record(&mut line);
        let mut lines = self.0.lock();
        if lines.len() >= MAX_LINES && !lines.contains_key(&line) {
            return true;
        }
        let count = lines.entry(line).or_default();
        *count += 1;
        *count <= BURST
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "actor" => self.actor = Some(format!("{value:?}")),
            "message" => _ = write!(self.text, " {value:?}"),
            name if name.starts_with("log.") => {}
            name => _ = write!(self.text, " {name}={value:?}"),
        }
    }
}
