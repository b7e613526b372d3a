//! The faults that stream processors tend to get wrong, each provoked on a real broker. The slow
//! ones are ignored here, and `scripts/campaign` runs them.

mod broker;
mod group;
mod input;
mod restore;
