//! Logs, read and then ordered and resolved with no broker.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::{mem, panic, thread};

use provstream_actors::{Offline, Settings};

use super::files::Refusal;
use super::{Input, Options, Tally, read};

const PARCEL_BYTES: usize = 128 * 1024;
const PARCELS_IN_FLIGHT: usize = 4;

/// Events one after another, and the length of each.
#[derive(Default)]
struct Parcel {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

/// As [`read`], but the events come ordered and resolved. That is done on another thread, so
/// whatever `sink` does with them costs no time while a core is free.
pub fn resolve(
    inputs: Vec<Input>,
    options: &Options,
    settings: &Settings,
    mut sink: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<Tally> {
    thread::scope(|scope| {
        let (sender, parcels) = sync_channel(PARCELS_IN_FLIGHT);
        let resolver = scope.spawn(move || resolve_into(inputs, options, settings, &sender));
        for Parcel { bytes, lengths } in parcels {
            let mut rest = &bytes[..];
            lengths
                .into_iter()
                .filter_map(|length| rest.split_off(..length))
                .try_for_each(&mut sink)?;
        }
        resolver.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn resolve_into(
    inputs: Vec<Input>,
    options: &Options,
    settings: &Settings,
    sender: &SyncSender<Parcel>,
) -> anyhow::Result<Tally> {
    let (mut processor, mut parcel) = (Offline::new(settings), Parcel::default());
    let mut add = |event: &[u8]| {
        if parcel.bytes.len() + event.len() > PARCEL_BYTES {
            let next = Parcel { bytes: Vec::with_capacity(PARCEL_BYTES), lengths: Vec::new() };
            sender.send(mem::replace(&mut parcel, next))?;
        }
        parcel.bytes.extend_from_slice(event);
        parcel.lengths.push(event.len());
        anyhow::Ok(())
    };
    let tally = read(inputs, options, |_, event| {
        let released = processor.push(event).map_err(|reason| Refusal(reason.to_string()))?;
        released.iter().try_for_each(&mut add)
    })?;
    while let Some(released) = processor.finish() {
        released.iter().try_for_each(&mut add)?;
    }
    sender.send(parcel)?;
    Ok(tally)
}
