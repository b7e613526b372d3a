//! The event contract of RawEvents and ProcessedEvents.
//!
//! Build events with the generated messages. Read them with [`EventView`], which borrows from the
//! wire bytes, and fill in identifiers with [`stamp`], which keeps unknown fields.

mod compose;
mod framing;
mod glance;
mod stamp;
mod view;
mod wire;

pub use framing::unframe;
pub use glance::Glance;
pub use stamp::{STAMP_BYTES, stamp};
pub use view::{EventView, ObjectView, Properties, PropertyView, Text, ValueView};
pub use wire::{Malformed, Reader, put_bytes, put_nested, put_varint};

include!(concat!(env!("OUT_DIR"), "/provstream.v1.rs"));
