//! Maps one Sysmon record to provenance events.

use std::net::SocketAddr;

use provstream_proto::IdentityOp::{self, Destroy, Unify};
use provstream_proto::IdentityScope;

use super::host::Host;
use super::processes::{Moment, OTHER, OWN, Process};
use super::record::{Field, Record};
use crate::logs::encode::{Batch, FILE, Fields, Kind, PROCESS};
use crate::logs::endpoint;
use crate::logs::tally::Skip;

const REGISTRY_KEY: Kind = Kind("RegistryKey", IdentityScope::Persistent);
const REGISTRY_VALUE: Kind = Kind("RegistryValue", IdentityScope::Persistent);
const DNS: Kind = Kind("Dns", IdentityScope::Persistent);

/// What a record says its process did.
enum Deed {
    Start,
    Stop,
    Network {
        event_type: &'static str,
        local_port: Option<u16>,
        remote: SocketAddr,
        is_incoming: bool,
    },
    /// To the object in [`Field::Target`]: the event's type, the object's, the op, the operation.
    Target(&'static str, Kind, IdentityOp, &'static str),
    /// To another process, or to nothing that is an object.
    Other(&'static str),
}

/// Sysmon's own state, drivers and WMI have no process.
pub fn check_kind(record: &Record) -> Result<(), Skip> {
    let has_process = record.guid(Field::Guid).is_some() || !record.get(Field::Pid).is_empty();
    match record.id {
        _ if has_process => Ok(()),
        1..=3 | 5 | 8..=15 | 17 | 18 | 22..=29 => Err(no_process()),
        id => Err(Skip::left_out(format!("Sysmon event {id}"))),
    }
}

fn no_process() -> Skip {
    Skip::unreadable("it has neither a ProcessGuid nor a ProcessId")
}

fn deed(record: &Record) -> Result<Deed, Skip> {
    let file = |event_type, op, operation| Deed::Target(event_type, FILE, op, operation);
    let deed = match (record.id, record.get(Field::Operation)) {
        (1, _) => Deed::Start,
        (2, _) => file("Information", Unify, "SetCreationTime"),
        (3, _) => network(record)?,
        (5, _) => Deed::Stop,
        (7, _) => file("ImageLoad", Unify, ""),
        (8, _) => Deed::Other("CreateRemoteThread"),
        (9, _) => file("FileRead", Unify, "RawAccessRead"),
        (10, _) => Deed::Other("ProcessAccess"),
        // It also stands for overwriting, which keeps the file.
        (11 | 29, _) => file("FileCreate", Unify, ""),
        (12, "DeleteKey") => Deed::Target("RegistryKeyDelete", REGISTRY_KEY, Destroy, ""),
        (12, "DeleteValue") => Deed::Target("RegistryValueDelete", REGISTRY_VALUE, Destroy, ""),
        (12, "SetValue" | "CreateValue") | (13, _) => {
            Deed::Target("RegistryValueSet", REGISTRY_VALUE, Unify, "")
        }
        (12 | 14, "RenameValue") => Deed::Target("RegistryValueRename", REGISTRY_VALUE, Unify, ""),
        (12, "RenameKey") | (14, _) => Deed::Target("RegistryKeyRename", REGISTRY_KEY, Unify, ""),
        (12, _) => Deed::Target("RegistryKeyCreate", REGISTRY_KEY, Unify, ""),
        (15, _) => file("FileWrite", Unify, "CreateStream"),
        (17 | 18, _) if record.get(Field::Target).is_empty() => Deed::Other("Pipe"),
        (17, "ConnectPipe") | (18, _) => file("FileOpen", Unify, "ConnectPipe"),
        (17, _) => file("FileCreate", Unify, "CreatePipe"),
        (22, _) => Deed::Target("DnsQueryComplete", DNS, Unify, ""),
        (23 | 26, _) => file("FileDelete", Destroy, ""),
        (24, _) => Deed::Other("ClipboardChange"),
        (25, _) => Deed::Other("ProcessTampering"),
        (27 | 28, _) => file("Information", Unify, "Blocked"),
        _ => Deed::Other("Unknown"),
    };
    if matches!(deed, Deed::Target(..)) && record.get(Field::Target).is_empty() {
        return Err(Skip::unreadable("it lacks the name of its object"));
    }
    Ok(deed)
}

fn network(record: &Record) -> Result<Deed, Skip> {
    let initiated = record.get(Field::Initiated).to_ascii_lowercase();
    let is_incoming = matches!(initiated.as_str(), "false" | "0" | "ingress" | "inbound");
    let is_udp = record.get(Field::Protocol).eq_ignore_ascii_case("udp");
    let event_type = match (is_udp, is_incoming) {
        (false, false) => "TcpConnect",
        (false, true) => "TcpAccept",
        (true, false) => "UdpSend",
        (true, true) => "UdpReceive",
    };
    let endpoint = |ip, port| {
        let ip = record.get(ip).split('%').next()?.parse().ok()?;
        Some(SocketAddr::new(ip, record.get(port).parse().ok()?))
    };
    let source = endpoint(Field::SourceIp, Field::SourcePort);
    let destination = endpoint(Field::DestinationIp, Field::DestinationPort);
    let source_is_local = !is_incoming
        || source
            .zip(destination)
            .is_some_and(|(source, destination)| is_own_end(record, source, destination, is_udp));
    let (local, remote) =
        if source_is_local { (source, destination) } else { (destination, source) };
    let remote = remote.ok_or(Skip::unreadable("it lacks the remote address"))?;
    Ok(Deed::Network { event_type, local_port: local.map(|it| it.port()), remote, is_incoming })
}

/// Of incoming traffic, newer versions of Sysmon call the remote end the source, and older ones the
/// host's own.
fn is_own_end(record: &Record, source: SocketAddr, destination: SocketAddr, is_udp: bool) -> bool {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let has_own_name =
        !record.host.is_empty() && short(record.get(Field::SourceHostname)) == short(&record.host);
    let is_service = !is_udp && source.port() < 1024 && destination.port() >= 32768;
    is_service || source.ip().is_multicast() || (has_own_name && source.ip() != destination.ip())
}

pub fn map(host: &mut Host, batch: &mut Batch, record: &Record) -> Result<(), Skip> {
    let deed = deed(record)?;
    let ids = host.ids(record)?;
    while let Some(name) = host.processes.next_to_retire(record.millis) {
        let header = host.retirement(&name, record.millis);
        batch.event(&header, "Information", |fields| {
            fields.source(PROCESS, Destroy, |process| name.write(process));
            fields.text("operation", "forget");
        });
    }
    let moment = match deed {
        Deed::Start => Moment::Start,
        Deed::Stop => Moment::End,
        _ => Moment::Life,
    };
    let other = host.processes.find(record, &OTHER, Moment::Life);
    let mut own = host.processes.find(record, &OWN, moment).ok_or_else(no_process)?;
    let mut emit = |nth, event_type, source: Option<&Process>, fill: &dyn Fn(&mut Fields)| {
        batch.event(&host.header(ids[nth], record.millis), event_type, |fields| {
            if let Some(source) = source {
                fields.source(PROCESS, source.op, |process| source.write(process));
            }
            fill(fields);
        });
    };
    match deed {
        Deed::Start => {
            emit(0, "ProcessStart", other.as_ref(), &|fields| {
                fields.destination(PROCESS, own.op, |process| own.write(process));
            });
            own.op = Unify;
            if !record.get(Field::Image).is_empty() {
                emit(1, "ImageLoad", Some(&own), &|fields| {
                    named(fields, record, FILE, Unify, &[record.get(Field::Image)]);
                });
            }
        }
        Deed::Stop => emit(0, "ProcessStop", Some(&own), &|_| {}),
        Deed::Network { event_type, local_port, remote, is_incoming } => {
            emit(0, event_type, Some(&own), &|fields| {
                endpoint::write(fields, remote, is_incoming);
                local_port.into_iter().for_each(|port| fields.number("local_port", port));
            })
        }
        Deed::Target(event_type, kind, op, operation) => {
            emit(0, event_type, Some(&own), &|fields| {
                let (target, new_name) = (record.get(Field::Target), record.get(Field::NewName));
                named(fields, record, kind, op, &[new_name, target]);
                fields.text("old_path", if new_name.is_empty() { "" } else { target });
                fields.text("operation", operation);
                let details = if kind.0 == DNS.0 { "results" } else { "details" };
                fields.text(details, record.get(Field::Details));
            })
        }
        Deed::Other(operation) => emit(0, "Information", Some(&own), &|fields| {
            if let Some(other) = &other {
                fields.destination(PROCESS, other.op, |process| other.write(process));
            }
            fields.text("operation", operation);
            fields.text("details", record.get(Field::Details));
        }),
    }
    Ok(())
}

/// A destination that is known by the first of `names` that is there. Case counts only on Linux.
fn named(fields: &mut Fields, record: &Record, kind: Kind, op: IdentityOp, names: &[&str]) {
    let name = names.iter().copied().find(|name| !name.is_empty()).unwrap_or_default();
    fields.destination(kind, op, |object| {
        if kind.0 == DNS.0 {
            object.required_text("name", name.trim_end_matches('.').to_lowercase(), 0);
        } else if record.is_linux {
            object.required_text("path", name, 0);
        } else {
            object.text("path", name);
            object.required_text("key", name.trim_start_matches(r"\\?\").to_lowercase(), 0);
        }
        object.text("hashes", record.get(Field::Hashes));
    });
}
