//! Puts one agent's events in order, and knows which of them have been emitted.

mod buffer;
mod cursor;
mod sort_key;

pub(crate) use buffer::{ReorderBuffer, Sortable};
pub(crate) use cursor::{Arrival, Cursor};
pub(crate) use sort_key::SortKey;
