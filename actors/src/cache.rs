//! A buffered event and its identities have left the processor's caches by the time they are needed.
//! Fetched one after the other, the waits add up; fetched in a short loop, they overlap.

use std::hint::black_box;

const LINE_BYTES: usize = 64;

/// Reads a byte of each cache line, for nothing but the fetch.
#[inline(always)]
pub(crate) fn warm(bytes: &[u8]) {
    for byte in bytes.iter().step_by(LINE_BYTES).chain(bytes.last()) {
        black_box(*byte);
    }
}
