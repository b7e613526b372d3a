//! What system tests share. Everything here panics on failure, and cleans up when dropped.

mod database;
mod http;
mod node;
mod process;
mod records;
mod site;
mod stack;
mod topics;
mod trial;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use provstream::cluster::roles::Role;

pub use self::database::Database;
pub use self::http::Endpoint;
pub use self::node::Node;
pub use self::process::{Finished, Process, Run, provstream};
pub use self::records::{Record, Writer};
pub use self::site::Site;
pub use self::stack::Stack;
pub use self::trial::{BUFFER_LIMIT, Trial, fleet, plain_event};

/// Long, because only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks again and again until there is an answer. `what` completes "gave up waiting for …".
#[track_caller]
pub fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Fit for a topic, a group or a database.
pub fn fresh_name() -> String {
    format!("t{:08x}", rand::random::<u32>())
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
