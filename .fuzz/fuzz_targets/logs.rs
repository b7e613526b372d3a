//! Any bytes, in whichever format they are taken for: no panic, and no event that is refused.

#![no_main]

use std::io::Cursor;

use provstream_actors::Settings;
use provstream_fuzz::logs::{self, Input, Options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let inputs = vec![Input::from_reader("fuzz", Cursor::new(bytes.to_vec()))];
    match logs::resolve(inputs, &Options::default(), &Settings::default(), |_| Ok(())) {
        Ok(tally) => drop((tally.to_string(), tally.verdict())),
        Err(error) => assert!(format!("{error:#}").contains("packed with"), "{error:#}"),
    }
});
