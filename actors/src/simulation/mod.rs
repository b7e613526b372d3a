//! Tests of the real actor tree on the embedded log, with a controlled clock and seeded faults. All
//! actors share one thread, so a seed always plays out the same way.

mod bad_input;
mod cluster;
mod faulty;
mod model;
mod rules;
mod seeds;
mod stored;
mod supervision;
mod trips;
mod workload;

pub(crate) use trips::{trip_on_event, trip_on_message, trip_on_record};
