//! The live identities of one agent, found by key or by UUID. It knows which of them have changed
//! since they were last saved.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::mem;

use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::SmallVec;
use uuid::Uuid;

use super::Slot;
use super::shape::{Key, Shape};
use super::stored::{EndsWith, StoredIdentity};
use super::ties::Ties;
use crate::cache;
use crate::state::{Change, StateKey, Unreadable};

/// In place of a slot, in a tie.
const NOTHING: Slot = Slot::MAX;
const BOOT: Slot = Slot::MAX - 1;

/// Beside its shape, an identity takes its entry and its share of the indexes.
const OVERHEAD_BYTES: usize = size_of::<Identity>() + 56;

#[derive(Default)]
pub(super) struct Identity {
    pub id: Uuid,
    /// Empty in a vacant slot.
    pub shape: Box<[u8]>,
    pub made: u64,
    pub seen: u32,
    ends_with: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Record {
    Current,
    Outdated,
    Unwritten,
}

/// The hash stays with the slot, so that the index can grow without visiting the identities.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Holding {
    hash: u32,
    slot: Slot,
}

#[derive(Default)]
pub(super) struct Table {
    identities: Vec<Identity>,
    vacant: Vec<Slot>,
    by_key: HashTable<Holding>,
    by_id: HashTable<Slot>,
    hasher: DefaultHashBuilder,
    pub ties: Ties,
    /// Of a restore: a related identity may come after the one that is tied to it.
    loose_ties: BTreeMap<Slot, Uuid>,
    next_made: u64,
    shape_bytes: usize,
    /// For each slot, how its changelog record stands.
    records: Vec<Record>,
    unsaved: Vec<Slot>,
    ended: Vec<Uuid>,
}

impl Identity {
    fn holdings(&self, slot: Slot, hasher: &DefaultHashBuilder) -> impl Iterator<Item = Holding> {
        let holding = move |key| Holding { hash: hasher.hash_one(key) as u32, slot };
        Shape::trusted(&self.shape).keys().map(holding)
    }
}

impl Holding {
    fn enter(self, index: &mut HashTable<Self>) {
        index.insert_unique(spread(self.hash), self, |it| spread(it.hash));
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn memory(&self) -> usize {
        self.len() * OVERHEAD_BYTES + self.shape_bytes
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &Identity {
        &self.identities[slot as usize]
    }

    #[inline]
    pub fn shape(&self, slot: Slot) -> Shape<'_> {
        Shape::trusted(&self.get(slot).shape)
    }

    /// For a slot that may be vacant, or past the end.
    #[inline]
    pub fn shape_or_none(&self, slot: Slot) -> Shape<'_> {
        Shape::trusted(self.identities.get(slot as usize).map_or(&[], |it| &it.shape))
    }

    /// The identity that was made as number `made` in this slot, unless it has ended.
    pub fn still(&self, slot: Slot, made: u64) -> Option<&Identity> {
        self.identities.get(slot as usize).filter(|it| it.made == made && !it.shape.is_empty())
    }

    pub fn live(&self) -> impl Iterator<Item = (Slot, &Identity)> {
        (0..).zip(&self.identities).filter(|(_, identity)| !identity.shape.is_empty())
    }

    #[inline]
    pub fn holder(&self, key: Key) -> Option<Slot> {
        let hash = self.hasher.hash_one(key) as u32;
        let holds = |it: &Holding| it.hash == hash && self.shape(it.slot).tier_with(key).is_some();
        self.by_key.find(spread(hash), holds).map(|holding| holding.slot)
    }

    /// Notes the likely holder of each key and brings it into the cache, one step of the way for all
    /// of them at a time.
    pub fn guess<'a>(&self, wanted: impl Iterator<Item = (Key<'a>, &'a Cell<Slot>)>) {
        let mut guesses: SmallVec<[_; 64]> = SmallVec::new();
        wanted.for_each(|(key, guess)| guesses.push((self.hasher.hash_one(key) as u32, guess)));
        for (hash, guess) in &guesses {
            // The resolver checks a guess, so the first entry with a like hash will do.
            let holding = self.by_key.find(spread(*hash), |_| true);
            guess.set(holding.map_or(NOTHING, |holding| holding.slot));
        }
        let holders = || guesses.iter().filter_map(|it| self.identities.get(it.1.get() as usize));
        holders().for_each(|holder| _ = black_box(holder.seen));
        holders().for_each(|holder| cache::warm::<3>(&holder.shape));
    }

    pub fn with_id(&self, id: Uuid) -> Option<Slot> {
        self.by_id.find(self.hasher.hash_one(id), |&slot| self.get(slot).id == id).copied()
    }

    /// No live identity may have the id or any of the keys.
    pub fn make(&mut self, id: Uuid, shape: &[u8], seen: u32) -> Slot {
        let slot = self.insert(id, shape, self.next_made, seen);
        self.hold_keys(slot);
        self.records[slot as usize] = Record::Unwritten;
        self.unsaved.push(slot);
        slot
    }

    fn insert(&mut self, id: Uuid, shape: &[u8], made: u64, seen: u32) -> Slot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.identities.push(Identity::default());
            self.records.push(Record::Current);
            self.identities.len() as Slot - 1
        });
        self.identities[slot as usize] =
            Identity { id, shape: shape.into(), made, seen, ends_with: NOTHING };
        self.next_made = self.next_made.max(made + 1);
        let hash_of = |slot: &Slot| self.hasher.hash_one(self.identities[*slot as usize].id);
        self.by_id.insert_unique(hash_of(&slot), slot, hash_of);
        self.shape_bytes += shape.len();
        slot
    }

    /// Once, for an identity that has just been made.
    pub fn tie(&mut self, slot: Slot, ends_with: EndsWith<Slot>) {
        self.identities[slot as usize].ends_with = match ends_with {
            EndsWith::Nothing => NOTHING,
            EndsWith::Boot => {
                self.ties.tie_to_boot(slot);
                BOOT
            }
            EndsWith::Related(other) => {
                self.ties.tie(slot, other);
                other
            }
        };
    }

    #[inline]
    pub fn see(&mut self, slot: Slot, seen: u32) {
        if self.get(slot).seen < seen {
            self.identities[slot as usize].seen = seen;
            self.outdate(slot);
        }
    }

    /// Gives back the old shape.
    pub fn reshape(&mut self, slot: Slot, shape: &[u8]) -> Box<[u8]> {
        self.outdate(slot);
        self.give_up_keys(slot);
        let old = self.swap_shape(slot, shape.into());
        self.hold_keys(slot);
        old
    }

    /// Its dependents must be removed too, before another identity is made.
    pub fn remove(&mut self, slot: Slot) {
        if mem::replace(&mut self.records[slot as usize], Record::Current) != Record::Unwritten {
            self.ended.push(self.get(slot).id);
        }
        self.give_up_keys(slot);
        self.vacate(slot);
    }

    fn vacate(&mut self, slot: Slot) {
        let &Identity { id, ends_with, .. } = self.get(slot);
        self.swap_shape(slot, Box::default());
        match ends_with {
            NOTHING => {}
            BOOT => self.ties.untie_from_boot(slot),
            other => self.ties.untie(slot, other),
        }
        if let Ok(entry) = self.by_id.find_entry(self.hasher.hash_one(id), |&it| it == slot) {
            entry.remove();
        }
        self.vacant.push(slot);
    }

    fn swap_shape(&mut self, slot: Slot, shape: Box<[u8]>) -> Box<[u8]> {
        self.shape_bytes = self.shape_bytes + shape.len() - self.get(slot).shape.len();
        mem::replace(&mut self.identities[slot as usize].shape, shape)
    }

    fn hold_keys(&mut self, slot: Slot) {
        let holdings = self.identities[slot as usize].holdings(slot, &self.hasher);
        holdings.for_each(|held| held.enter(&mut self.by_key));
    }

    fn give_up_keys(&mut self, slot: Slot) {
        for gone in self.identities[slot as usize].holdings(slot, &self.hasher) {
            if let Ok(entry) = self.by_key.find_entry(spread(gone.hash), |it| *it == gone) {
                entry.remove();
            }
        }
    }

    fn outdate(&mut self, slot: Slot) {
        if self.records[slot as usize] == Record::Current {
            self.records[slot as usize] = Record::Outdated;
            self.unsaved.push(slot);
        }
    }

    /// Appends what has changed since the last call. With `None`, just forgets it.
    pub fn save(&mut self, mut changes: Option<&mut Vec<Change>>) {
        // Tombstones go first: a UUID may have ended and been made again.
        for id in mem::take(&mut self.ended) {
            if let Some(changes) = &mut changes {
                changes.push(Change::tombstone(StateKey::Identity(id)));
            }
        }
        for slot in mem::take(&mut self.unsaved) {
            let record = mem::replace(&mut self.records[slot as usize], Record::Current);
            if let Some(changes) = changes.as_mut().filter(|_| record != Record::Current) {
                let (key, value) = (StateKey::Identity(self.get(slot).id), self.stored(slot));
                let first = record == Record::Unwritten;
                changes.push(Change { key, value: Some(value.encode().into()), first });
            }
        }
    }

    fn stored(&self, slot: Slot) -> StoredIdentity<'_> {
        let Identity { shape, made, seen, ends_with, .. } = self.get(slot);
        let ends_with = match *ends_with {
            NOTHING => EndsWith::Nothing,
            BOOT => EndsWith::Boot,
            other => EndsWith::Related(self.get(other).id),
        };
        StoredIdentity { made: *made, seen: *seen, ends_with, shape }
    }

    /// Applies a changelog record. Keys are indexed only in [`loaded`](Self::loaded): many records
    /// are superseded, and an index whose size is known need not grow.
    pub fn load(&mut self, id: Uuid, stored: Option<StoredIdentity>) {
        if let Some(slot) = self.with_id(id) {
            self.loose_ties.remove(&slot);
            self.vacate(slot);
        }
        let Some(stored) = stored else { return };
        let slot = self.insert(id, stored.shape, stored.made, stored.seen);
        match stored.ends_with {
            EndsWith::Nothing => {}
            EndsWith::Boot => self.tie(slot, EndsWith::Boot),
            EndsWith::Related(other) => _ = self.loose_ties.insert(slot, other),
        }
    }

    pub fn loaded(&mut self) -> Result<(), Unreadable> {
        let keys = self.live().map(|(slot, _)| self.shape(slot).tiers().count()).sum();
        self.by_key = HashTable::with_capacity(keys);
        let mut holdings = Vec::new();
        // Hashed first and then put in, so that the waits for memory overlap.
        for (first, identities) in (0..).step_by(256).zip(self.identities.chunks(256)) {
            for (slot, identity) in (first..).zip(identities) {
                holdings.extend(identity.holdings(slot, &self.hasher));
            }
            holdings.drain(..).for_each(|held| held.enter(&mut self.by_key));
        }
        for (slot, other) in mem::take(&mut self.loose_ties) {
            let other = self.with_id(other).ok_or(Unreadable::MissingRelated(other))?;
            self.tie(slot, EndsWith::Related(other));
        }
        Ok(())
    }

    /// Gives back the room of identities that have ended, if they were most. Call it only after
    /// [`save`](Self::save). True if the slots have changed.
    pub fn shrink(&mut self) -> bool {
        if self.vacant.len() <= 3 * self.len() + 256 {
            return false;
        }
        let mut smaller = Self { next_made: self.next_made, ..Self::default() };
        self.live().for_each(|(slot, it)| smaller.load(it.id, Some(self.stored(slot))));
        smaller.loaded().expect("ties are between live identities");
        *self = smaller;
        true
    }
}

/// The index looks at both ends of a 64-bit hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
