//! The keys that identities lost lately, so that a late event finds whom a key named at its time.
//!
//! Losses are appended to pages, each the value of one `ended:` record:
//!
//! ```text
//! page = version loss*
//! loss = identity | agent time | <its shape before the event> | <the tiers lost; empty for all>
//! ```
//!
//! Most are never looked at, so they are indexed only when a late event comes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::{iter, mem};

use hashbrown::DefaultHashBuilder;
use provstream_proto::{Reader, put_bytes, put_varint};
use serde_json::json;
use uuid::Uuid;

use super::shape::{Key, Shape, Tier};
use super::stored::shape_as_json;
use crate::state::{Change, StateKey, Unreadable, VERSION, Value, body_of};

/// A page takes no more losses once it is this large, which leaves it within 16 KiB as a rule.
const FULL_PAGE_BYTES: usize = 16 * 1024 - 256;
const INDEX_ENTRY_BYTES: usize = 2 * size_of::<IndexEntry>();

#[derive(Clone, Copy)]
pub(crate) struct Loss<'a> {
    pub(super) id: Uuid,
    pub(super) time: u64,
    pub(super) before: &'a [u8],
    pub(super) lost: &'a [u8],
}

struct Page {
    /// Shared with the change that waits for the next commit.
    bytes: Arc<Vec<u8>>,
    last_time: u64,
    indexed_to: usize,
    saved_to: usize,
}

/// A key's hash, when it was lost, and the page and place of the loss.
type IndexEntry = (u64, u64, u64, usize);

#[derive(Default)]
pub(super) struct Losses {
    pages: BTreeMap<u64, Page>,
    next_page: u64,
    /// Whether the last page takes more.
    open: bool,
    page_bytes: usize,
    dropped: Vec<u64>,
    index: BTreeSet<IndexEntry>,
    hasher: DefaultHashBuilder,
}

impl<'a> Loss<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Unreadable> {
        let (id, time) = (Uuid::from_slice(reader.take(16)?)?, reader.varint()?);
        Ok(Self { id, time, before: reader.bytes()?, lost: reader.bytes()? })
    }

    /// Reads and checks the value of an `ended:` record.
    pub fn decode_page(value: &'a [u8]) -> Result<Vec<Self>, Unreadable> {
        let (mut reader, mut losses) = (Reader::new(body_of(value)?), Vec::new());
        while !reader.rest().is_empty() {
            let loss = Self::read(&mut reader)?;
            let mut shapes = [loss.before, loss.lost_bytes()].into_iter();
            shapes
                .try_for_each(|shape| Shape::checked(shape).map(drop))
                .ok_or(Unreadable::Corrupt)?;
            losses.push(loss);
        }
        Ok(losses)
    }

    fn lost_bytes(self) -> &'a [u8] {
        if self.lost.is_empty() { self.before } else { self.lost }
    }

    fn lost(self) -> Shape<'a> {
        Shape::trusted(self.lost_bytes())
    }

    pub fn as_json(self) -> serde_json::Value {
        json!({ "identity": self.id, "lost_at": self.time, "lost": shape_as_json(self.lost()) })
    }
}

impl Page {
    /// The entries for the losses between two places.
    fn entries<'a>(
        &'a self,
        number: u64,
        (from, to): (usize, usize),
        hasher: &'a DefaultHashBuilder,
    ) -> impl Iterator<Item = IndexEntry> + 'a {
        let mut reader = Reader::new(&self.bytes[from..to]);
        let losses = iter::from_fn(move || {
            let place = to - reader.rest().len();
            Some((place, Loss::read(&mut reader).ok()?))
        });
        losses.flat_map(move |(place, loss)| {
            loss.lost().keys().map(move |key| (hasher.hash_one(key), loss.time, number, place))
        })
    }
}

impl Losses {
    pub fn memory(&self) -> usize {
        self.page_bytes + self.index.len() * INDEX_ENTRY_BYTES
    }

    pub fn push(&mut self, loss: Loss) {
        if !self.open || self.pages.is_empty() {
            self.insert_page(self.next_page, vec![VERSION], loss.time, 0);
        }
        let page = self.pages.values_mut().next_back().expect("just made");
        let (bytes, before) = (Arc::make_mut(&mut page.bytes), loss.before);
        self.page_bytes -= bytes.len();
        bytes.extend_from_slice(loss.id.as_bytes());
        put_varint(bytes, loss.time);
        put_bytes(bytes, before);
        put_bytes(bytes, if loss.lost == before { &[] } else { loss.lost });
        self.page_bytes += bytes.len();
        (page.last_time, self.open) = (loss.time, true);
        if page.bytes.len() >= FULL_PAGE_BYTES {
            self.close_page();
        }
    }

    fn insert_page(&mut self, number: u64, bytes: Vec<u8>, last_time: u64, saved_to: usize) {
        self.page_bytes += bytes.len();
        self.next_page = self.next_page.max(number + 1);
        self.pages.insert(number, Page { bytes: bytes.into(), last_time, indexed_to: 1, saved_to });
    }

    /// Makes further losses start a new page, so that a committed one is not written again.
    pub fn close_page(&mut self) {
        if let (true, Some(page)) = (mem::take(&mut self.open), self.pages.values_mut().next_back())
        {
            // A copy has no spare room, which an allocator may leave to a vector that shrinks.
            _ = Arc::get_mut(&mut page.bytes).map(|bytes| *bytes = bytes.clone());
        }
    }

    /// Call it before [`first_after`](Self::first_after).
    pub fn index(&mut self) {
        let unindexed = |(_, page): &(_, &mut Page)| page.indexed_to < page.bytes.len();
        for (&number, page) in self.pages.iter_mut().rev().take_while(unindexed) {
            let range = (mem::replace(&mut page.indexed_to, page.bytes.len()), page.bytes.len());
            self.index.extend(page.entries(number, range, &self.hasher));
        }
    }

    /// The first loss of the key after `time`, with the tier that held the key.
    pub fn first_after(&self, key: Key, time: u64) -> Option<(Loss<'_>, Tier<'_>)> {
        let hash = self.hasher.hash_one(key);
        let later = self.index.range((hash, time.checked_add(1)?, 0, 0)..);
        later.take_while(|entry| entry.0 == hash).find_map(|&(_, _, page, place)| {
            let loss = Loss::read(&mut Reader::new(&self.pages[&page].bytes[place..])).ok()?;
            Some((loss, loss.lost().tier_with(key)?))
        })
    }

    /// Forgets the pages that hold nothing after `time`.
    #[inline]
    pub fn forget_up_to(&mut self, time: u64) {
        while self.pages.first_key_value().is_some_and(|(_, page)| page.last_time <= time) {
            self.forget_oldest_page();
        }
    }

    /// Gives the time of the last loss that is forgotten.
    pub fn forget_oldest_page(&mut self) -> Option<u64> {
        let (number, page) = self.pages.pop_first()?;
        for entry in page.entries(number, (1, page.indexed_to), &self.hasher) {
            self.index.remove(&entry);
        }
        self.page_bytes -= page.bytes.len();
        if page.saved_to > 0 {
            self.dropped.push(number);
        }
        Some(page.last_time)
    }

    /// Appends what has changed since the last call.
    pub fn save(&mut self, changes: &mut Vec<Change>) {
        let dropped = mem::take(&mut self.dropped).into_iter();
        changes.extend(dropped.map(|number| Change::tombstone(StateKey::Ended(number))));
        let unsaved = |(_, page): &(_, &mut Page)| page.saved_to < page.bytes.len();
        for (&number, page) in self.pages.iter_mut().rev().take_while(unsaved) {
            let first = mem::replace(&mut page.saved_to, page.bytes.len()) == 0;
            changes.push(Change {
                key: StateKey::Ended(number),
                value: Some(Value::Shared(page.bytes.clone())),
                first,
            });
        }
    }

    pub fn load(&mut self, number: u64, value: Option<&[u8]>) -> Result<(), Unreadable> {
        if let Some(old) = self.pages.remove(&number) {
            self.page_bytes -= old.bytes.len();
        }
        if let Some(value) = value {
            let last = Loss::decode_page(value)?.pop().ok_or(Unreadable::Corrupt)?;
            self.insert_page(number, value.to_vec(), last.time, value.len());
        }
        Ok(())
    }
}
