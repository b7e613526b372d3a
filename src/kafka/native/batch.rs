//! Reads and writes one partition in batches. rdkafka's own calls take one record each, look the
//! topic up by name every time, and do not tell at which offset a partition ends.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, slice};

use provstream_actors::log::{Outgoing, Record};
use rdkafka::bindings::rd_kafka_resp_err_t::*;
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use tokio::sync::Notify;

use super::{Answer, Owned, c_text, failure};
use crate::kafka::watch::Watch;

const RECORDS_PER_CALL: usize = 64;

/// A partition that is being fetched, by a consumer with no `group.id`. That consumer may fetch
/// each partition only once at a time.
pub struct Fetch {
    queue: Owned<rd_kafka_queue_t>,
    topic: Owned<rd_kafka_topic_t>,
    partition: i32,
    _wake: Arc<Notify>,
    /// Last, so that it outlives the handles above.
    consumer: Arc<BaseConsumer<Watch>>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Fetch {}

pub enum Fetched<'a> {
    Record(Record<'a>),
    /// There is nothing to read before this offset, and for now nothing after it.
    End(i64),
    /// The batch that begins at this offset cannot be decompressed. It comes again and again.
    Undecodable(i64),
}

/// Destroys its messages, even if a caller's closure panics.
struct Messages([*mut rd_kafka_message_t; RECORDS_PER_CALL], usize);

impl Drop for Messages {
    fn drop(&mut self) {
        // SAFETY: librdkafka handed over this many.
        self.0[..self.1].iter().for_each(|&message| unsafe { rd_kafka_message_destroy(message) });
    }
}

impl Fetch {
    /// `wake` is notified whenever the partition's queue stops being empty.
    pub fn start(
        consumer: Arc<BaseConsumer<Watch>>,
        topic: &str,
        partition: i32,
        from: i64,
        wake: Arc<Notify>,
    ) -> Answer<Self> {
        unsafe extern "C" fn notify(_: *mut rd_kafka_t, wake: *mut c_void) {
            // SAFETY: `drop` takes the callback away, under the lock that it is called with.
            unsafe { &*wake.cast::<Notify>() }.notify_one();
        }
        let client = consumer.client().native_ptr();
        // SAFETY: the client is alive, and `Self` keeps it and `wake` so.
        unsafe {
            let topic = topic_handle(client, topic)?;
            let queue = Owned::new(rd_kafka_queue_new(client), rd_kafka_queue_destroy)?;
            if rd_kafka_consume_start_queue(topic.pointer, partition, from, queue.pointer) != 0 {
                return Err(failure(rd_kafka_last_error().into()));
            }
            rd_kafka_queue_cb_event_enable(
                queue.pointer,
                Some(notify),
                Arc::as_ptr(&wake).cast_mut().cast(),
            );
            wake.notify_one();
            Ok(Self { queue, topic, partition, _wake: wake, consumer })
        }
    }

    /// Hands over a few of the records that have arrived, without waiting. False if there were none.
    #[inline]
    pub fn poll(&self, mut each: impl FnMut(Fetched)) -> Answer<bool> {
        let mut messages = Messages([null_mut(); RECORDS_PER_CALL], 0);
        // SAFETY: the array has that much room, and a message's bytes live until it is destroyed.
        unsafe {
            let count = rd_kafka_consume_batch_queue(
                self.queue.pointer,
                0,
                messages.0.as_mut_ptr(),
                RECORDS_PER_CALL,
            );
            messages.1 = count.try_into().map_err(|_| failure(rd_kafka_last_error().into()))?;
            let bytes = |at: *mut c_void, length| {
                (!at.is_null()).then(|| slice::from_raw_parts(at.cast(), length))
            };
            for &message in &messages.0[..messages.1] {
                let rd_kafka_message_t { err, offset, key, key_len, payload, len, .. } = *message;
                each(match err {
                    RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(Record {
                        offset,
                        timestamp: rd_kafka_message_timestamp(message, null_mut()),
                        key: bytes(key, key_len),
                        value: bytes(payload, len),
                    }),
                    RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(offset),
                    RD_KAFKA_RESP_ERR__BAD_COMPRESSION => Fetched::Undecodable(offset),
                    error => return Err(failure(error.into())),
                });
            }
        }
        Ok(messages.1 > 0)
    }

    /// Drops what has been fetched. It fails until the first answer has come.
    pub fn seek(&self, offset: i64) -> Answer<()> {
        // SAFETY: the handle is alive. With no timeout, the call does not wait.
        match unsafe { rd_kafka_seek(self.topic.pointer, self.partition, offset, 0) } {
            RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            error => Err(failure(error.into())),
        }
    }

    /// From the partition's earliest offset to its high watermark, as of the last fetch.
    pub fn extent(&self) -> Range<i64> {
        let (client, mut low, mut high) = (self.consumer.client().native_ptr(), 0, 0);
        // SAFETY: it reads cached values, and leaves ours alone if it has none.
        unsafe {
            let name = rd_kafka_topic_name(self.topic.pointer);
            rd_kafka_get_watermark_offsets(client, name, self.partition, &mut low, &mut high);
        }
        low..high
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        // SAFETY: the handles are alive. Stopping waits only for a thread of this process.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.queue.pointer, None, null_mut());
            rd_kafka_consume_stop(self.topic.pointer, self.partition);
        }
    }
}

/// A producer with handles of the topics that it writes in batches.
pub struct BatchProducer {
    topics: Vec<Owned<rd_kafka_topic_t>>,
    /// Last, so that it outlives the handles above.
    producer: BaseProducer<Watch>,
}

// SAFETY: as for `Fetch`.
unsafe impl Send for BatchProducer {}
unsafe impl Sync for BatchProducer {}

impl BatchProducer {
    pub fn new(producer: BaseProducer<Watch>, topics: &[&str]) -> Answer<Self> {
        // SAFETY: the client is alive, and `Self` keeps it so.
        let handle = |name: &&str| unsafe { topic_handle(producer.client().native_ptr(), name) };
        Ok(Self { topics: topics.iter().map(handle).collect::<Answer<_>>()?, producer })
    }

    pub fn producer(&self) -> &BaseProducer<Watch> {
        &self.producer
    }

    /// Queues copies of the records. `topic` is a place in the list given to `new`.
    pub fn send(&self, topic: usize, partition: i32, records: &[Outgoing]) -> Answer<()> {
        let message = |&(key, value): &Outgoing| rd_kafka_message_t {
            key: key.as_ptr().cast_mut().cast(),
            key_len: key.len(),
            payload: value.map_or(null_mut(), |value| value.as_ptr().cast_mut().cast()),
            len: value.map_or(0, <[u8]>::len),
            // SAFETY: zero is a null pointer, "no error", or a number.
            ..unsafe { mem::zeroed() }
        };
        let mut messages: Vec<_> = records.iter().map(message).collect();
        let (topic, count) = (self.topics[topic].pointer, messages.len() as i32);
        // SAFETY: with this flag, the bytes are only read, and only during the call.
        let queued = unsafe {
            rd_kafka_produce_batch(
                topic,
                partition,
                RD_KAFKA_MSG_F_COPY,
                messages.as_mut_ptr(),
                count,
            )
        };
        if queued == count {
            return Ok(());
        }
        let mut errors = messages.iter().map(|message| message.err);
        Err(failure(
            errors
                .find(|&it| it != RD_KAFKA_RESP_ERR_NO_ERROR)
                .unwrap_or(RD_KAFKA_RESP_ERR__FAIL)
                .into(),
        ))
    }

    /// Sends what lingers, and waits. Unlike rdkafka's, it returns as soon as all is delivered.
    pub fn flush(&self, wait: Duration) {
        // SAFETY: the client is alive.
        unsafe { rd_kafka_flush(self.producer.client().native_ptr(), wait.as_millis() as i32) };
    }
}

/// # Safety
/// `client` outlives the handle.
unsafe fn topic_handle(client: *mut rd_kafka_t, name: &str) -> Answer<Owned<rd_kafka_topic_t>> {
    let name = c_text(name)?;
    // SAFETY: the name is copied, and null stands for the client's own topic settings.
    unsafe {
        Owned::new(rd_kafka_topic_new(client, name.as_ptr(), null_mut()), rd_kafka_topic_destroy)
    }
}
