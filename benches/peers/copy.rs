//! Copies RawEvents to ProcessedEvents with no logic: the physical limit of the processor. It has
//! the processor's clients, settings, batch calls and transactions.
//!
//! With `--restore` it only reads the changelog, which is the limit of a restore. Either way it says
//! `done` at the end of every partition and then stays, so that its costs can be taken.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use provstream::config::Config;
use provstream::kafka::layout;
use provstream::kafka::native::Failure;
use provstream::kafka::native::batch::{BatchProducer, Fetch, Fetched};
use provstream::kafka::topics::Topics;
use provstream::kafka::watch::Watch;
use provstream::processor::fetchers::fetcher_config;
use provstream::processor::pace::Pace;
use provstream::processor::writer::producer_config;
use provstream_actors::log::Record;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::Producer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PATIENCE: Duration = Duration::from_secs(60);
/// Of one partition. Above it, that partition waits for the broker.
const MAX_UNDELIVERED: i32 = 10_000;
const BYTES_PER_TURN: usize = 64 << 10;

#[derive(Parser)]
struct Args {
    #[arg(long)]
    config: PathBuf,
    #[arg(long)]
    restore: bool,
}

struct Partition {
    number: i32,
    fetch: Fetch,
    output: Option<BatchProducer>,
    ended: bool,
}

/// Records end to end, with where each one's key starts, its value starts, and it ends.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    bounds: Vec<[usize; 3]>,
}

impl Batch {
    fn push(&mut self, record: Record) {
        self.bounds.push([None, record.key, record.value].map(|part| {
            self.bytes.extend_from_slice(part.unwrap_or_default());
            self.bytes.len()
        }));
    }

    fn send(&mut self, output: &BatchProducer, partition: i32) -> Result<(), Failure> {
        let record = |&[key, value, end]: &[usize; 3]| {
            (&self.bytes[key..value], Some(&self.bytes[value..end]))
        };
        output.send(0, partition, &Vec::from_iter(self.bounds.iter().map(record)))?;
        self.bytes.clear();
        self.bounds.clear();
        Ok(())
    }
}

impl Partition {
    /// False if it has to wait.
    fn take_turn(&mut self, batch: &mut Batch) -> Result<bool, Failure> {
        let crowded = |it: &BatchProducer| it.producer().in_flight_count() > MAX_UNDELIVERED;
        if self.ended || self.output.as_ref().is_some_and(crowded) {
            return Ok(false);
        }
        let mut more = true;
        while more && batch.bytes.len() < BYTES_PER_TURN {
            more = self.fetch.poll(|fetched| match fetched {
                Fetched::Record(record) if self.output.is_some() => batch.push(record),
                Fetched::Record(_) | Fetched::Undecodable(_) => {}
                Fetched::End(_) => self.ended = true,
            })?;
        }
        if let Some(output) = self.output.as_ref().filter(|_| !batch.bounds.is_empty()) {
            batch.send(output, self.number)?;
        }
        Ok(more)
    }

    fn commit(&self) -> anyhow::Result<()> {
        let Some(output) = &self.output else { return Ok(()) };
        output.flush(PATIENCE);
        output.producer().commit_transaction(PATIENCE)?;
        Ok(output.producer().begin_transaction()?)
    }
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let Config { kafka, processor, .. } = Config::load(Some(&args.config))?;
    let (topics, watch) = (Topics::of(&kafka), Watch::new(&kafka));
    let (count, interval) = (layout::check(&kafka)?.partitions, processor.offset_commit_interval);
    let fetcher = fetcher_config(&kafka, count, Pace::Eager).create_with_context(watch.clone());
    let fetcher = Arc::<BaseConsumer<_>>::new(fetcher?);
    let new_output = |number| -> anyhow::Result<_> {
        let id = format!("{}{number}", topics.transactional_id_prefix());
        let client = producer_config(&kafka, &id, count, interval);
        let output =
            BatchProducer::new(client.create_with_context(watch.clone())?, &[&topics.processed])?;
        output.producer().init_transactions(PATIENCE)?;
        output.producer().begin_transaction()?;
        Ok(output)
    };
    let open = |number| -> anyhow::Result<_> {
        let output = (!args.restore).then(|| new_output(number)).transpose()?;
        let input = if args.restore { &topics.changelog } else { &topics.raw };
        let fetch = Fetch::start(Arc::clone(&fetcher), input, number, 0, Arc::default());
        Ok(Partition { number, fetch: fetch?, output, ended: false })
    };
    let mut partitions = thread::scope(|scope| {
        let opening = Vec::from_iter((0..count).map(|number| scope.spawn(move || open(number))));
        opening.into_iter().map(|it| it.join().expect("no panic")).collect::<Result<Vec<_>, _>>()
    })?;

    let (mut batch, mut committed) = (Batch::default(), Instant::now());
    while partitions.iter().any(|partition| !partition.ended) {
        let mut busy = false;
        for partition in &mut partitions {
            busy |= partition.take_turn(&mut batch)?;
        }
        if committed.elapsed() >= interval {
            partitions.iter().try_for_each(Partition::commit)?;
            committed = Instant::now();
        } else if !busy {
            thread::sleep(Duration::from_millis(1));
        }
    }
    partitions.iter().try_for_each(Partition::commit)?;
    println!("done");
    loop {
        thread::park();
    }
}
