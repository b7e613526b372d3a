//! Which identities end with the boot, and which with another identity.

use std::collections::BTreeSet;
use std::mem;

use super::Slot;

#[derive(Clone, Copy, Default)]
struct Marks {
    on_boot_list: bool,
    ends_with_boot: bool,
    /// Spares most identities a search when they end.
    may_have_dependents: bool,
}

#[derive(Default)]
pub(super) struct Ties {
    marks: Vec<Marks>,
    /// Slots that have ever had an identity that ends with this boot. Most are reused for another.
    boot_list: Vec<Slot>,
    /// What ends, with what must end with it.
    related: BTreeSet<(Slot, Slot)>,
}

impl Ties {
    fn marks(&mut self, slot: Slot) -> &mut Marks {
        if self.marks.len() <= slot as usize {
            self.marks.resize(slot as usize + 1, Marks::default());
        }
        &mut self.marks[slot as usize]
    }

    pub fn tie_to_boot(&mut self, slot: Slot) {
        let marks = self.marks(slot);
        marks.ends_with_boot = true;
        if !mem::replace(&mut marks.on_boot_list, true) {
            self.boot_list.push(slot);
        }
    }

    pub fn untie_from_boot(&mut self, slot: Slot) {
        self.marks(slot).ends_with_boot = false;
    }

    pub fn tie(&mut self, slot: Slot, other: Slot) {
        self.marks(other).may_have_dependents = true;
        self.related.insert((other, slot));
    }

    pub fn untie(&mut self, slot: Slot, other: Slot) {
        self.related.remove(&(other, slot));
    }

    /// One of the identities that end with the boot, which the caller must end.
    pub fn take_one_of_boot(&mut self) -> Option<Slot> {
        loop {
            let slot = self.boot_list.pop()?;
            let marks = self.marks(slot);
            marks.on_boot_list = false;
            if marks.ends_with_boot {
                return Some(slot);
            }
        }
    }

    /// Those that end with this identity, which the caller must end.
    pub fn take_dependents(&mut self, slot: Slot, ending: &mut impl Extend<Slot>) {
        let marks = self.marks.get_mut(slot as usize);
        if marks.is_some_and(|marks| mem::take(&mut marks.may_have_dependents)) {
            ending.extend(self.related.range((slot, 0)..=(slot, Slot::MAX)).map(|tie| tie.1));
        }
    }
}
