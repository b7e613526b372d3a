//! What an administrator may do to a site's topics, wisely or not.

use std::time::Duration;

use provstream::cluster::topic_specs::specs;
use provstream::kafka::admin::Admin;
use rdkafka::admin::{AlterConfig, NewPartitions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::{PATIENCE, Role, Run, Site, fresh_name, wait_until};

impl Site {
    /// Its other settings become those that `init` gives it.
    pub fn configure(&self, topic: &str, settings: &[(&str, &str)]) {
        let brokers = self.kafka(Role::Admin).brokers.split(',').count() as i32;
        let spec =
            specs(&self.topics, 1, brokers).into_iter().find(|spec| spec.name == topic).unwrap();
        let usual = spec.settings.iter().map(|(key, value)| (*key, value.as_str()));
        let entries = usual.chain(settings.iter().copied()).collect();
        let change = AlterConfig { specifier: ResourceSpecifier::Topic(topic), entries };
        self.administer(Role::Admin, async |admin, options| {
            admin.alter_configs([&change], options).await.unwrap().remove(0).unwrap();
        });
    }

    /// Has Kafka compact the changelog as soon as it can, and drop tombstones after a minute.
    pub fn compact_eagerly(&self, segment_ms: &str) {
        let (ratio, tombstones) = ("min.cleanable.dirty.ratio", "delete.retention.ms");
        let settings = [("segment.ms", segment_ms), (ratio, "0.01"), (tombstones, "60000")];
        self.configure(&self.topics.changelog, &settings);
    }

    pub fn raise_partitions(&self, topic: &str, count: usize) {
        self.administer(Role::Admin, async |admin, options| {
            let more = NewPartitions::new(topic, count);
            admin.create_partitions([&more], options).await.unwrap().remove(0).unwrap();
        });
    }

    pub fn delete_topic(&self, topic: &str) {
        self.administer(Role::Admin, async |admin, options| {
            admin.delete_topics(&[topic], options).await.unwrap().remove(0).unwrap();
        });
        let admin = Admin::new(&self.kafka(Role::Admin)).unwrap();
        wait_until("the topic to go", || {
            admin.ask("look", |cluster| cluster.describe_topics(&[topic])).unwrap()[topic].is_err()
        });
    }

    /// Makes the topics that are missing.
    pub fn init(&self, partitions: i32) {
        self.command(Role::Admin, &["init", "--partitions", &partitions.to_string()]).succeed();
    }

    /// As retention would, in RawEvents.
    pub fn remove_before(&self, partition: i32, offset: i64) {
        let list = self.raw_offset(partition, Offset::Offset(offset));
        self.administer(Role::Admin, async |admin, options| {
            admin.delete_records(&list, options).await.unwrap();
        });
    }

    /// Of the processor's group.
    pub fn group_offset(&self, partition: i32) -> Option<i64> {
        let asked = self.raw_offset(partition, Offset::Invalid);
        let found = self.outsider().committed_offsets(asked, PATIENCE).unwrap();
        found.elements()[0].offset().to_raw().filter(|&offset| offset >= 0)
    }

    /// The group must be empty.
    pub fn reset_group_offset(&self, partition: i32, offset: i64) {
        let list = self.raw_offset(partition, Offset::Offset(offset));
        self.outsider().commit(&list, rdkafka::consumer::CommitMode::Sync).unwrap();
    }

    /// The high watermark, past any open transaction.
    pub fn end_of(&self, topic: &str, partition: i32) -> i64 {
        self.outsider().fetch_watermarks(topic, partition, PATIENCE).unwrap().1
    }

    /// Whether all three brokers have all of every topic, Kafka's own included.
    pub fn is_fully_replicated(&self) -> bool {
        self.outsider().fetch_metadata(None, Duration::from_secs(5)).is_ok_and(|cluster| {
            let mut partitions = cluster.topics().iter().flat_map(|topic| topic.partitions());
            cluster.brokers().len() == 3 && partitions.all(|partition| partition.isr().len() == 3)
        })
    }

    /// Writes a record to partition 0, in a transaction that the caller must end.
    pub fn open_transaction(&self, topic: &str, key: &[u8], value: &[u8]) -> BaseProducer {
        let mut config = self.client(Role::Admin);
        config.set("transactional.id", fresh_name()).set("transaction.timeout.ms", "600000");
        let producer: BaseProducer = config.create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::to(topic).partition(0).key(key).payload(value)).unwrap();
        producer.flush(PATIENCE).unwrap();
        producer
    }

    fn raw_offset(&self, partition: i32, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topics.raw, partition, offset).unwrap();
        list
    }

    /// It names the processor's group, and does not join it.
    fn outsider(&self) -> BaseConsumer {
        let mut config = self.client(Role::Admin);
        config.set("group.id", format!("{}eventprocessor", self.prefix));
        config.set("isolation.level", "read_uncommitted").create().unwrap()
    }
}
