use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::audit_records::session;
use super::{Options, resolve, resolve_all};

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn fault(log: impl AsRef<[u8]>) -> String {
    let result = resolve_all(&[log.as_ref()], &Options::default());
    format!("{:#}", result.and_then(|resolved| resolved.tally.verdict()).unwrap_err())
}

#[test]
fn rotated_files_are_read_oldest_first_even_if_an_event_spans_two() {
    let text = session().text();
    let (old, new) = text.split_at(text.find("type=EXECVE").unwrap());
    let resolved = resolve_all(&[new.as_bytes(), b"", &gzip(old)], &Options::default()).unwrap();
    assert_eq!(resolved.events, resolve(&text).events);
    assert!(resolved.tally.verdict().is_ok());
}

#[test]
fn utf16_a_byte_order_mark_and_other_line_ends_change_nothing() {
    let marked = format!("\u{feff}{}", session().text());
    let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    for log in [marked.as_bytes(), &wide, &gzip(&wide), marked.replace('\n', "\r").as_bytes()] {
        assert_eq!(resolve(log).events, resolve(session().text()).events);
    }
}

#[test]
fn a_file_that_gives_nothing_or_only_a_part_says_why() {
    let packed = gzip(session().text());
    let interpreted =
        "type=SYSCALL msg=audit(01/02/24 10:00:00.123:45) : arch=x86_64 syscall=execve";
    for (log, words) in [
        (&b""[..], "log0: it is empty"),
        (b"a,b\n1,2\n", "log0: no known format"),
        (b"{\"name\": \"x\"}", "log0: no known format"),
        (b"\x28\xb5\x2f\xfd", "packed with zstd"),
        (&packed[..packed.len() - 20], "cannot be read to its end"),
        (interpreted.as_bytes(), "ausearch --raw"),
        (b"ElfFile\0", "cannot be read to its end"),
    ] {
        assert!(fault(log).contains(words), "{}", fault(log));
    }
}

#[test]
fn our_own_files_are_read_past_a_bad_message() {
    let events = resolve(session().text()).events;
    let mut messages = Vec::from_iter(events.iter().map(Message::encode_length_delimited_to_vec));
    let nameless = provstream_proto::ProvenanceEvent { event_id: Vec::new(), ..events[0].clone() };
    messages.splice(1..1, [vec![1, 0xff], nameless.encode_length_delimited_to_vec()]);
    let file = messages.concat();
    let resolved = resolve(&file);
    assert_eq!((&resolved.events, resolved.tally.unreadable), (&events, 2));
    assert!(fault(&file[..file.len() - 1]).contains("ends in the middle of a message"));
}

/// Each takes minutes if the long part is read again for every short one.
#[test]
fn many_short_parts_beside_a_long_one_are_read_in_one_pass() {
    let json = format!(r#"{{"{}": [{}0]}}"#, " ".repeat(500_000), "0,".repeat(250_000));
    assert_eq!(resolve(json).tally.unreadable, 1);
    let xml = format!("<a>{}{}", "x".repeat(1_000_000), "<Eventx</Event>".repeat(70_000));
    assert_eq!(resolve(xml).tally.unreadable, 70_000);
}
