//! Reads whole files once, oldest first.

use std::io::{self, Read};

use anyhow::Context;
use hashbrown::HashSet;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use uuid::Uuid;

use super::frames::Frames;
use super::input::{Container, Input, Preview};
use super::proto::{self, Messages};
use super::reader::Reader;
use super::sysmon;
use super::tally::{Place, Skip};

/// A sink's answer to one event that it cannot take. A message of a proto file is then unreadable,
/// and the rest goes on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Less is explained by calls that blocked.
const OVERLAP_MILLIS: u64 = 10_000;

type Sink<'a> = &'a mut dyn FnMut(Uuid, &[u8]) -> anyhow::Result<()>;

impl Reader {
    pub fn read_all(
        &mut self,
        inputs: Vec<Input>,
        show_progress: bool,
        mut sink: impl FnMut(Uuid, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let total_bytes = inputs.iter().map(Input::size).sum();
        let progress =
            if show_progress { progress_bar(total_bytes) } else { ProgressBar::hidden() };
        let (mut previews, mut hosts) = (Vec::new(), HashSet::new());
        for mut input in inputs {
            let preview = input.preview(self.format).context(input.name.clone())?;
            hosts.extend(preview.hosts.iter().cloned());
            previews.push((input, preview));
        }
        if hosts.len() > 1 {
            self.run.agents.expect_several();
        }
        previews.sort_by_key(|(_, preview)| preview.start);

        self.state.sysmon.start_sorting();
        for (input, preview) in previews {
            let name = input.name.clone();
            self.warn_of_overlap(&name, &preview);
            let unit = match preview.container {
                Container::Text => ":",
                Container::Evtx => ", chunk ",
                Container::Proto => ", message ",
            };
            let file = self.run.tally.add_file(&name, unit);
            let source = &mut input.open(preview.container, &progress).context(name)?;
            match preview.container {
                Container::Text => self.read_text(file, source, &mut sink)?,
                Container::Evtx => self.read_evtx(file, source)?,
                Container::Proto => self.read_proto(file, source, &mut sink)?,
            }
        }
        self.close_events();
        self.drain(&mut sink)?;
        if let Some(mut sorted) = self.state.sysmon.sorted(&mut self.run)? {
            while let Some((place, record)) = sorted.next()? {
                self.state.sysmon.map(&mut self.run, place, &record)?;
                self.drain(&mut sink)?;
            }
        }
        Ok(())
    }

    fn warn_of_overlap(&self, name: &str, preview: &Preview) {
        let overlaps = |host: &String| {
            let latest = self.state.audit.latest_millis(host);
            preview.start.is_some_and(|(millis, _)| millis + OVERLAP_MILLIS < latest)
        };
        if preview.hosts.iter().any(overlaps) {
            tracing::warn!(
                "{name} starts before the file before it ends, yet both are taken for one host's; \
                 if it is a copy, or another host's log, read it apart"
            );
        }
    }

    fn read_text(&mut self, file: u32, source: &mut dyn Read, sink: Sink) -> anyhow::Result<()> {
        let mut frames = Frames::default();
        loop {
            let more = frames.fill(source).unwrap_or_else(|error| self.cut_short(file, &error));
            while let Some(frame) = frames.next(!more) {
                self.frame(file, frame)?;
            }
            self.drain(&mut *sink)?;
            if !more {
                return Ok(());
            }
        }
    }

    fn read_evtx(&mut self, file: u32, source: &mut dyn Read) -> anyhow::Result<()> {
        let mut chunks = sysmon::Chunks::new(file, source);
        loop {
            let records = match chunks.next(&mut self.run.tally) {
                Ok(Some(records)) => records,
                Ok(None) => return Ok(()),
                Err(error) => {
                    self.cut_short(file, &error);
                    return Ok(());
                }
            };
            for (place, record) in records {
                self.run.tally.record(place);
                self.state.sysmon.record(&mut self.run, place, record)?;
            }
        }
    }

    fn read_proto(&mut self, file: u32, source: &mut dyn Read, sink: Sink) -> anyhow::Result<()> {
        let (mut messages, tally) = (Messages::new(source), &mut self.run.tally);
        for line in 1.. {
            let place = Place { file, line };
            let message = match messages.next() {
                Ok(Some(message)) => message,
                Ok(None) => break,
                Err(error) => {
                    let fix = "check that it is whole, and holds length-delimited events";
                    tally.damaged(place, format!("at message {line}: {error}; {fix}"));
                    break;
                }
            };
            tally.record(place);
            let outcome = match proto::agent(message).map(|agent| sink(agent, message)) {
                Ok(Ok(())) => Ok(()),
                Ok(Err(error)) => Err(Skip::unreadable(error.downcast::<Refusal>()?.0)),
                Err(skip) => Err(skip),
            };
            tally.recognised(place);
            tally.events += u64::from(outcome.is_ok());
            tally.log_event(place, outcome);
        }
        Ok(())
    }

    /// Notes that a file cannot be read on, and so has no more.
    fn cut_short(&mut self, file: u32, error: &io::Error) -> bool {
        let cause = format!("it cannot be read to its end ({error}); get a whole copy");
        self.run.tally.damaged(Place { file, line: 0 }, cause);
        false
    }
}

/// Shows only on a terminal.
fn progress_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
