//! A node's connection to the embedded log, with what can go wrong on the way.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rand::prelude::*;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use uuid::Uuid;

use crate::log::embedded::Member;
use crate::log::{
    Lane, Log, LogError, LogResult, Membership, Outgoing, Output, Reader, Reading, Record, Survey,
    Writer,
};
use crate::position::Offset;

/// Shared by all nodes of a run.
pub(super) struct Weather {
    pub rng: StdRng,
    /// The chance that a call fails. Above zero, calls are also slow and reads short.
    pub failures: f64,
    /// Whether probes tell where partitions end, which lets the wall clock release events.
    pub tells_ends: bool,
}

#[derive(Clone)]
pub(super) struct Link {
    weather: Arc<Mutex<Weather>>,
    /// Not a `watch`, which wakes its waiters in a random order.
    cut: Arc<(AtomicBool, Notify)>,
}

pub(super) struct Faulty {
    pub member: Member,
    pub link: Link,
    membership: watch::Receiver<Membership>,
    fenced: Mutex<Vec<i32>>,
}

impl Link {
    /// While it is cut, no call gets through: the node is paused, or dead.
    pub fn set_cut(&self, cut: bool) {
        self.cut.0.store(cut, Relaxed);
        self.cut.1.notify_waiters();
    }

    fn roll(&self, weight: f64) -> LogResult<()> {
        let Weather { rng, failures, .. } = &mut *self.weather.lock();
        if rng.random_bool(*failures * weight) {
            return Err(LogError::Interrupted("planted".to_owned()));
        }
        Ok(())
    }

    fn up_to(&self, most: u64) -> Option<u64> {
        let Weather { rng, failures, .. } = &mut *self.weather.lock();
        (*failures > 0.0).then(|| rng.random_range(0..=most))
    }

    async fn travel(&self) -> LogResult<()> {
        sleep(Duration::from_millis(self.up_to(30).unwrap_or(1))).await;
        while self.cut.0.load(Relaxed) {
            self.cut.1.notified().await;
        }
        self.roll(1.0)
    }

    /// A call can fail on its way there, or on its way back, after it has taken effect.
    async fn call<T>(&self, call: impl Future<Output = LogResult<T>>) -> LogResult<T> {
        self.travel().await?;
        let answer = call.await;
        self.travel().await.and(answer)
    }
}

impl Faulty {
    pub fn new(member: Member, weather: Arc<Mutex<Weather>>) -> Self {
        let link = Link { weather, cut: Arc::default() };
        let ((tell, membership), mut news, relay) =
            (watch::channel(Membership::default()), member.membership(), link.clone());
        tokio::spawn(async move {
            loop {
                _ = relay.travel().await;
                let mut latest = news.borrow_and_update().clone();
                latest.ends.retain(|_, _| relay.weather.lock().tells_ends);
                if tell.send(latest).is_err() || news.changed().await.is_err() {
                    return;
                }
            }
        });
        Self { member, link, membership, fenced: Mutex::default() }
    }

    /// How often this node has taken the partition.
    pub fn fences(&self, partition: i32) -> usize {
        self.fenced.lock().iter().filter(|&&it| it == partition).count()
    }
}

#[async_trait]
impl Log for Faulty {
    fn partitions(&self) -> i32 {
        self.member.partitions()
    }

    fn membership(&self) -> watch::Receiver<Membership> {
        self.membership.clone()
    }

    fn let_go(&self, rebalance: u64) {
        self.member.let_go(rebalance);
    }

    async fn confirm_owner(&self, partition: i32) -> LogResult<()> {
        self.link.call(self.member.confirm_owner(partition)).await
    }

    async fn fence(&self, partition: i32) -> LogResult<Box<dyn Writer>> {
        let writer = self.link.call(self.member.fence(partition)).await?;
        self.fenced.lock().push(partition);
        Ok(Box::new(Through(writer, self.link.clone())))
    }

    async fn survey(&self, partition: i32) -> LogResult<Survey> {
        self.link.call(self.member.survey(partition)).await
    }

    fn read(
        &self,
        lane: Lane,
        partition: i32,
        from: Offset,
        wake: Arc<Notify>,
    ) -> LogResult<Box<dyn Reader>> {
        let reader = self.member.read(lane, partition, from, wake.clone())?;
        Ok(Box::new(SlowReader { reader, link: self.link.clone(), wake, next: from }))
    }

    fn publish(&self, partition: i32, watermark: Offset) {
        self.member.publish(partition, watermark);
    }
}

struct SlowReader {
    reader: Box<dyn Reader>,
    link: Link,
    wake: Arc<Notify>,
    next: Offset,
}

impl Reader for SlowReader {
    fn read(&mut self, each: &mut dyn FnMut(Record) -> bool) -> LogResult<Reading> {
        self.link.roll(0.05)?;
        let Some(mut left) = self.link.up_to(30) else { return self.reader.read(each) };
        let mut reading = Reading { next: self.next, removed: 0, more: true };
        if left > 0 {
            reading = self.reader.read(&mut |record| {
                left -= 1;
                each(record) && left > 0
            })?;
        }
        if reading.more {
            // Time passes in the middle of a restore or a replay, so that things can happen there.
            let (link, wake) = (self.link.clone(), self.wake.clone());
            tokio::spawn(async move {
                _ = link.travel().await;
                wake.notify_one();
            });
        }
        self.next = reading.next;
        Ok(Reading { more: false, ..reading })
    }
}

struct Through(Box<dyn Writer>, Link);

#[async_trait]
impl Writer for Through {
    fn write(&mut self, topic: Output, records: &[Outgoing]) -> LogResult<()> {
        let (first, rest) = records.split_at(records.len() / 2);
        self.0.write(topic, first)?;
        self.1.roll(0.05)?;
        self.0.write(topic, rest)
    }

    fn reject(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, String)],
    ) -> LogResult<()> {
        self.0.reject(key, value, headers).and(self.1.roll(1.0))
    }

    fn is_crowded(&mut self) -> bool {
        self.1.up_to(20) == Some(0)
    }

    async fn make_room(&mut self) -> LogResult<()> {
        self.1.travel().await
    }

    async fn commit(&mut self, input: Uuid) -> LogResult<()> {
        self.1.call(self.0.commit(input)).await
    }
}
