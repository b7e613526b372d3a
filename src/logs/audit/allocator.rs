//! Estimates how far the kernel has gone round its PIDs. It hands them out in turn, so a PID can
//! have a new holder only after a whole lap.

use serde::{Deserialize, Serialize};

/// Where the kernel starts again after the highest PID.
const FIRST_REUSED: u32 = 300;
/// Processes that start together are logged in any order.
const DISORDER: u32 = 8;
/// PIDs that are no further apart than this were handed out at about the same time.
const NEAR: u32 = 4 * DISORDER;
/// After this many PIDs in a row that do not fit, it is the estimate that is wrong.
const MAX_MISFITS: u8 = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Allocator {
    newest: u32,
    /// PIDs handed out since the log began.
    travelled: u64,
    /// The length of a lap; 0 until one has ended.
    lap: u32,
    misfits: u8,
}

/// Whether `pid` is one of the next that are handed out after `other`.
pub fn follows(pid: u32, other: u32) -> bool {
    pid.wrapping_sub(other) <= NEAR
}

impl Allocator {
    pub fn travelled(&self) -> u64 {
        self.travelled
    }

    /// Whether a PID that was handed out at `travelled` is due again.
    pub fn has_lapped(&self, travelled: u64) -> bool {
        self.lap > 0 && self.travelled.saturating_sub(travelled) >= u64::from(self.lap) * 3 / 4
    }

    /// Whether `pid` could be the next one. A container's own PIDs are mostly far lower.
    pub fn may_be_next(&self, pid: u32, parent: u32) -> bool {
        match self.newest {
            0 => pid > parent,
            newest => pid.saturating_add(NEAR) > newest && (pid > parent || self.lap > 0),
        }
    }

    /// Whether the kernel is just now passing a PID that it had handed out at `travelled`.
    pub fn is_back_at(&self, pid: u32, travelled: u64) -> bool {
        pid >= FIRST_REUSED && pid.abs_diff(self.newest) <= NEAR && self.has_lapped(travelled)
    }

    pub fn saw_new(&mut self, pid: u32) {
        let above_first = |pid: u32| pid.saturating_sub(FIRST_REUSED);
        if pid > self.newest {
            let step = pid - self.newest;
            if self.lap > 0 && step > self.lap - self.lap / 4 {
                // One from before the last wrap.
                self.misfits += 1;
                if self.misfits < MAX_MISFITS {
                    return;
                }
                self.lap = 0;
            }
            self.travelled += u64::from(if self.newest == 0 { 0 } else { step });
        } else if self.newest - pid >= DISORDER && above_first(pid) < above_first(self.newest) / 2 {
            self.lap = self.lap.max(above_first(self.newest) + 1);
            let ends = self.lap - above_first(self.newest) + above_first(pid);
            self.travelled += u64::from(ends);
        } else {
            return;
        }
        (self.newest, self.misfits) = (pid, 0);
    }
}
