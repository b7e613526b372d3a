//! Events that an actor was working on when it crashed.

use std::collections::BTreeMap;

use crate::position::Offset;

const CRASHES_TO_CONDEMN: u8 = 3;

/// Those of reading and those of resolving are kept apart: each is rejected where it crashes.
#[derive(Default)]
pub(super) struct Suspects(BTreeMap<Offset, u8>);

impl Suspects {
    /// True if this crash condemns the event.
    pub fn accuse(&mut self, offset: Option<Offset>) -> bool {
        let Some(offset) = offset else { return false };
        let crashes = self.0.entry(offset).or_default();
        *crashes = crashes.saturating_add(1);
        *crashes == CRASHES_TO_CONDEMN
    }

    /// Forgets those below the committed watermark, which are never read again.
    pub fn condemned_from(&mut self, watermark: Offset) -> Vec<Offset> {
        self.0 = self.0.split_off(&watermark);
        let condemned = self.0.iter().filter(|&(_, &crashes)| crashes >= CRASHES_TO_CONDEMN);
        condemned.map(|(&offset, _)| offset).collect()
    }
}
