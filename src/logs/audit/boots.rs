//! Tells a host's boots apart by its serials, which start again at each one.
//!
//! A boot's id is the time, in seconds, at which it was first seen. So ids grow from run to run
//! even when nothing is remembered and older files are gone.

use serde::{Deserialize, Serialize};

use super::record::Stamp;

/// How far serials step back, or ahead when they wrap, within one boot.
const MAX_REVERSAL: u32 = 1000;
const MAX_WRAP_GAP: u32 = 100_000;
/// No host boots faster.
const MIN_REBOOT_MILLIS: u64 = 1000;
const REMEMBERED_BOOTS: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Boots {
    /// Ascending. The last is the current one.
    ids: Vec<u32>,
    /// The serial at which the current boot was first seen, and its highest.
    first_serial: u32,
    highest_serial: u32,
    latest_millis: u64,
    /// Whether it has had its SYSTEM_BOOT.
    announced: bool,
}

/// Whether `stamp` comes just before `other` in the same boot.
pub fn is_just_before(stamp: Stamp, other: Stamp) -> bool {
    (1..=64).contains(&other.serial.wrapping_sub(stamp.serial))
        && stamp.millis <= other.millis + MIN_REBOOT_MILLIS
}

impl Boots {
    pub fn current(&self) -> Option<u32> {
        self.ids.last().copied()
    }

    pub fn latest_millis(&self) -> u64 {
        self.latest_millis
    }

    /// The boot that was running at that time, if one is known.
    pub fn at(&self, millis: u64) -> Option<u32> {
        self.ids.iter().copied().rfind(|&id| u64::from(id) <= millis / 1000)
    }

    /// Whether a log that starts with `stamp` comes after all that was seen.
    pub fn is_continued_by(&self, stamp: Stamp) -> bool {
        stamp.millis > self.latest_millis
            || (self.is_near(stamp) && stamp.serial != self.highest_serial)
    }

    /// Whether at most a few events lie between what was seen and `stamp`.
    pub fn is_near(&self, stamp: Stamp) -> bool {
        stamp.serial.wrapping_sub(self.highest_serial) <= MAX_REVERSAL
            && stamp.millis + 86_400_000 >= self.latest_millis
            && (self.ids.len() == 1 || self.at(stamp.millis) == self.current())
    }

    /// Whether an event that comes just before `stamp` has not been seen.
    pub fn is_skipped_to(&self, stamp: Stamp) -> bool {
        let next = Stamp { serial: self.highest_serial.wrapping_add(1), ..stamp };
        self.current().is_some() && is_just_before(next, stamp)
    }

    pub fn begin(&mut self, id: u32, stamp: Stamp) {
        let id = self.current().map_or(id, |last| id.max(last.saturating_add(1)));
        if self.ids.len() == REMEMBERED_BOOTS {
            self.ids.remove(0);
        }
        self.ids.push(id);
        (self.first_serial, self.highest_serial) = (stamp.serial, stamp.serial);
        (self.latest_millis, self.announced) = (stamp.millis, false);
    }

    /// Takes the host's next event, and says whether it starts a new boot. `next` follows it.
    pub fn advance(
        &mut self,
        stamp: Stamp,
        is_system_boot: bool,
        next: impl FnOnce() -> Option<Stamp>,
    ) -> bool {
        let rebooted = (is_system_boot && self.announced) || self.restarts(stamp, next);
        if rebooted {
            self.begin((stamp.millis / 1000) as u32, stamp);
        } else if self.is_ahead(stamp.serial) {
            self.highest_serial = stamp.serial;
        }
        self.latest_millis = self.latest_millis.max(stamp.millis);
        self.announced |= is_system_boot;
        rebooted
    }

    fn restarts(&self, stamp: Stamp, next: impl FnOnce() -> Option<Stamp>) -> bool {
        if self.is_ahead(stamp.serial) {
            return false;
        }
        let back = self.highest_serial.wrapping_sub(stamp.serial);
        // One old serial among new ones is a call that got its number, and then blocked.
        let stays_back = || next().is_none_or(|next| !self.is_ahead(next.serial));
        if stamp.millis > self.latest_millis + MIN_REBOOT_MILLIS {
            // A call that blocked keeps the latest time old, so a neighbour can seem to come later.
            back > 3 || (stamp.serial <= self.first_serial && stays_back())
        } else {
            // The clock was set back at the boot, or it is no boot.
            back > MAX_REVERSAL && stays_back()
        }
    }

    fn is_ahead(&self, serial: u32) -> bool {
        let ahead = serial.wrapping_sub(self.highest_serial);
        let back = self.highest_serial.wrapping_sub(serial);
        back > MAX_REVERSAL && (serial > self.highest_serial || ahead <= MAX_WRAP_GAP)
    }
}
