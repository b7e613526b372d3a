//! Applies events to one agent's identities: ops, scopes, reboots, eviction and late events.

use std::cell::Cell;
use std::mem;

use provstream_proto::{IdentityOp, IdentityScope, put_bytes};
use sha1::{Digest, Sha1};
use smallvec::{SmallVec, smallvec};
use uuid::{Builder, Uuid};

use super::Slot;
use super::losses::{Loss, Losses};
use super::matching::{find_match, knows_all, write_learned, write_new};
use super::shape::{Key, Moment, Shape, Taking, Tier};
use super::stored::{EndsWith, StoredIdentity};
use super::table::Table;
use super::victims::Victims;
use crate::state::{AgentBoot, Change, StateKey, Unreadable, decode, encode};

/// What an event says that bears on identity.
pub(crate) struct Subject<'a> {
    pub event_id: &'a [u8; 16],
    /// The source, then the destination.
    pub objects: [Option<Object<'a>>; 2],
}

pub(crate) struct Object<'a> {
    op: IdentityOp,
    scope: IdentityScope,
    shape: Shape<'a>,
    /// Where to look first. Any slot will do.
    guess: Cell<Slot>,
}

impl<'a> Object<'a> {
    #[inline(always)]
    pub fn new(op: IdentityOp, scope: IdentityScope, shape: Shape<'a>) -> Self {
        Self { op, scope, shape, guess: Cell::new(Slot::MAX) }
    }
}

/// An object's identity, which the rest of its event may yet end.
#[derive(Clone, Copy)]
struct Resolved {
    id: Uuid,
    slot: Slot,
    made: u64,
    /// The scope, if this event made the identity.
    made_with: Option<IdentityScope>,
}

pub(crate) struct Resolver {
    agent: Uuid,
    table: Table,
    losses: Losses,
    victims: Victims,
    /// No identity was last seen before this second.
    seen_floor: u32,
    boot: Option<u32>,
    saved_boot: Option<u32>,
    /// The shapes that the present event has replaced, by the number of their identity.
    replaced: Vec<(u64, Box<[u8]>)>,
    scratch: Vec<u8>,
}

impl Resolver {
    pub fn new(agent: Uuid) -> Self {
        let (table, losses, victims, boot, saved_boot, replaced, scratch) = Default::default();
        let seen_floor = u32::MAX;
        Self { agent, table, losses, victims, seen_floor, boot, saved_boot, replaced, scratch }
    }

    pub fn identities(&self) -> usize {
        self.table.len()
    }

    pub fn memory(&self) -> usize {
        self.table.memory() + self.losses.memory()
    }

    pub fn boot(&self) -> Option<u32> {
        self.boot
    }

    /// Makes resolving these events faster, and changes nothing.
    pub fn guess<'a, 'b: 'a>(&self, subjects: impl Iterator<Item = &'a Subject<'b>>) {
        let objects = subjects.flat_map(|subject| &subject.objects).flatten();
        self.table.guess(objects.filter_map(|it| Some((it.shape.strongest_key()?, &it.guess))));
    }

    /// Resolves an event that is on time. `seen` is the eviction clock, rounded.
    pub fn resolve(&mut self, subject: &Subject, now: Moment, seen: u32) -> [Option<Uuid>; 2] {
        if self.boot != Some(now.boot) {
            self.reboot(now.boot);
        }
        let (mut ids, mut resolved) = ([None; 2], [None; 2]);
        for (side, object) in subject.objects.iter().enumerate() {
            let Some(object) = object else { continue };
            if object.shape.has_tiers() {
                resolved[side] = Some(self.resolve_object(subject, side, object, now, seen));
            }
            ids[side] = Some(resolved[side].map_or_else(|| self.new_id(subject, side), |it| it.id));
        }
        for (this, other) in [(resolved[0], resolved[1]), (resolved[1], resolved[0])] {
            if let Some(this @ Resolved { made_with: Some(scope), .. }) = this
                && self.lives(&this)
            {
                self.table.tie(this.slot, self.ends_with(&this, scope, other));
            }
        }
        for (object, resolved) in subject.objects.iter().zip(resolved) {
            if let (Some(Object { op: IdentityOp::Destroy, .. }), Some(this)) = (object, resolved)
                && self.lives(&this)
            {
                self.end(this.slot, Some(now));
            }
        }
        self.replaced.clear();
        ids
    }

    #[inline]
    fn resolve_object(
        &mut self,
        subject: &Subject,
        side: usize,
        object: &Object,
        now: Moment,
        seen: u32,
    ) -> Resolved {
        let (shape, creates) = (object.shape, object.op == IdentityOp::Create);
        // A key has one holder, so an identity that has all of the object's keys is its match.
        let is_it = |&slot: &Slot| knows_all(self.table.shape_or_none(slot), shape);
        let looked_up = || self.table.holder(shape.strongest_key()?).filter(is_it);
        if !creates && let Some(slot) = Some(object.guess.get()).filter(is_it).or_else(looked_up) {
            self.table.see(slot, seen);
            return self.resolved(slot, None);
        }

        let holder = |key: Key| self.table.holder(key).map(|slot| (slot, self.table.shape(slot)));
        let matched = find_match(shape, holder);
        if let Some(slot) = matched.filter(|_| !creates) {
            return self.take_keys(shape, Some(slot), now, |this, scratch| {
                write_learned(this.table.shape(slot), shape, now, scratch);
                this.reshape(slot, scratch, now);
                this.table.see(slot, seen);
                this.resolved(slot, None)
            });
        }

        let id = self.new_id(subject, side);
        match matched {
            Some(repeat) if self.table.get(repeat).id == id => return self.resolved(repeat, None),
            Some(slot) => _ = self.end(slot, Some(now)),
            None => {}
        }
        if let Some(namesake) = self.table.with_id(id) {
            self.end(namesake, Some(now));
        }
        self.seen_floor = self.seen_floor.min(seen);
        self.take_keys(shape, None, now, |this, scratch| {
            write_new(shape, Taking { at: now, anew: creates }, scratch);
            let slot = this.table.make(id, scratch, seen);
            this.resolved(slot, Some(object.scope))
        })
    }

    /// Takes the object's keys from their other holders, lets `give` hand them to the result, and
    /// only then ends the holders that have no tier left.
    fn take_keys(
        &mut self,
        object: Shape,
        taker: Option<Slot>,
        now: Moment,
        give: impl FnOnce(&mut Self, &mut Vec<u8>) -> Resolved,
    ) -> Resolved {
        let mut scratch = mem::take(&mut self.scratch);
        let mut emptied = SmallVec::<[Resolved; 2]>::new();
        for key in object.keys() {
            let Some(holder) = self.table.holder(key).filter(|&it| Some(it) != taker) else {
                continue;
            };
            scratch.clear();
            self.table
                .shape(holder)
                .write_where(&mut scratch, |key| object.tier_with(key).is_none());
            self.reshape(holder, &scratch, now);
            if !self.table.shape(holder).has_tiers() {
                emptied.push(self.resolved(holder, None));
            }
        }
        let result = give(self, &mut scratch);
        self.scratch = scratch;
        for holder in emptied {
            if self.lives(&holder) {
                self.end(holder.slot, Some(now));
            }
        }
        result
    }

    fn reshape(&mut self, slot: Slot, shape: &[u8], now: Moment) {
        let old = self.table.reshape(slot, shape);
        let mut lost = Vec::with_capacity(old.len());
        let gone = |key: Key| Shape::trusted(shape).tier_with(key).is_none();
        Shape::trusted(&old).write_where(&mut lost, gone);
        self.replaced.push((self.table.get(slot).made, old));
        self.remember(slot, Some(&lost), now);
    }

    /// Notes that an identity loses some tiers or, given `None`, all that it has.
    fn remember(&mut self, slot: Slot, lost: Option<&[u8]>, now: Moment) {
        let identity = self.table.get(slot);
        let lost = lost.unwrap_or(&identity.shape);
        if Shape::trusted(lost).has_tiers() {
            let replaced = self.replaced.iter().find(|(made, _)| *made == identity.made);
            let before = replaced.map_or(&identity.shape, |(_, shape)| shape);
            self.losses.push(Loss { id: identity.id, time: now.time, before, lost });
        }
    }

    /// Ends an identity and all that depend on it, and counts them. Late events can still find
    /// them if `remembered_at` is given.
    fn end(&mut self, slot: Slot, remembered_at: Option<Moment>) -> u64 {
        let (mut ending, mut count): (SmallVec<[Slot; 8]>, _) = (smallvec![slot], 0);
        while let Some(slot) = ending.pop() {
            self.table.ties.take_dependents(slot, &mut ending);
            if let Some(now) = remembered_at {
                self.remember(slot, None, now);
            }
            self.table.remove(slot);
            count += 1;
        }
        count
    }

    fn ends_with(
        &self,
        this: &Resolved,
        scope: IdentityScope,
        other: Option<Resolved>,
    ) -> EndsWith<Slot> {
        let can_be_followed = |other: &Resolved| {
            other.slot != this.slot && other.made_with != Some(scope) && self.lives(other)
        };
        match (scope, other) {
            (IdentityScope::Persistent, _) => EndsWith::Nothing,
            (IdentityScope::TrackRelatedObject, Some(other)) if can_be_followed(&other) => {
                EndsWith::Related(other.slot)
            }
            _ => EndsWith::Boot,
        }
    }

    #[inline]
    fn resolved(&self, slot: Slot, made_with: Option<IdentityScope>) -> Resolved {
        let identity = self.table.get(slot);
        Resolved { id: identity.id, slot, made: identity.made, made_with }
    }

    fn lives(&self, resolved: &Resolved) -> bool {
        self.table.still(resolved.slot, resolved.made).is_some()
    }

    fn new_id(&self, subject: &Subject, side: usize) -> Uuid {
        self.uuid5(&[subject.event_id, &b"sd"[side..=side]])
    }

    /// `Uuid::new_v5` gives the same, but does not use the processor's SHA instructions.
    fn uuid5(&self, name: &[&[u8]]) -> Uuid {
        let hash =
            name.iter().fold(Sha1::new_with_prefix(self.agent), Sha1::chain_update).finalize();
        Builder::from_sha1_bytes(*hash.first_chunk().expect("it has 20 bytes")).into_uuid()
    }

    fn reboot(&mut self, boot: u32) {
        while let Some(slot) = self.table.ties.take_one_of_boot() {
            self.end(slot, None);
        }
        self.forget_losses_up_to(u64::MAX);
        self.boot = Some(boot);
    }

    /// Finds whom a late event's objects named at its own time, and changes nothing. Without
    /// `losses_known`, only an identity that has held the key ever since will do.
    pub fn resolve_late(
        &mut self,
        subject: &Subject,
        at: Moment,
        losses_known: bool,
    ) -> [Option<Uuid>; 2] {
        if losses_known {
            self.losses.index();
        }
        let candidate = |key: Key| {
            let lost = losses_known.then(|| self.losses.first_after(key, at.time)).flatten();
            let lost = lost.map(|(loss, tier)| (loss.id, Shape::trusted(loss.before), tier));
            let (id, shape, tier): (Uuid, Shape, Tier) = lost.or_else(|| {
                let slot = self.table.holder(key)?;
                let shape = self.table.shape(slot);
                Some((self.table.get(slot).id, shape, shape.tier_with(key)?))
            })?;
            let taking = tier.taking()?;
            (taking.at <= at || (losses_known && !taking.anew)).then_some((id, shape))
        };
        [0, 1].map(|side| {
            let shape = subject.objects[side].as_ref()?.shape;
            if !shape.has_tiers() {
                return Some(self.new_id(subject, side));
            }
            Some(find_match(shape, candidate).unwrap_or_else(|| self.placeholder(shape, at.boot)))
        })
    }

    fn placeholder(&self, shape: Shape, boot: u32) -> Uuid {
        // Longer than an event id and its side, so it never names a real identity.
        let mut name = b"placeholder of boot ".to_vec();
        name.extend_from_slice(&boot.to_be_bytes());
        put_bytes(&mut name, shape.object_type);
        shape.tiers().for_each(|tier| tier.write_without_note(&mut name));
        self.uuid5(&[&name])
    }

    #[inline]
    pub fn forget_losses_up_to(&mut self, time: u64) {
        self.losses.forget_up_to(time);
    }

    /// Forgets the oldest losses if they take more room than the identities do, and gives the time
    /// of the last one.
    pub fn forget_losses_if_larger(&mut self) -> Option<u64> {
        (self.losses.memory() > self.table.memory()).then(|| self.losses.forget_oldest_page())?
    }

    /// No identity was last seen before this second.
    pub fn seen_floor(&self) -> Option<u32> {
        (self.table.len() > 0).then_some(self.seen_floor)
    }

    /// Ends the identities last seen up to this second, and counts them.
    #[inline]
    pub fn expire(&mut self, seen_up_to: i64) -> u64 {
        let mut count = 0;
        while i64::from(self.seen_floor) <= seen_up_to {
            let Some(slot) = self.victims.next(&self.table) else {
                self.seen_floor = u32::MAX;
                break;
            };
            self.seen_floor = self.table.get(slot).seen;
            if i64::from(self.seen_floor) <= seen_up_to {
                count += self.end(slot, None);
            }
        }
        count
    }

    /// Ends the identity that was seen least recently, and counts all that end.
    pub fn evict_one(&mut self) -> u64 {
        self.victims.next(&self.table).map_or(0, |slot| self.end(slot, None))
    }

    /// Ends everything, as if the agent had never been seen. Counts the identities.
    pub fn clear(&mut self) -> u64 {
        let slots: Vec<_> = self.table.live().map(|(slot, _)| slot).collect();
        slots.iter().for_each(|&slot| self.table.remove(slot));
        self.forget_losses_up_to(u64::MAX);
        self.boot = None;
        slots.len() as u64
    }

    /// Tells it that what was saved so far has probably been committed.
    pub fn close_page(&mut self) {
        self.losses.close_page();
    }

    /// Appends what has changed since the last call. With `None`, just forgets it.
    pub fn save(&mut self, mut changes: Option<&mut Vec<Change>>) {
        self.table.save(changes.as_deref_mut());
        if self.table.shrink() {
            self.victims = Victims::default();
        }
        let Some(changes) = changes else { return };
        self.losses.save(changes);
        if mem::replace(&mut self.saved_boot, self.boot) != self.boot {
            let value = self.boot.map(|boot_id| encode(&AgentBoot { boot_id }).into());
            changes.push(Change { key: StateKey::Boot, value, first: false });
        }
    }

    pub fn load_identity(&mut self, id: Uuid, value: Option<&[u8]>) -> Result<(), Unreadable> {
        let stored = value.map(StoredIdentity::decode).transpose()?;
        self.seen_floor = self.seen_floor.min(stored.as_ref().map_or(u32::MAX, |it| it.seen));
        self.table.load(id, stored);
        Ok(())
    }

    pub fn load_losses(&mut self, page: u64, value: Option<&[u8]>) -> Result<(), Unreadable> {
        self.losses.load(page, value)
    }

    pub fn load_boot(&mut self, value: Option<&[u8]>) -> Result<(), Unreadable> {
        self.boot = value.map(decode::<AgentBoot>).transpose()?.map(|boot| boot.boot_id);
        self.saved_boot = self.boot;
        Ok(())
    }

    pub fn loaded(&mut self) -> Result<(), Unreadable> {
        self.table.loaded()
    }
}
