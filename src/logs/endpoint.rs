//! The other end of a connection, in one shape for every log.

use std::net::SocketAddr;

use provstream_proto::{IdentityOp, IdentityScope};

use super::encode::{Fields, Kind};

pub const IP: Kind = Kind("Ip", IdentityScope::UntilPowerOff);

/// A peer's port is `ephemeral` where the peer made the connection: it names nothing that lasts,
/// so it gets no identity to keep.
pub fn write(event: &mut Fields, endpoint: SocketAddr, ephemeral: bool) {
    let address = endpoint.ip().to_canonical().to_string();
    event.destination(IP, IdentityOp::Unify, |ip| {
        if ephemeral {
            ip.text("address", address);
            ip.number("port", endpoint.port());
        } else {
            ip.required_text("address", address, 0);
            ip.required_number("port", endpoint.port(), 0);
        }
    });
}
