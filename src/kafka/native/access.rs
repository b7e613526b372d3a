//! Requests about users and their rights.

use std::ptr::{null, null_mut};

use rdkafka::bindings::rd_kafka_AclOperation_t::*;
use rdkafka::bindings::rd_kafka_AclPermissionType_t::*;
use rdkafka::bindings::rd_kafka_ResourcePatternType_t::*;
use rdkafka::bindings::rd_kafka_ResourceType_t::*;
use rdkafka::bindings::rd_kafka_ScramMechanism_t::RD_KAFKA_SCRAM_MECHANISM_SHA_256;
use rdkafka::bindings::*;
use secrecy::{ExposeSecret, SecretString};

use super::ffi::{Answer, Owned, array, c_text, check, check_error, list, only, text};
use super::requests::Requests;
use crate::kafka::acl::{Acl, Kind, Operation, Resource};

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

impl Requests<'_> {
    /// Every ACL of the cluster whose resource and operation librdkafka knows. It drops the
    /// broker's error, so a client that may not ask is shown none: call `users` first.
    pub fn acls(&self) -> Answer<Vec<Acl>> {
        // SAFETY: see the parent's comment, here and in every method below.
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

/// # Safety
/// As for `array`.
pub(super) unsafe fn operations(
    accessor: impl FnOnce(&mut usize) -> *const rd_kafka_AclOperation_t,
) -> Vec<Operation> {
    // Read as numbers: a newer broker may name an operation that is no variant of the enum.
    let codes = unsafe { array(|count| accessor(count).cast::<u32>()) };
    let known = OPERATIONS.iter().filter(|pair| codes.contains(&(pair.1 as u32)));
    known.map(|pair| pair.0).collect()
}
