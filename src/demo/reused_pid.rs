//! Finds the PID that a log reused most, and shows the processes behind it.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Context;
use provstream_proto::{EventView, ValueView};
use uuid::Uuid;

use crate::table;

const PROCESSES_SHOWN: usize = 8;

struct Process<'a> {
    id: Uuid,
    first_seen: u64,
    events: u64,
    command: &'a str,
}

pub(super) fn print(events: &[Box<[u8]>], mut out: impl Write) -> anyhow::Result<()> {
    let mut holders: BTreeMap<(u32, u64), Vec<Process>> = BTreeMap::new();
    for event in events {
        let event = EventView::parse(event)?;
        for object in [&event.source, &event.destination].into_iter().flatten() {
            let Some(ValueView::Uint(pid)) = object.property("pid") else { continue };
            let id = Uuid::from_slice(object.persistent_identifier)?;
            let processes = holders.entry((event.boot_id, pid)).or_default();
            if processes.last().is_none_or(|last| last.id != id) {
                processes.push(Process { id, first_seen: event.timestamp, events: 0, command: "" });
            }
            let process = processes.last_mut().expect("just added");
            process.events += 1;
            if let Some(ValueView::String(command)) = object.property("command_line") {
                process.command = command.as_str();
            }
        }
    }
    let most = holders.iter().max_by_key(|(_, processes)| processes.len());
    let ((_, pid), processes) = most.context("the log has no process")?;
    writeln!(
        out,
        "In one boot, PID {pid} was {} different processes. The first few:\n",
        processes.len()
    )?;
    let row = |process: &Process| {
        let time = jiff::Timestamp::from_nanosecond(process.first_seen.into()).unwrap_or_default();
        [
            process.id.to_string(),
            time.strftime("%T%.3f").to_string(),
            process.events.to_string(),
            process.command.to_owned(),
        ]
    };
    let rows = processes.iter().take(PROCESSES_SHOWN).map(row);
    Ok(table::write(out, ["IDENTITY", "FIRST SEEN", "EVENTS", "COMMAND"], rows)?)
}
