//! Owns the partition's producer. It alone writes to the open transaction, a whole emission at a
//! time, so a commit may fall between any two messages. It alone acknowledges.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;
use tokio::time::Instant;
use uuid::Uuid;

use super::credit::Credit;
use super::failure::Failure;
use super::shell::{Behavior, Outcome, Post};
use super::term::Term;
use super::unwritten::Unwritten;
use crate::agent::Emission;
use crate::counts::Counts;
use crate::event::Reject;
use crate::inspect::ActorPath;
use crate::log::{Outgoing, Output, Writer};
use crate::position::{Offset, Position};
use crate::state::{Change, Mark, RecordKey, Value, encode};
use crate::watermark::Progress;

/// Unwritten state of this many rounds forces a commit, which bounds it.
const ROUNDS_OF_UNWRITTEN_STATE: usize = 2;
const RECORDS_PER_WRITE: usize = 512;

pub(super) enum Message {
    /// From the partition, before the batches that it describes.
    Routed(Routing, Credit),
    Emitted {
        agent: Uuid,
        emission: Emission,
        read_to: Offset,
        held: Option<Position>,
        credit: Credit,
    },
    /// Asks for what has been acknowledged since the last time.
    Collect(oneshot::Sender<Vec<Progress>>),
    /// After the `last` commit nothing more is written, so that no transaction is left open.
    Commit {
        watermark: Position,
        last: bool,
        done: oneshot::Sender<()>,
    },
    /// The writer is back from an errand.
    Resume(Box<dyn Writer>),
    Finished,
}

#[derive(Default)]
pub(super) struct Routing {
    pub read_to: Position,
    pub batches: Vec<(Uuid, Position)>,
    pub rejects: Vec<Reject>,
    /// Cursors of agents admitted or forgotten. They commit with the rejects that come after them,
    /// so a replay knows that a stranger below the last reject was itself rejected.
    pub cursors: Vec<(Uuid, Change)>,
}

pub(super) struct ChangelogActor {
    term: Arc<Term>,
    /// Away while an errand has it; no message is handled then.
    writer: Option<Box<dyn Writer>>,
    input: Uuid,
    mark: Mark,
    unwritten: Unwritten,
    uncommitted: Counts,
    progress: Vec<Progress>,
}

impl Behavior for ChangelogActor {
    type Message = Message;

    fn handle(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        match message {
            Message::Routed(routing, _credit) => self.write_routing(routing)?,
            Message::Emitted { agent, emission, read_to, held, credit: _credit } => {
                self.write_emission(agent, emission)?;
                self.progress.push(Progress::Acknowledged { agent, read_to, held });
            }
            Message::Collect(reply) => _ = reply.send(mem::take(&mut self.progress)),
            Message::Commit { watermark, last, done } => {
                self.commit(watermark, last, Some(done), post);
                return Ok(());
            }
            Message::Resume(writer) => self.writer = Some(writer),
            Message::Finished => {
                post.stop();
                return Ok(());
            }
        }
        let mut figures = self.term.board.changelog.figures.lock();
        figures.uncommitted_events = self.uncommitted.emitted;
        figures.uncommitted_state_bytes = self.unwritten.bytes();
        drop(figures);
        if self.unwritten.bytes() > ROUNDS_OF_UNWRITTEN_STATE * self.term.node.round_bytes {
            self.commit(self.mark.position(), false, None, post);
        } else if let Some(mut writer) = self.writer.take_if(|writer| writer.is_crowded()) {
            post.first(async move {
                writer.make_room().await?;
                Ok(Message::Resume(writer))
            });
        }
        Ok(())
    }

    fn fail(&mut self, failure: Failure, post: &mut Post<Self>) {
        self.term.report(ActorPath::Changelog(self.term.partition()), failure, None);
        post.stop();
    }

    fn is_obsolete(&self) -> bool {
        self.term.is_over()
    }
}

impl ChangelogActor {
    pub fn new(term: Arc<Term>, writer: Box<dyn Writer>, input: Uuid, mark: Mark) -> Self {
        let (unwritten, uncommitted, progress) = Default::default();
        Self { term, writer: Some(writer), input, mark, unwritten, uncommitted, progress }
    }

    fn writer(&mut self) -> &mut dyn Writer {
        self.writer.as_deref_mut().expect("messages wait while the writer is away")
    }

    fn write_routing(
        &mut self,
        Routing { read_to, batches, rejects, cursors }: Routing,
    ) -> Outcome {
        if let Some(last) = rejects.last() {
            self.mark.rejected_to = last.offset + 1;
        }
        self.write_rejects(&rejects)?;
        for (agent, cursor) in cursors {
            self.unwritten.merge(agent, [cursor]);
        }
        self.progress.push(Progress::Routed { read_to, batches });
        Ok(())
    }

    fn write_emission(&mut self, agent: Uuid, emission: Emission) -> Outcome {
        if emission.is_empty() {
            return Ok(());
        }
        let mut text = Uuid::encode_buffer();
        let key = agent.hyphenated().encode_lower(&mut text).as_bytes();
        let mut unwritten = emission.events.iter().map(|event| (key, Some(event)));
        while unwritten.len() > 0 {
            let records: Vec<_> = unwritten.by_ref().take(RECORDS_PER_WRITE).collect();
            self.writer().write(Output::Processed, &records)?;
        }
        self.write_rejects(&emission.rejects)?;
        self.unwritten.merge(agent, emission.changes);
        self.uncommitted += Counts { emitted: emission.events.len() as u64, ..emission.counts };
        Ok(())
    }

    fn write_rejects(&mut self, rejects: &[Reject]) -> Outcome {
        let partition = self.term.partition();
        for Reject { key, value, offset, reason } in rejects {
            let headers = [
                ("reason", reason.to_string()),
                ("partition", partition.to_string()),
                ("offset", offset.to_string()),
            ];
            self.writer().reject(key.as_deref(), value.as_deref(), &headers)?;
        }
        if let Some(Reject { offset, reason, .. }) = rejects.first() {
            let (actor, records) = (ActorPath::Changelog(partition), rejects.len());
            tracing::warn!(%actor, records, offset, %reason, "sent records to RejectedEvents");
        }
        self.uncommitted.rejected += rejects.len() as u64;
        Ok(())
    }

    fn commit(
        &mut self,
        watermark: Position,
        last: bool,
        done: Option<oneshot::Sender<()>>,
        post: &mut Post<Self>,
    ) {
        debug_assert!(watermark.offset >= self.mark.watermark);
        let (unwritten, mut counts) =
            (mem::take(&mut self.unwritten), mem::take(&mut self.uncommitted));
        let needed = watermark.offset > self.mark.watermark
            || unwritten.bytes() > 0
            || counts != Counts::default();
        (self.mark.watermark, self.mark.log_time) = (watermark.offset, watermark.log_time);
        let mark = (RecordKey::Mark(self.term.partition()), Some(encode(&self.mark).into()));
        let (term, input) = (self.term.clone(), self.input);
        let mut writer = self.writer.take().expect("messages wait while the writer is away");
        post.first(async move {
            if needed {
                let began = Instant::now();
                counts.changelog_records =
                    write_state(&mut *writer, unwritten.into_records().chain([mark])).await?;
                writer.commit(input).await?;
                term.board.changelog.figures.lock().last_commit_seconds =
                    Some(began.elapsed().as_secs_f64());
                note_commit(&term, counts);
            }
            done.map(|done| done.send(()));
            Ok(if last { Message::Finished } else { Message::Resume(writer) })
        });
    }
}

/// Gives the number of records.
async fn write_state(
    writer: &mut dyn Writer,
    mut records: impl Iterator<Item = (RecordKey, Option<Value>)>,
) -> Result<u64, Failure> {
    let (mut keys, mut written) = (Vec::new(), 0);
    loop {
        keys.clear();
        let with_key = |(key, value): (RecordKey, Option<Value>)| {
            let start = keys.len();
            key.write(&mut keys);
            (start..keys.len(), value)
        };
        let chunk: Vec<_> = records.by_ref().take(RECORDS_PER_WRITE).map(with_key).collect();
        if chunk.is_empty() {
            return Ok(written);
        }
        let outgoing: Vec<Outgoing> =
            chunk.iter().map(|(key, value)| (&keys[key.clone()], value.as_deref())).collect();
        writer.write(Output::Changelog, &outgoing)?;
        written += chunk.len() as u64;
        if writer.is_crowded() {
            writer.make_room().await?;
        }
    }
}

fn note_commit(term: &Term, counts: Counts) {
    term.commits.fetch_add(1, Relaxed);
    let mut totals = term.node.board.totals.lock();
    totals.commits += 1;
    totals.committed += counts;
    drop(totals);
    let actor = ActorPath::Changelog(term.partition());
    let Counts { released_early: events, evicted_for_memory: identities, .. } = counts;
    if events > 0 {
        tracing::warn!(%actor, events, "released events early to stay under max_buffered_bytes");
    }
    if identities > 0 {
        tracing::warn!(%actor, identities, "ended identities early to stay under max_state_bytes");
    }
}
