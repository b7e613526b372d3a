//! The identifying properties of an object or an identity, in one canonical run of bytes, so that
//! equal things are equal bytes and an identity is one small allocation. The changelog stores it
//! as it is.
//!
//! ```text
//! shape    = <type> tier*                        strongest tier first
//! tier     = priority <key> <others> <note>      key and others: property*, by name
//! property = <name> <value>
//! ```
//!
//! `<x>` is x after its length, and numbers are varints. An object's note holds the behaviour of
//! each property; an identity's tells how it took the key.

use std::hash::{Hash, Hasher};
use std::iter;

use provstream_proto::{Reader, put_bytes, put_nested, put_varint};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub object_type: &'a [u8],
    tiers: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tier<'a> {
    pub priority: u64,
    pub key: &'a [u8],
    pub others: &'a [u8],
    pub note: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Property<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
}

/// What at most one live identity of an agent holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key<'a> {
    object_type: &'a [u8],
    priority: u64,
    properties: &'a [u8],
}

/// A time in an agent's life. Everything before a rebase comes before everything after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub rebases: u32,
    pub boot: u32,
    pub time: u64,
}

/// When and how an identity took a key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Taking {
    pub at: Moment,
    /// By a CREATE, or in place of another key: so the key surely did not name it before.
    pub anew: bool,
}

impl<'a> Shape<'a> {
    /// For bytes that we wrote, or that have passed [`checked`](Self::checked).
    #[inline(always)]
    pub fn trusted(bytes: &'a [u8]) -> Self {
        let mut reader = Reader::new(bytes);
        Self { object_type: reader.bytes().unwrap_or_default(), tiers: reader.rest() }
    }

    /// For an identity's shape from the changelog.
    pub fn checked(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let shape = Self { object_type: reader.bytes().ok()?, tiers: reader.rest() };
        let mut stronger = None;
        while !reader.rest().is_empty() {
            let tier = Tier::read(&mut reader)?;
            let whole = |list| {
                let mut reader = Reader::new(list);
                while !reader.rest().is_empty() {
                    Property::read(&mut reader)?;
                }
                Some(())
            };
            whole(tier.key).and(whole(tier.others)).and(tier.taking())?;
            if stronger.replace(tier.priority) >= Some(tier.priority) {
                return None;
            }
        }
        stronger.map(|_| shape)
    }

    pub fn has_tiers(self) -> bool {
        !self.tiers.is_empty()
    }

    #[inline(always)]
    pub fn tiers(self) -> Tiers<'a> {
        Tiers(Reader::new(self.tiers))
    }

    #[inline(always)]
    pub fn tier(self, priority: u64) -> Option<Tier<'a>> {
        self.tiers().find(|tier| tier.priority == priority)
    }

    #[inline(always)]
    pub fn key(self, tier: Tier<'a>) -> Key<'a> {
        Key { object_type: self.object_type, priority: tier.priority, properties: tier.key }
    }

    #[inline(always)]
    pub fn strongest_key(self) -> Option<Key<'a>> {
        self.tiers().next().map(|tier| self.key(tier))
    }

    pub fn keys(self) -> impl Iterator<Item = Key<'a>> {
        self.tiers().map(move |tier| self.key(tier))
    }

    #[inline(always)]
    pub fn tier_with(self, key: Key) -> Option<Tier<'a>> {
        self.tier(key.priority).filter(|tier| self.key(*tier) == key)
    }

    /// Appends this shape with only some of its tiers.
    pub fn write_where(self, out: &mut Vec<u8>, keep: impl Fn(Key) -> bool) {
        put_bytes(out, self.object_type);
        self.tiers().filter(|tier| keep(self.key(*tier))).for_each(|tier| tier.write(out));
    }
}

pub(crate) struct Tiers<'a>(Reader<'a>);

impl<'a> Iterator for Tiers<'a> {
    type Item = Tier<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Tier<'a>> {
        Tier::read(&mut self.0)
    }
}

impl Hash for Key<'_> {
    /// Without the lengths that a derived hash writes.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.object_type);
        state.write_u64(self.priority);
        state.write(self.properties);
    }
}

impl<'a> Tier<'a> {
    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        Some(Self {
            priority: reader.varint().ok()?,
            key: reader.bytes().ok()?,
            others: reader.bytes().ok()?,
            note: reader.bytes().ok()?,
        })
    }

    pub fn write(self, out: &mut Vec<u8>) {
        self.write_without_note(out);
        put_bytes(out, self.note);
    }

    pub fn write_without_note(self, out: &mut Vec<u8>) {
        put_varint(out, self.priority);
        put_bytes(out, self.key);
        put_bytes(out, self.others);
    }

    /// Those of the key, then the others.
    pub fn properties(self) -> impl Iterator<Item = Property<'a>> {
        Property::list(self.key).chain(Property::list(self.others))
    }

    pub fn value_of(self, name: &[u8]) -> Option<&'a [u8]> {
        self.properties().find(|property| property.name == name).map(|property| property.value)
    }

    /// The note of an identity's tier.
    pub fn taking(self) -> Option<Taking> {
        let mut reader = Reader::new(self.note);
        let mut next = || reader.varint().ok();
        let (anew, rebases, boot, time) = (next()? != 0, next()? as u32, next()? as u32, next()?);
        Some(Taking { at: Moment { rebases, boot, time }, anew })
    }
}

impl<'a> Property<'a> {
    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        Some(Self { name: reader.bytes().ok()?, value: reader.bytes().ok()? })
    }

    pub fn list(bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut reader = Reader::new(bytes);
        iter::from_fn(move || Self::read(&mut reader))
    }

    pub fn write(self, out: &mut Vec<u8>) {
        put_bytes(out, self.name);
        put_bytes(out, self.value);
    }
}

impl Taking {
    pub fn write_as_note(self, out: &mut Vec<u8>) {
        let Moment { rebases, boot, time } = self.at;
        put_nested(out, |out| {
            for number in [self.anew.into(), rebases.into(), boot.into(), time] {
                put_varint(out, number);
            }
        });
    }
}
