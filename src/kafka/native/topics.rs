//! Requests about topics and their offsets.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};

use rdkafka::bindings::rd_kafka_IsolationLevel_t::*;
use rdkafka::bindings::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
use rdkafka::bindings::*;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};
use uuid::Uuid;

use super::access::operations;
use super::ffi::{Answer, Owned, c_text, check, check_error, failure, list, only, text};
use super::requests::Requests;
use crate::kafka::acl::Operation;

pub type TopicSettings = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct TopicDescription {
    pub id: Uuid,
    pub partitions: i32,
    pub replicas: i32,
    /// What the client that asked may do with the topic.
    pub allowed: Vec<Operation>,
}

pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    pub replicas: i32,
    pub settings: Vec<(&'static str, String)>,
}

impl Requests<'_> {
    /// Those that this client may describe.
    pub fn topic_names(&self) -> Answer<Vec<String>> {
        let metadata =
            self.client.client().fetch_metadata(None, self.timeout).map_err(|error| {
                failure(error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown))
            })?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    pub fn describe_topics(
        &self,
        names: &[&str],
    ) -> Answer<BTreeMap<String, Answer<TopicDescription>>> {
        let names = names.iter().map(|name| c_text(name)).collect::<Answer<Vec<_>>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: see the parent's comment, here and in every method below.
        unsafe {
            let topics =
                rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            let topics = Owned::new(topics, rd_kafka_TopicCollection_destroy)?;
            let event = self.send(|client, options, queue| {
                rd_kafka_DescribeTopics(client, topics.pointer, options, queue);
            })?;
            let result = rd_kafka_event_DescribeTopics_result(event.pointer);
            let describe = |topic| {
                check_error(rd_kafka_TopicDescription_error(topic))?;
                let id = rd_kafka_TopicDescription_topic_id(topic);
                let partitions = list(|count| rd_kafka_TopicDescription_partitions(topic, count));
                let replicas = partitions.iter().map(|&partition| {
                    list(|count| rd_kafka_TopicPartitionInfo_replicas(partition, count)).len()
                });
                Ok(TopicDescription {
                    id: Uuid::from_u64_pair(
                        rd_kafka_Uuid_most_significant_bits(id).cast_unsigned(),
                        rd_kafka_Uuid_least_significant_bits(id).cast_unsigned(),
                    ),
                    partitions: partitions.len() as i32,
                    replicas: replicas.min().unwrap_or(0) as i32,
                    allowed: operations(|count| {
                        rd_kafka_TopicDescription_authorized_operations(topic, count)
                    }),
                })
            };
            let topics = list(|count| rd_kafka_DescribeTopics_result_topics(result, count));
            let named = |topic| (text(rd_kafka_TopicDescription_name(topic)), describe(topic));
            Ok(topics.into_iter().map(named).collect())
        }
    }

    pub fn topic_settings(&self, name: &str) -> Answer<TopicSettings> {
        let name = c_text(name)?;
        unsafe {
            let topic = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
            let mut topic = Owned::new(topic, rd_kafka_ConfigResource_destroy)?;
            let event = self.send(|client, options, queue| {
                rd_kafka_DescribeConfigs(client, &mut topic.pointer, 1, options, queue);
            })?;
            let result = rd_kafka_event_DescribeConfigs_result(event.pointer);
            let topic = only(|count| rd_kafka_DescribeConfigs_result_resources(result, count))?;
            check(
                rd_kafka_ConfigResource_error(topic),
                rd_kafka_ConfigResource_error_string(topic),
            )?;
            let setting = |entry| {
                (text(rd_kafka_ConfigEntry_name(entry)), text(rd_kafka_ConfigEntry_value(entry)))
            };
            let entries = list(|count| rd_kafka_ConfigResource_configs(topic, count));
            Ok(entries.into_iter().map(setting).collect())
        }
    }

    pub fn create_topic(&self, new: &NewTopic) -> Answer<()> {
        let name = c_text(&new.name)?;
        unsafe {
            let topic =
                rd_kafka_NewTopic_new(name.as_ptr(), new.partitions, new.replicas, null_mut(), 0);
            let mut topic = Owned::new(topic, rd_kafka_NewTopic_destroy)?;
            for (key, value) in &new.settings {
                let (key, value) = (c_text(key)?, c_text(value)?);
                let code =
                    rd_kafka_NewTopic_set_config(topic.pointer, key.as_ptr(), value.as_ptr());
                check(code, null())?;
            }
            let event = self.send(|client, options, queue| {
                rd_kafka_CreateTopics(client, &mut topic.pointer, 1, options, queue);
            })?;
            let result = rd_kafka_event_CreateTopics_result(event.pointer);
            let topic = only(|count| rd_kafka_CreateTopics_result_topics(result, count))?;
            check(rd_kafka_topic_result_error(topic), rd_kafka_topic_result_error_string(topic))
        }
    }

    /// One offset for each partition, in their order. `at` is `Beginning`, `End`, or a time in
    /// milliseconds, which gives -1 where no record is that new. With `committed`, a partition ends
    /// where its first open transaction begins.
    pub fn offsets(
        &self,
        topic: &str,
        partitions: i32,
        at: Offset,
        committed: bool,
    ) -> Answer<Vec<i64>> {
        // `TopicPartitionList` would panic at a name with a zero byte.
        c_text(topic)?;
        let mut asked = TopicPartitionList::new();
        asked.add_partition_range(topic, 0, partitions - 1);
        asked.set_all_offsets(at).map_err(|_| failure(RDKafkaErrorCode::InvalidArgument))?;
        let level = match committed {
            true => RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED,
            false => RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED,
        };
        unsafe {
            let event = self.send(|client, options, queue| {
                // Options for any request take this setting, so there is no error to free.
                rd_kafka_AdminOptions_set_isolation_level(options.cast_mut(), level);
                rd_kafka_ListOffsets(client, asked.ptr(), options, queue);
            })?;
            let result = rd_kafka_event_ListOffsets_result(event.pointer);
            let mut offsets = BTreeMap::new();
            for info in list(|count| rd_kafka_ListOffsets_result_infos(result, count)) {
                let found = &*rd_kafka_ListOffsetsResultInfo_topic_partition(info);
                check(found.err, null())?;
                offsets.insert(found.partition, found.offset);
            }
            Ok(offsets.into_values().collect())
        }
    }
}
