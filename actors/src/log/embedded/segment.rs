//! One partition of one topic.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use hashbrown::HashSet;
use tokio::sync::Notify;

use super::Entry;
use crate::log::Reading;
use crate::position::Offset;

/// Once settled, whether it was committed.
#[derive(Clone, Default)]
pub(super) struct Transaction(Arc<OnceLock<bool>>);

impl Transaction {
    pub fn settle(&self, committed: bool) {
        self.0.set(committed).expect("a transaction ends once");
    }

    pub fn is_open(&self) -> bool {
        self.0.get().is_none()
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

struct Stored {
    offset: Offset,
    entry: Entry,
    transaction: Option<Transaction>,
}

impl Stored {
    /// `None` while its transaction is open.
    fn is_committed(&self) -> Option<bool> {
        self.transaction.as_ref().map_or(Some(true), |it| it.0.get().copied())
    }
}

#[derive(Default)]
pub(super) struct Segment {
    stored: VecDeque<Stored>,
    extent: Range<Offset>,
    open: Vec<Transaction>,
    readers: Vec<Weak<Notify>>,
}

impl Segment {
    pub fn extent(&self) -> Range<Offset> {
        self.extent.clone()
    }

    pub fn append(&mut self, entry: Entry, transaction: Option<&Transaction>) -> Offset {
        let offset = self.extent.end;
        self.extent.end += 1;
        self.stored.push_back(Stored { offset, entry, transaction: transaction.cloned() });
        match transaction {
            Some(new) if !self.open.iter().any(|open| open.is(new)) => self.open.push(new.clone()),
            Some(_) => {}
            None => self.wake_readers(),
        }
        offset
    }

    /// If the transaction wrote here, its marker takes an offset that holds no record.
    pub fn mark_end(&mut self, ended: &Transaction) {
        if let Some(at) = self.open.iter().position(|open| open.is(ended)) {
            self.open.swap_remove(at);
            self.extent.end += 1;
            self.wake_readers();
        }
    }

    pub fn wake_on_change(&mut self, wake: &Arc<Notify>) {
        self.readers.push(Arc::downgrade(wake));
    }

    fn wake_readers(&mut self) {
        self.readers.retain(|reader| reader.upgrade().inspect(|wake| wake.notify_one()).is_some());
    }

    /// Stops before the first open transaction, as `read_committed` does.
    pub fn read(&self, from: Offset, mut each: impl FnMut(Offset, &Entry) -> bool) -> Reading {
        let removed = (self.extent.start - from).max(0) as u64;
        let first = self.stored.partition_point(|stored| stored.offset < from);
        for stored in self.stored.range(first..) {
            match stored.is_committed() {
                None => return Reading { next: stored.offset, removed, more: false },
                Some(true) if !each(stored.offset, &stored.entry) => {
                    return Reading { next: stored.offset + 1, removed, more: true };
                }
                Some(_) => {}
            }
        }
        Reading { next: self.extent.end.max(from), removed, more: false }
    }

    pub fn remove_before(&mut self, offset: Offset) {
        self.extent.start = offset.clamp(self.extent.start, self.extent.end);
        self.stored.drain(..self.stored.partition_point(|stored| stored.offset < offset));
    }

    pub fn compact(&mut self, tombstones_from: Offset) {
        let settled = self.stored.iter().take_while(|it| it.is_committed().is_some()).count();
        let mut keys = HashSet::new();
        let cleanable: Vec<_> = self.stored.drain(..settled).collect();
        for stored in cleanable.into_iter().rev().filter(|it| it.is_committed() == Some(true)) {
            let is_last = keys.insert(stored.entry.key.clone());
            if is_last && (stored.entry.value.is_some() || stored.offset >= tombstones_from) {
                self.stored.push_front(stored);
            }
        }
    }

    pub fn clear(&mut self) {
        (self.stored, self.extent) = Default::default();
    }
}
