//! A buffered event and its identities have left the processor's caches by the time they are needed.
//! Fetched one after the other, the waits add up; fetched in a short loop, they overlap.

use std::hint::black_box;

const LINE_BYTES: usize = 64;

/// Reads a byte of each of the first cache lines, for nothing but the fetch.
#[inline(always)]
pub(crate) fn warm<const LINES: usize>(bytes: &[u8]) {
    // The same number of reads for any length, so that no branch is mispredicted.
    let Some(last) = bytes.len().checked_sub(1) else { return };
    black_box((0..LINES).fold(0, |all, line| all | bytes[last.min(line * LINE_BYTES)]));
}
