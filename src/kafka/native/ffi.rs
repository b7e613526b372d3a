//! librdkafka's objects, strings, arrays and errors as Rust values.

use std::ffi::{CStr, CString, c_char};

use rdkafka::bindings::*;
use rdkafka::error::RDKafkaErrorCode;

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub code: RDKafkaErrorCode,
    pub reason: String,
}

pub type Answer<T> = Result<T, Failure>;

/// An object of librdkafka's that is ours to destroy.
pub(super) struct Owned<T> {
    pub pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or is an object that nothing else will pass to `destroy`.
    pub(super) unsafe fn new(
        pointer: *mut T,
        destroy: unsafe extern "C" fn(*mut T),
    ) -> Answer<Self> {
        if pointer.is_null() {
            return Err(failure(RDKafkaErrorCode::InvalidArgument));
        }
        Ok(Self { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.pointer) }
    }
}

pub(super) fn failure(code: RDKafkaErrorCode) -> Failure {
    Failure { code, reason: code.to_string() }
}

pub(super) fn c_text(text: &str) -> Answer<CString> {
    CString::new(text).map_err(|_| failure(RDKafkaErrorCode::InvalidArgument))
}

/// # Safety
/// `pointer` is null or a C string.
pub(super) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
/// `accessor` returns null, or an array whose length it has stored.
pub(super) unsafe fn array<T: Copy>(accessor: impl FnOnce(&mut usize) -> *const T) -> Vec<T> {
    let mut count = 0;
    let first = accessor(&mut count);
    if first.is_null() {
        return Vec::new();
    }
    unsafe { std::slice::from_raw_parts(first, count) }.to_vec()
}

/// # Safety
/// As for `array`.
pub(super) unsafe fn list<T>(accessor: impl FnOnce(&mut usize) -> *mut *const T) -> Vec<*const T> {
    unsafe { array(|count| accessor(count).cast_const()) }
}

/// The result of a request about one thing.
///
/// # Safety
/// As for `array`.
pub(super) unsafe fn only<T>(
    accessor: impl FnOnce(&mut usize) -> *mut *const T,
) -> Answer<*const T> {
    unsafe { list(accessor) }.pop().ok_or_else(|| failure(RDKafkaErrorCode::BadMessage))
}

/// # Safety
/// `reason` is null or a C string.
pub(super) unsafe fn check(code: rd_kafka_resp_err_t, reason: *const c_char) -> Answer<()> {
    match (code.into(), unsafe { text(reason) }) {
        (RDKafkaErrorCode::NoError, _) => Ok(()),
        (code, reason) if reason.is_empty() => Err(failure(code)),
        (code, reason) => Err(Failure { code, reason }),
    }
}

/// # Safety
/// `error` is null or a live error.
pub(super) unsafe fn check_error(error: *const rd_kafka_error_t) -> Answer<()> {
    if error.is_null() {
        return Ok(());
    }
    unsafe { check(rd_kafka_error_code(error), rd_kafka_error_string(error)) }
}
