//! Admin requests that rdkafka leaves unwrapped (ACLs, SCRAM users, topic ids, a client's own
//! rights), or wraps so that a topic's error is lost. With [`batch`], this is the only module with
//! `unsafe`.
//!
//! Every call below rests on the same three promises of librdkafka: a request copies its
//! arguments before it returns; whatever an accessor returns lives as long as the result's event;
//! and a queue may be destroyed while a request to it is still under way.
#![allow(unsafe_code)]

pub mod batch;
mod browse;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::time::Duration;

use rdkafka::bindings::rd_kafka_AclOperation_t::*;
use rdkafka::bindings::rd_kafka_AclPermissionType_t::*;
use rdkafka::bindings::rd_kafka_ResourcePatternType_t::*;
use rdkafka::bindings::rd_kafka_ResourceType_t::*;
use rdkafka::bindings::rd_kafka_ScramMechanism_t::RD_KAFKA_SCRAM_MECHANISM_SHA_256;
use rdkafka::bindings::*;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

pub use self::browse::{Member, Offsets};
use super::acl::{Acl, Kind, Operation, Resource};
use super::watch::Watch;

/// How soon a request that waits notices that it is hopeless.
const WAIT_STEP_MS: i32 = 20;
/// Kafka's minimum, which is doubled for a shorter password than those that `init` generates. Each
/// new connection pays for it on the client, and a node has three for each partition.
const SCRAM_ITERATIONS: i32 = 4096;
const UNGUESSABLE_PASSWORD_BYTES: usize = 48;

const OPERATIONS: [(Operation, rd_kafka_AclOperation_t); 11] = [
    (Operation::All, RD_KAFKA_ACL_OPERATION_ALL),
    (Operation::Read, RD_KAFKA_ACL_OPERATION_READ),
    (Operation::Write, RD_KAFKA_ACL_OPERATION_WRITE),
    (Operation::Create, RD_KAFKA_ACL_OPERATION_CREATE),
    (Operation::Delete, RD_KAFKA_ACL_OPERATION_DELETE),
    (Operation::Alter, RD_KAFKA_ACL_OPERATION_ALTER),
    (Operation::Describe, RD_KAFKA_ACL_OPERATION_DESCRIBE),
    (Operation::ClusterAction, RD_KAFKA_ACL_OPERATION_CLUSTER_ACTION),
    (Operation::DescribeConfigs, RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS),
    (Operation::AlterConfigs, RD_KAFKA_ACL_OPERATION_ALTER_CONFIGS),
    (Operation::IdempotentWrite, RD_KAFKA_ACL_OPERATION_IDEMPOTENT_WRITE),
];

const KINDS: [(Kind, rd_kafka_ResourceType_t); 4] = [
    (Kind::Topic, RD_KAFKA_RESOURCE_TOPIC),
    (Kind::Group, RD_KAFKA_RESOURCE_GROUP),
    // In an ACL, librdkafka's "broker" is the protocol's "cluster".
    (Kind::Cluster, RD_KAFKA_RESOURCE_BROKER),
    (Kind::TransactionalId, RD_KAFKA_RESOURCE_TRANSACTIONAL_ID),
];

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub code: RDKafkaErrorCode,
    pub reason: String,
}

pub type Answer<T> = Result<T, Failure>;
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

/// Blocking requests on one client. The outer `Answer` is the request's, an inner one an item's.
pub struct Requests<'a> {
    pub client: &'a BaseProducer<Watch>,
    pub timeout: Duration,
    /// Asked again and again while a request waits; `true` abandons it.
    pub hopeless: &'a dyn Fn() -> bool,
}

impl Requests<'_> {
    pub fn broker_count(&self) -> Answer<usize> {
        // SAFETY: see the module's comment, here and in every method below.
        unsafe {
            let event = self.send(|client, options, queue| {
                rd_kafka_DescribeCluster(client, options, queue);
            })?;
            let result = rd_kafka_event_DescribeCluster_result(event.pointer);
            Ok(list(|count| rd_kafka_DescribeCluster_result_nodes(result, count)).len())
        }
    }

    pub fn describe_topics(
        &self,
        names: &[&str],
    ) -> Answer<BTreeMap<String, Answer<TopicDescription>>> {
        let names = names.iter().map(|name| c_text(name)).collect::<Answer<Vec<_>>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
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
            let event = self.send(|client, options, queue| {
                rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
            })?;
            let result = rd_kafka_event_DescribeConsumerGroups_result(event.pointer);
            let group = only(|count| rd_kafka_DescribeConsumerGroups_result_groups(result, count))?;
            check_error(rd_kafka_ConsumerGroupDescription_error(group))?;
            Ok(read(group))
        }
    }

    /// Every ACL of the cluster whose resource and operation librdkafka knows. It drops the
    /// broker's error, so a client that may not ask is shown none: call `users` first.
    pub fn acls(&self) -> Answer<Vec<Acl>> {
        unsafe {
            let filter = rd_kafka_AclBindingFilter_new(
                RD_KAFKA_RESOURCE_ANY,
                null(),
                RD_KAFKA_RESOURCE_PATTERN_ANY,
                null(),
                null(),
                RD_KAFKA_ACL_OPERATION_ANY,
                RD_KAFKA_ACL_PERMISSION_TYPE_ANY,
                null_mut(),
                0,
            );
            let filter = Owned::new(filter, rd_kafka_AclBinding_destroy)?;
            let event = self.send(|client, options, queue| {
                rd_kafka_DescribeAcls(client, filter.pointer, options, queue);
            })?;
            let result = rd_kafka_event_DescribeAcls_result(event.pointer);
            let read = |acl| {
                let pattern = rd_kafka_AclBinding_resource_pattern_type(acl);
                let permission = rd_kafka_AclBinding_permission_type(acl);
                Some(Acl {
                    principal: text(rd_kafka_AclBinding_principal(acl)),
                    resource: Resource {
                        kind: ours(&KINDS, rd_kafka_AclBinding_restype(acl))?,
                        name: text(rd_kafka_AclBinding_name(acl)),
                        prefixed: pattern == RD_KAFKA_RESOURCE_PATTERN_PREFIXED,
                    },
                    operation: ours(&OPERATIONS, rd_kafka_AclBinding_operation(acl))?,
                    host: text(rd_kafka_AclBinding_host(acl)),
                    allows: permission == RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
                })
            };
            let acls = list(|count| rd_kafka_DescribeAcls_result_acls(result, count));
            Ok(acls.into_iter().filter_map(read).collect())
        }
    }

    pub fn create_acls(&self, acls: &[Acl]) -> Answer<()> {
        let bindings = acls.iter().map(binding).collect::<Answer<Vec<_>>>()?;
        let mut pointers: Vec<_> = bindings.iter().map(|binding| binding.pointer).collect();
        unsafe {
            let event = self.send(|client, options, queue| {
                rd_kafka_CreateAcls(client, pointers.as_mut_ptr(), pointers.len(), options, queue);
            })?;
            let result = rd_kafka_event_CreateAcls_result(event.pointer);
            let results = list(|count| rd_kafka_CreateAcls_result_acls(result, count));
            results.into_iter().try_for_each(|acl| check_error(rd_kafka_acl_result_error(acl)))
        }
    }

    /// The users that have a SCRAM-SHA-256 password.
    pub fn users(&self) -> Answer<Vec<String>> {
        unsafe {
            let event = self.send_unchecked(|client, options, queue| {
                rd_kafka_DescribeUserScramCredentials(client, null_mut(), 0, options, queue);
            })?;
            // librdkafka 2.16 points this result's error text at memory that it does not own, so
            // the text must not be read, and destroying the event would crash.
            if let Err(failure) = check(rd_kafka_event_error(event.pointer), null()) {
                std::mem::forget(event);
                return Err(failure);
            }
            let result = rd_kafka_event_DescribeUserScramCredentials_result(event.pointer);
            let mut users = list(|count| {
                rd_kafka_DescribeUserScramCredentials_result_descriptions(result, count)
            });
            users.retain(|&user| {
                let count =
                    rd_kafka_UserScramCredentialsDescription_scramcredentialinfo_count(user);
                (0..count).any(|index| {
                    let info =
                        rd_kafka_UserScramCredentialsDescription_scramcredentialinfo(user, index);
                    rd_kafka_ScramCredentialInfo_mechanism(info) == RD_KAFKA_SCRAM_MECHANISM_SHA_256
                })
            });
            let name = |user| text(rd_kafka_UserScramCredentialsDescription_user(user));
            Ok(users.into_iter().map(name).collect())
        }
    }

    /// Makes the user, or replaces its password. Only a salted hash leaves this process.
    pub fn set_password(&self, user: &str, password: &SecretString) -> Answer<()> {
        let (user, password) = (c_text(user)?, password.expose_secret());
        let salt: [u8; 32] = rand::random();
        unsafe {
            let change = rd_kafka_UserScramCredentialUpsertion_new(
                user.as_ptr(),
                RD_KAFKA_SCRAM_MECHANISM_SHA_256,
                SCRAM_ITERATIONS << i32::from(password.len() < UNGUESSABLE_PASSWORD_BYTES),
                password.as_ptr(),
                password.len(),
                salt.as_ptr(),
                salt.len(),
            );
            let mut change = Owned::new(change, rd_kafka_UserScramCredentialAlteration_destroy)?;
            let event = self.send(|client, options, queue| {
                rd_kafka_AlterUserScramCredentials(client, &mut change.pointer, 1, options, queue);
            })?;
            let result = rd_kafka_event_AlterUserScramCredentials_result(event.pointer);
            let user =
                only(|count| rd_kafka_AlterUserScramCredentials_result_responses(result, count))?;
            check_error(rd_kafka_AlterUserScramCredentials_result_response_error(user))
        }
    }

    /// Starts a request on a queue of its own, and waits for its result.
    fn send(
        &self,
        start: impl FnOnce(*mut rd_kafka_t, *const rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> Answer<Owned<rd_kafka_event_t>> {
        let event = self.send_unchecked(start)?;
        // SAFETY: the event is alive.
        unsafe {
            check(rd_kafka_event_error(event.pointer), rd_kafka_event_error_string(event.pointer))?
        };
        Ok(event)
    }

    /// Returns the result's event even if it tells of a failure.
    fn send_unchecked(
        &self,
        start: impl FnOnce(*mut rd_kafka_t, *const rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> Answer<Owned<rd_kafka_event_t>> {
        let client = self.client.client().native_ptr();
        let timeout_ms = self.timeout.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: `client` outlives `self`, and each other pointer is owned here.
        unsafe {
            let queue = Owned::new(rd_kafka_queue_new(client), rd_kafka_queue_destroy)?;
            let any = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
            let options = rd_kafka_AdminOptions_new(client, any);
            let options = Owned::new(options, rd_kafka_AdminOptions_destroy)?;
            let pointer = options.pointer;
            let code =
                rd_kafka_AdminOptions_set_request_timeout(pointer, timeout_ms, null_mut(), 0);
            check(code, null())?;
            // Options for any request take this setting, so there is no error to free.
            rd_kafka_AdminOptions_set_include_authorized_operations(pointer, 1);
            start(client, pointer, queue.pointer);
            loop {
                let event = rd_kafka_queue_poll(queue.pointer, WAIT_STEP_MS);
                if !event.is_null() {
                    return Owned::new(event, rd_kafka_event_destroy);
                }
                if (self.hopeless)() {
                    return Err(failure(RDKafkaErrorCode::AllBrokersDown));
                }
            }
        }
    }
}

/// An object of librdkafka's that is ours to destroy.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or is an object that nothing else will pass to `destroy`.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Answer<Self> {
        if pointer.is_null() {
            return Err(failure(RDKafkaErrorCode::InvalidArgument));
        }
        Ok(Self { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.pointer) }
    }
}

fn binding(acl: &Acl) -> Answer<Owned<rd_kafka_AclBinding_t>> {
    let (name, principal) = (c_text(&acl.resource.name)?, c_text(&acl.principal)?);
    let host = c_text(&acl.host)?;
    let pattern = match acl.resource.prefixed {
        true => RD_KAFKA_RESOURCE_PATTERN_PREFIXED,
        false => RD_KAFKA_RESOURCE_PATTERN_LITERAL,
    };
    let permission = match acl.allows {
        true => RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
        false => RD_KAFKA_ACL_PERMISSION_TYPE_DENY,
    };
    // SAFETY: the binding copies its strings, and an error buffer of size 0 is never written.
    unsafe {
        let binding = rd_kafka_AclBinding_new(
            theirs(&KINDS, acl.resource.kind),
            name.as_ptr(),
            pattern,
            principal.as_ptr(),
            host.as_ptr(),
            theirs(&OPERATIONS, acl.operation),
            permission,
            null_mut(),
            0,
        );
        Owned::new(binding, rd_kafka_AclBinding_destroy)
    }
}

fn ours<A: Copy, B: PartialEq>(pairs: &[(A, B)], theirs: B) -> Option<A> {
    pairs.iter().find(|pair| pair.1 == theirs).map(|pair| pair.0)
}

fn theirs<A: PartialEq, B: Copy>(pairs: &[(A, B)], ours: A) -> B {
    pairs.iter().find(|pair| pair.0 == ours).expect("the tables list every variant").1
}

fn failure(code: RDKafkaErrorCode) -> Failure {
    Failure { code, reason: code.to_string() }
}

fn c_text(text: &str) -> Answer<CString> {
    CString::new(text).map_err(|_| failure(RDKafkaErrorCode::InvalidArgument))
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
/// `accessor` returns null, or an array whose length it has stored.
unsafe fn array<T: Copy>(accessor: impl FnOnce(&mut usize) -> *const T) -> Vec<T> {
    let mut count = 0;
    let first = accessor(&mut count);
    if first.is_null() {
        return Vec::new();
    }
    unsafe { std::slice::from_raw_parts(first, count) }.to_vec()
}

/// # Safety
/// As for `array`.
unsafe fn list<T>(accessor: impl FnOnce(&mut usize) -> *mut *const T) -> Vec<*const T> {
    unsafe { array(|count| accessor(count).cast_const()) }
}

/// The result of a request about one thing.
///
/// # Safety
/// As for `array`.
unsafe fn only<T>(accessor: impl FnOnce(&mut usize) -> *mut *const T) -> Answer<*const T> {
    unsafe { list(accessor) }.pop().ok_or_else(|| failure(RDKafkaErrorCode::BadMessage))
}

/// # Safety
/// As for `array`.
unsafe fn operations(
    accessor: impl FnOnce(&mut usize) -> *const rd_kafka_AclOperation_t,
) -> Vec<Operation> {
    // Read as numbers: a newer broker may name an operation that is no variant of the enum.
    let codes = unsafe { array(|count| accessor(count).cast::<u32>()) };
    let known = OPERATIONS.iter().filter(|pair| codes.contains(&(pair.1 as u32)));
    known.map(|pair| pair.0).collect()
}

/// # Safety
/// `reason` is null or a C string.
unsafe fn check(code: rd_kafka_resp_err_t, reason: *const c_char) -> Answer<()> {
    match (code.into(), unsafe { text(reason) }) {
        (RDKafkaErrorCode::NoError, _) => Ok(()),
        (code, reason) if reason.is_empty() => Err(failure(code)),
        (code, reason) => Err(Failure { code, reason }),
    }
}

/// # Safety
/// `error` is null or a live error.
unsafe fn check_error(error: *const rd_kafka_error_t) -> Answer<()> {
    if error.is_null() {
        return Ok(());
    }
    unsafe { check(rd_kafka_error_code(error), rd_kafka_error_string(error)) }
}
