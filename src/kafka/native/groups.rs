//! Requests about consumer groups.

use std::collections::BTreeMap;
use std::ptr::null;

use rdkafka::bindings::*;
use serde::Serialize;

use super::access::operations;
use super::ffi::{Answer, Owned, array, c_text, check_error, list, only, text};
use super::requests::Requests;
use crate::kafka::acl::Operation;

/// By topic, then by partition.
pub type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;

#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub id: String,
    pub client: String,
    pub host: String,
    /// By topic.
    pub partitions: BTreeMap<String, Vec<i32>>,
}

impl Requests<'_> {
    /// Those that this client may describe.
    pub fn group_names(&self) -> Answer<Vec<String>> {
        // SAFETY: see the parent's comment, here and in every method below.
        unsafe {
            let event = self.send(|client, options, queue| {
                rd_kafka_ListConsumerGroups(client, options, queue);
            })?;
            let result = rd_kafka_event_ListConsumerGroups_result(event.pointer);
            for error in list(|count| rd_kafka_ListConsumerGroups_result_errors(result, count)) {
                check_error(error)?;
            }
            let groups = list(|count| rd_kafka_ListConsumerGroups_result_valid(result, count));
            let name = |group| text(rd_kafka_ConsumerGroupListing_group_id(group));
            Ok(groups.into_iter().map(name).collect())
        }
    }

    /// The group's state and its members.
    pub fn describe_group(&self, name: &str) -> Answer<(String, Vec<Member>)> {
        self.read_group(name, |group| unsafe {
            let member = |index| {
                let member = rd_kafka_ConsumerGroupDescription_member(group, index);
                let assignment = rd_kafka_MemberDescription_assignment(member);
                let mut partitions = BTreeMap::<_, Vec<_>>::new();
                for owned in elements(rd_kafka_MemberAssignment_partitions(assignment)) {
                    partitions.entry(text(owned.topic)).or_default().push(owned.partition);
                }
                Member {
                    id: text(rd_kafka_MemberDescription_consumer_id(member)),
                    client: text(rd_kafka_MemberDescription_client_id(member)),
                    host: text(rd_kafka_MemberDescription_host(member)),
                    partitions,
                }
            };
            let state = rd_kafka_ConsumerGroupDescription_state(group);
            let members = 0..rd_kafka_ConsumerGroupDescription_member_count(group);
            (text(rd_kafka_consumer_group_state_name(state)), members.map(member).collect())
        })
    }

    /// What the group has committed, in the topics that this client may describe.
    pub fn group_offsets(&self, name: &str) -> Answer<Offsets> {
        let name = c_text(name)?;
        unsafe {
            let asked = rd_kafka_ListConsumerGroupOffsets_new(name.as_ptr(), null());
            let mut asked = Owned::new(asked, rd_kafka_ListConsumerGroupOffsets_destroy)?;
            let event = self.send_to_coordinator(|client, options, queue| {
                rd_kafka_ListConsumerGroupOffsets(client, &mut asked.pointer, 1, options, queue);
            })?;
            let result = rd_kafka_event_ListConsumerGroupOffsets_result(event.pointer);
            let group =
                only(|count| rd_kafka_ListConsumerGroupOffsets_result_groups(result, count))?;
            check_error(rd_kafka_group_result_error(group))?;
            let mut offsets = Offsets::new();
            for found in elements(rd_kafka_group_result_partitions(group)) {
                if found.offset >= 0 {
                    let topic = offsets.entry(text(found.topic)).or_default();
                    topic.insert(found.partition, found.offset);
                }
            }
            Ok(offsets)
        }
    }

    /// What this client may do with a consumer group, which need not exist.
    pub fn allowed_on_group(&self, name: &str) -> Answer<Vec<Operation>> {
        self.read_group(name, |group| unsafe {
            operations(|count| {
                rd_kafka_ConsumerGroupDescription_authorized_operations(group, count)
            })
        })
    }

    /// The description lives only while `read` runs.
    fn read_group<T>(
        &self,
        name: &str,
        read: impl FnOnce(*const rd_kafka_ConsumerGroupDescription_t) -> T,
    ) -> Answer<T> {
        let name = c_text(name)?;
        unsafe {
            let event = self.send_to_coordinator(|client, options, queue| {
                rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
            })?;
            let result = rd_kafka_event_DescribeConsumerGroups_result(event.pointer);
            let group = only(|count| rd_kafka_DescribeConsumerGroups_result_groups(result, count))?;
            check_error(rd_kafka_ConsumerGroupDescription_error(group))?;
            Ok(read(group))
        }
    }
}

/// # Safety
/// `list` is null or a live list. The pointers in the result live as long as it does.
unsafe fn elements(
    list: *const rd_kafka_topic_partition_list_t,
) -> Vec<rd_kafka_topic_partition_t> {
    let Some(list) = (unsafe { list.as_ref() }) else { return Vec::new() };
    unsafe {
        array(|count| {
            *count = list.cnt as usize;
            list.elems.cast_const()
        })
    }
}
