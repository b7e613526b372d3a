//! Sockets: connect, accept, bind, and datagrams that name their peer.

use std::net::SocketAddr;

use provstream_proto::IdentityOp;

use super::Mapper;
use crate::logs::audit::call::Call;
use crate::logs::audit::event::Part;
use crate::logs::audit::record::Fields;
use crate::logs::audit::syscalls::Action;
use crate::logs::endpoint::{self, IP};
use crate::logs::tally::Skip;

const AF_UNIX: u8 = 1;
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const AF_NETLINK: u8 = 16;
const SOCK_TYPE_MASK: u64 = 0xf;
const SOCK_DGRAM: u64 = 2;

enum Address {
    Ip(SocketAddr),
    /// Empty for a socket with no name.
    Unix(Vec<u8>),
}

impl Mapper<'_> {
    /// Only `socket` tells UDP from TCP.
    pub(super) fn socket(&mut self, call: &Call) -> Result<(), Skip> {
        if self.host.processes.live(call.pid).is_none() {
            self.caller(call);
        }
        if let Some(process) = self.host.processes.live(call.pid) {
            let bit = 1_u64.checked_shl(call.exit).unwrap_or(0);
            process.datagram_sockets &= !bit;
            if call.arguments[1].is_some_and(|kind| kind & SOCK_TYPE_MASK == SOCK_DGRAM) {
                process.datagram_sockets |= bit;
            }
        }
        Err(Skip::left_out("socket"))
    }

    pub(super) fn traffic(&mut self, call: &Call, action: Action) -> Result<(), Skip> {
        let saddr = self.event.first(Part::Sockaddr).and_then(|body| Fields::get(body, "saddr"));
        let address = saddr.map(|saddr| address(saddr.raw)).transpose()?;
        // A server need not ask who it has accepted.
        if address.is_none() && matches!(action, Action::Send | Action::Receive) {
            return Err(Skip::left_out("messages with no address"));
        }
        let mut actor = self.caller(call);
        let datagrams = self.host.processes.live(call.pid).map_or(0, |it| it.datagram_sockets);
        let is_datagram = call.arguments[0].is_some_and(|fd| fd < 64 && datagrams >> fd & 1 == 1);
        let [unix, tcp, udp] = match action {
            Action::Connect => ["UnixConnect", "TcpConnect", "UdpConnect"],
            Action::Accept => ["UnixAccept", "TcpAccept", "TcpAccept"],
            Action::Bind => ["UnixBind", "TcpBind", "UdpBind"],
            Action::Send => ["UnixSend", "UdpSend", "UdpSend"],
            _ => ["UnixReceive", "UdpReceive", "UdpReceive"],
        };
        let kind = match address {
            Some(Address::Unix(_)) => unix,
            _ if is_datagram => udp,
            _ => tcp,
        };
        let is_incoming = matches!(action, Action::Accept | Action::Receive);
        self.emit(&mut actor, 0, kind, |fields| match address {
            Some(Address::Ip(address)) => endpoint::write(fields, address, is_incoming),
            Some(Address::Unix(name)) if !name.is_empty() => {
                fields.destination(IP, IdentityOp::Unify, |socket| {
                    socket.required_text("address", name, 0);
                    socket.text("family", "unix");
                });
            }
            _ => {}
        });
        Ok(())
    }
}

/// A raw sockaddr in hex: the family in the host's byte order, the port in the network's.
fn address(saddr: &[u8]) -> Result<Address, Skip> {
    let cut_short = || Skip::unreadable("its saddr is cut short");
    let digits = saddr.iter().take_while(|digit| digit.is_ascii_hexdigit()).count();
    let bytes = hex::decode(&saddr[..digits & !1]).map_err(|_| cut_short())?;
    let (&[first, second], rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    let port = rest.first_chunk().map(|port| u16::from_be_bytes(*port));
    let ip = match first | second {
        AF_INET => rest.get(2..).and_then(<[u8]>::first_chunk::<4>).map(|&ip| ip.into()),
        AF_INET6 => rest.get(6..).and_then(<[u8]>::first_chunk::<16>).map(|&ip| ip.into()),
        AF_UNIX => return Ok(Address::Unix(unix_name(rest))),
        AF_NETLINK => return Err(Skip::left_out("netlink")),
        _ => return Err(Skip::left_out("other socket families")),
    };
    ip.zip(port).map(|(ip, port)| Address::Ip(SocketAddr::new(ip, port))).ok_or_else(cut_short)
}

/// Rubbish from the caller's stack may follow the NUL. An abstract name starts with one.
fn unix_name(path: &[u8]) -> Vec<u8> {
    let up_to_nul = |name: &[u8]| name.split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
    match path {
        [0, name @ ..] if name.first().is_some_and(|&byte| byte != 0) => {
            [b"@".to_vec(), up_to_nul(name)].concat()
        }
        _ => up_to_nul(path),
    }
}
