//! Sends an admin request and waits for its result.

use std::cell::Cell;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use rdkafka::bindings::*;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer};

use super::ffi::{Answer, Owned, check, failure, list};
use crate::kafka::watch::Watch;

/// How soon a request that waits notices that it is hopeless.
const WAIT_STEP_MS: i32 = 20;
/// The longest time-out that librdkafka takes.
const NO_TIMEOUT: Duration = Duration::from_secs(3600);

/// Blocking requests on one client. The outer `Answer` is the request's, an inner one an item's.
pub struct Requests<'a> {
    pub client: &'a BaseProducer<Watch>,
    pub timeout: Duration,
    /// Asked again and again while a request waits; `true` abandons it.
    pub hopeless: &'a dyn Fn() -> bool,
    /// Set once the client has a request that must not time out, and so must be closed.
    pub spoiled: &'a Cell<bool>,
}

impl Requests<'_> {
    pub fn broker_count(&self) -> Answer<usize> {
        // SAFETY: see the parent's comment.
        unsafe {
            let event = self.send(|client, options, queue| {
                rd_kafka_DescribeCluster(client, options, queue);
            })?;
            let result = rd_kafka_event_DescribeCluster_result(event.pointer);
            Ok(list(|count| rd_kafka_DescribeCluster_result_nodes(result, count)).len())
        }
    }

    /// Starts a request on a queue of its own, and waits for its result.
    pub(super) fn send(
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

    /// As [`send`](Self::send), for a request about one group. If that times out while it waits for
    /// the group's coordinator, librdkafka aborts the process once the coordinator is back (its
    /// issue 4605). So the time is kept here, and closing the client ends the request.
    pub(super) fn send_to_coordinator(
        &self,
        start: impl FnOnce(*mut rd_kafka_t, *const rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> Answer<Owned<rd_kafka_event_t>> {
        let began = Instant::now();
        let hopeless = || {
            let abandon = (self.hopeless)() || began.elapsed() > self.timeout;
            self.spoiled.update(|spoiled| spoiled || abandon);
            abandon
        };
        Requests { timeout: NO_TIMEOUT, hopeless: &hopeless, ..*self }.send(start)
    }

    /// Returns the result's event even if it tells of a failure.
    pub(super) fn send_unchecked(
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
