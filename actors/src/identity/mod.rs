//! Gives the objects of one agent their lasting identities. `docs/ordering.md` states the rules.

mod describe;
mod losses;
mod matching;
mod resolver;
mod shape;
mod stored;
mod table;
mod ties;
mod victims;

pub(crate) use describe::describe;
pub(crate) use losses::Loss;
pub(crate) use resolver::{Object, Resolver, Subject};
pub(crate) use shape::{Moment, Shape};
pub(crate) use stored::StoredIdentity;

/// Where an identity is in its table. It is reused once the identity has ended.
type Slot = u32;
