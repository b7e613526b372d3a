//! One `ship` after another.

use std::path::Path;

use hashbrown::HashSet;
use prost::Message;
use provstream_proto::{IdentityOp, ProvenanceEvent};
use tempfile::TempDir;
use uuid::Uuid;

use super::audit_log::Log;
use super::sysmon::{Sysmon, guid};
use super::{inputs, resolve};
use crate::exit::Misuse;
use crate::logs::{Agents, Format, Memory, Reader, State};

fn ship(logs: &[&String], state: &Path) -> Vec<ProvenanceEvent> {
    let (agents, memory) =
        (Agents::new(Some(Uuid::max()), None), Memory::in_folder(state.into()).unwrap());
    let (mut reader, mut events) =
        (Reader::new(Format::Auto, agents, memory, State::default()), Vec::new());
    let logs = Vec::from_iter(logs.iter().map(|log| log.as_bytes()));
    let sink = |_, event: &[u8]| {
        events.push(ProvenanceEvent::decode(event)?);
        Ok(())
    };
    reader.read_all(inputs(&logs), false, sink).unwrap();
    reader.remember_hosts().unwrap();
    events
}

fn key(event: &ProvenanceEvent) -> (u32, u64) {
    (event.boot_id, event.agent_monotonic_time)
}

/// Three files of one boot, each starting with a call that blocked, and one of the next boot.
fn rotated() -> [String; 4] {
    let (daemon, mut log) = ((500, 1), Log::new());
    log.exec(daemon);
    [0, 1, 2, 3].map(|nth| {
        if nth == 3 {
            log.wait(60_000).at_serial(4).exec(daemon);
        }
        log.wait(-5000).read(daemon).wait(65_000).fork(daemon, 600 + nth).exec((600 + nth, 500));
        log.rotate()
    })
}

#[test]
fn files_sent_one_by_one_give_the_events_of_a_single_run() {
    let (files, state) = (rotated(), TempDir::new().unwrap());
    let at_once = ship(&Vec::from_iter(&files), TempDir::new().unwrap().path());
    let one_by_one = Vec::from_iter(files.iter().flat_map(|file| ship(&[file], state.path())));
    assert_eq!(one_by_one, at_once);
    assert_eq!(ship(&Vec::from_iter(&files), state.path()), at_once);
}

#[test]
fn sending_again_adds_nothing_whichever_files_are_left() {
    let ([a, b, c, d], state) = (rotated(), TempDir::new().unwrap());
    let at_once = ship(&[&a, &b, &c, &d], TempDir::new().unwrap().path());
    let runs = [&[&a, &b][..], &[&b], &[&b, &c], &[&c, &d], &[&d]];
    let mut sent = HashSet::new();
    let all = runs.iter().flat_map(|files| ship(files, state.path()));
    assert_eq!(Vec::from_iter(all.filter(|event| sent.insert(event.event_id.clone()))), at_once);
}

#[test]
fn a_file_that_starts_in_mid_fork_gives_no_second_start_when_it_is_sent_again() {
    let (mut log, state) = (Log::new(), TempDir::new().unwrap());
    let first = log.read((500, 1)).wait(5000).exec((501, 500)).rotate();
    let second = log.wait(-20).fork((500, 1), 501).wait(20).exec((501, 500)).rotate();
    let sent = ship(&[&first, &second], state.path());
    let [again] = &ship(&[&second], state.path())[..] else { panic!("more than the exec") };
    assert_eq!(again.event_id, sent.last().unwrap().event_id);
    assert_eq!(again.source.as_ref().unwrap().identity_op(), IdentityOp::Unify);
}

#[test]
fn the_order_grows_even_if_nothing_is_remembered() {
    let events = rotated().map(|file| ship(&[&file], TempDir::new().unwrap().path())).concat();
    assert!(events.is_sorted_by(|a, b| key(a) < key(b)));
}

#[test]
fn a_sysmon_record_written_late_goes_after_what_was_sent() {
    let (mut log, state) = (Sysmon::new(), TempDir::new().unwrap());
    let first = log.start(&guid(1), 7, &guid(9), 4).wait(600_000).stop(&guid(1), 7).rotate();
    log.delay = 500_000;
    let second = log.connect(&guid(1), 7).rotate();
    let events = [ship(&[&first], state.path()), ship(&[&second], state.path())].concat();
    assert!(events.is_sorted_by(|a, b| key(a) < key(b)));
    let file = events.iter().flat_map(Message::encode_length_delimited_to_vec).collect::<Vec<_>>();
    assert_eq!(resolve(file).story().last().unwrap(), "TcpConnect 7 192.0.2.1:443#1");
}

#[test]
fn a_log_of_an_unknown_machine_needs_an_id() {
    let mut reader =
        Reader::new(Format::Auto, Agents::new(None, None), Memory::default(), State::default());
    let error =
        reader.read_all(inputs(&[rotated()[0].as_bytes()]), false, |_, _| panic!()).unwrap_err();
    assert!(error.is::<Misuse>() && error.to_string().contains("--agent-id"));
}
