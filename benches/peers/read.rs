//! A consumer that only reads: what the monitor is measured against.
//!
//! Usage: `read CONFIG TOPIC COUNT`. It says `ready` once it waits at the end of every partition
//! and `done` after COUNT records, and then stays, so that its CPU time can be taken.

use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use provstream::browse::READER_TUNING;
use provstream::config::Config;
use provstream::kafka::client::client_config;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> anyhow::Result<()> {
    let [_, config, topic, count] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: read CONFIG TOPIC COUNT");
    };
    let consumer: BaseConsumer =
        client_config(&Config::load_file_alone(Path::new(config))?.kafka, READER_TUNING)
            .set("group.id", "read")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .create()?;
    let mut ends = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions() {
        let (_, end) = consumer.fetch_watermarks(topic, partition.id(), PATIENCE)?;
        ends.add_partition_offset(topic, partition.id(), Offset::Offset(end))?;
    }
    consumer.assign(&ends)?;
    println!("ready");
    for record in consumer.iter().take(count.parse()?) {
        record?;
    }
    println!("done");
    loop {
        std::thread::park();
    }
}
