//! Panics that a test plants in the actors. None of this is in a build for users.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::resume_unwind;

use provstream_proto::EventView;

use crate::inspect::ActorPath;

/// Event types that crash an actor: when resolved, when read, and when first resolved.
pub(super) const POISON: &str = "Poison";
pub(super) const UNREADABLE: &str = "Unreadable";
pub(super) const FLAKY: &str = "Flaky";

thread_local! {
    static ARMED: RefCell<Vec<ActorPath>> = RefCell::default();
    static FLAKED: RefCell<BTreeSet<u64>> = RefCell::default();
}

pub(super) fn reset() {
    ARMED.take();
    FLAKED.take();
}

/// Makes the actor panic at its next message.
pub(super) fn arm(path: ActorPath) {
    ARMED.with_borrow_mut(|armed| armed.push(path));
}

/// Unlike `panic!`, it prints nothing.
fn trip() -> ! {
    resume_unwind(Box::new("planted"))
}

pub(crate) fn trip_on_message(path: ActorPath) {
    if ARMED.with_borrow_mut(|armed| armed.extract_if(.., |it| *it == path).next()).is_some() {
        trip();
    }
}

pub(crate) fn trip_on_event(value: &[u8]) {
    let event = EventView::parse(value).expect("it was admitted");
    match event.event_type.as_str() {
        POISON => trip(),
        FLAKY if FLAKED.with_borrow_mut(|flaked| flaked.insert(event.timestamp)) => trip(),
        _ => {}
    }
}

pub(crate) fn trip_on_record(value: &[u8]) {
    if value.windows(UNREADABLE.len()).any(|bytes| bytes == UNREADABLE.as_bytes()) {
        trip();
    }
}
