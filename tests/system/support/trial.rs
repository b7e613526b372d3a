//! Sends simulated hosts through the processor, and judges the output twice: against the
//! simulator's truth, and byte for byte against a run with no broker and no faults.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use prost::Message as _;
use provstream::fleet::{Fleet, Judge, Observed, Plan, Verdict};
use provstream_actors::{Events, Offline, Settings};
use provstream_proto::IdentifierBehavior::Required;
use provstream_proto::{EventView, IdentityOp, IdentityScope, ProvenanceEvent, ProvenanceObject};
use rdkafka::Message as _;
use rdkafka::consumer::BaseConsumer;
use uuid::Uuid;

use super::{PATIENCE, Role, Site, Writer, wait_until};

/// More than the simulator's disorder, so that no event is late.
pub const BUFFER_LIMIT: usize = 250;

pub struct Trial {
    site: Site,
    buffer_limit: usize,
    books: Arc<Mutex<Books>>,
    output: BaseConsumer,
}

struct Books {
    judge: Judge,
    undisturbed: Offline,
    expected: Digests,
    received: Digests,
}

/// Of each host's output, in order.
type Digests = BTreeMap<Uuid, DefaultHasher>;

/// Events that are being sent in the background.
pub struct Load {
    ending: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// Hosts of its own, at 300 events a second if it is a [`Load`].
pub fn fleet(agents: u32, events_per_agent: u64) -> Plan {
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let seed = rand::random();
    println!("fleet of seed {seed}");
    Plan { agents, events_per_agent, seed, rate: Some(300.0), start, ..Plan::default() }
}

/// Process 1 of the host does something at that time.
pub fn plain_event(agent: Uuid, time: u64) -> ProvenanceEvent {
    let process = ProvenanceObject::new("Process", IdentityOp::Unify, IdentityScope::Persistent);
    ProvenanceEvent {
        event_id: Uuid::from_u64_pair(1, time).into(),
        agent_id: agent.into(),
        agent_monotonic_time: time,
        source: Some(process.identified_by("pid", 1u32, Required, 0)),
        ..ProvenanceEvent::default()
    }
}

impl Trial {
    pub fn new(site: Site) -> Self {
        Self::with_buffer_limit(site, BUFFER_LIMIT)
    }

    /// Only a full buffer releases an event, so the output does not depend on any timing.
    pub fn with_buffer_limit(site: Site, buffer_limit: usize) -> Self {
        site.tune("buffer_limit", buffer_limit as i64);
        site.tune("flush_timeout", "1h");
        site.tune("offset_commit_interval", "300ms");
        let client = toml::toml! { "session.timeout.ms" = "6000" };
        site.set(Role::EventProcessor, "kafka.client", client);
        let undisturbed = Offline::new(&Settings { buffer_limit, ..Settings::default() });
        let (judge, expected, received) = Default::default();
        let books = Arc::new(Mutex::new(Books { judge, undisturbed, expected, received }));
        let (output, _) = site.consumer_from_start(&site.topics.processed);
        Self { site, buffer_limit, books, output }
    }

    /// Returns once the broker has them all.
    pub fn send(&self, events: impl IntoIterator<Item = (Uuid, Box<Observed>)>) {
        let writer = self.writer(&self.topics.raw);
        events.into_iter().for_each(|(agent, it)| send(&self.books, &writer, agent, &it));
        writer.flush();
    }

    /// Sends one such fleet after another.
    pub fn load(&self, plan: Plan) -> Load {
        let (books, writer) = (self.books.clone(), self.writer(&self.topics.raw));
        let (ending, rate) = (Arc::new(AtomicBool::new(false)), plan.rate.unwrap());
        let told = ending.clone();
        let thread = thread::spawn(move || {
            for seed in (plan.seed..).take_while(|_| !told.load(Relaxed)) {
                let began = Instant::now();
                for (count, (agent, observed)) in Fleet::new(Plan { seed, ..plan }).enumerate() {
                    if count % 50 == 0 && !told.load(Relaxed) {
                        let due = Duration::from_secs_f64(count as f64 / rate);
                        thread::sleep(due.saturating_sub(began.elapsed()));
                        writer.poll();
                    }
                    send(&books, &writer, agent, &observed);
                }
            }
            writer.flush();
        });
        Load { ending, thread: Some(thread) }
    }

    /// Judges the output that has arrived.
    pub fn verdict(&self) -> Verdict {
        while let Some(polled) = self.output.poll(Duration::from_millis(20)) {
            // The end of a partition, or a broker that is away.
            let Ok(message) = polled else { continue };
            let (bytes, mut books) = (message.payload().unwrap(), self.books.lock());
            if books.judge.receive(&view(bytes)) {
                digest(&mut books.received, bytes);
            }
        }
        self.books.lock().judge.verdict()
    }

    /// Until more has been committed than when it was called.
    #[track_caller]
    pub fn wait_for_progress(&self) {
        let before = self.verdict().received;
        wait_until("more output", || self.verdict().received > before);
    }

    /// Fills every host's buffer with events that sort last, which pushes all others out.
    pub fn push_out(&self) {
        let writer = self.writer(&self.topics.raw);
        for agent in self.hosts() {
            for time in 0..self.buffer_limit as u64 {
                writer
                    .send_event(&ProvenanceEvent { boot_id: u32::MAX, ..plain_event(agent, time) });
            }
        }
        writer.flush();
    }

    pub fn hosts(&self) -> Vec<Uuid> {
        self.books.lock().expected.keys().copied().collect()
    }

    /// Waits for every event, and holds the output against that of an undisturbed run.
    #[track_caller]
    pub fn compare(&self) -> Verdict {
        let (mut verdict, mut moved_at) = (self.verdict(), Instant::now());
        while verdict.missing() > 0 {
            assert!(moved_at.elapsed() < PATIENCE, "events are lost: {verdict:?}");
            if std::mem::replace(&mut verdict, self.verdict()) != verdict {
                moved_at = Instant::now();
            }
        }
        assert!(verdict.sent > 0);
        assert_eq!((verdict.duplicated, verdict.out_of_order), (0, 0), "{verdict:?}");
        let Books { undisturbed, expected, received, .. } = &mut *self.books.lock();
        while let Some(events) = undisturbed.finish() {
            digest_all(expected, events);
        }
        for (agent, digest) in expected {
            assert_eq!(received[agent].finish(), digest.finish(), "{agent} differs: {verdict:?}");
        }
        verdict
    }

    /// Ends the trial: nothing is lost, doubled, late, merged or split.
    #[track_caller]
    pub fn verify(&self) {
        self.push_out();
        let verdict = self.compare();
        assert_eq!((verdict.faults(), verdict.late), (0, 0), "{verdict:?}");
    }
}

impl Deref for Trial {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Load {
    /// Sends the rest of the present fleet at once.
    pub fn finish(mut self) {
        self.ending.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.ending.store(true, Relaxed);
    }
}

fn send(books: &Mutex<Books>, writer: &Writer, agent: Uuid, observed: &Observed) {
    let bytes = observed.event.encode_to_vec();
    {
        let Books { judge, undisturbed, expected, .. } = &mut *books.lock();
        judge.expect(agent, observed);
        expected.entry(agent).or_default();
        digest_all(expected, undisturbed.push(&bytes).unwrap());
    }
    writer.send(None, Some(agent.to_string().as_bytes()), Some(&bytes));
}

fn digest_all(digests: &mut Digests, events: &Events) {
    events.iter().for_each(|event| digest(digests, event));
}

fn digest(digests: &mut Digests, event: &[u8]) {
    digests.entry(Uuid::from_slice(view(event).agent_id).unwrap()).or_default().write(event);
}

fn view(bytes: &[u8]) -> EventView<'_> {
    let mut view = EventView::default();
    view.merge(bytes).unwrap();
    view
}
