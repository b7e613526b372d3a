//! A TLS handshake of our own, with no login. librdkafka says only that a certificate failed, in
//! the same words for an unknown CA, a wrong host name and an expired one.

use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{GeneralNameRef, X509, X509VerifyResult};

use super::explain::Refused;
use crate::config::KafkaConfig;
use crate::terminal::inert;

const TIMEOUT: Duration = Duration::from_secs(5);

// OpenSSL's X509_V_ERR codes.
const NOT_YET_VALID: i32 = 9;
const EXPIRED: i32 = 10;
const HOSTNAME_MISMATCH: i32 = 62;
const IP_ADDRESS_MISMATCH: i32 = 64;

/// Why the certificate of `broker` (`host:port`) is not trusted, if that can be found out.
pub(super) fn distrust(kafka: &KafkaConfig, broker: &str) -> Option<Refused> {
    let (certificate, verdict) = fetch(kafka, broker)?;
    let why = match verdict.as_raw() {
        0 => return None,
        HOSTNAME_MISMATCH | IP_ADDRESS_MISMATCH => {
            let names = certificate.subject_alt_names();
            let names: Vec<_> = names.iter().flatten().filter_map(host_name).collect();
            format!(
                "is for another host name (it names: {}); use such a name in kafka.brokers and \
                 the broker's advertised.listeners, or give the broker a new certificate",
                inert(&names.join(", "))
            )
        }
        NOT_YET_VALID | EXPIRED => format!(
            "or its CA's is out of date ({verdict}; its own runs from {} to {}); renew it, or set \
             this host's clock",
            certificate.not_before(),
            certificate.not_after()
        ),
        _ => format!(
            "is signed by an unknown CA ({verdict}); set kafka.ca_file to the PEM file of the CA \
             that signed it"
        ),
    };
    Some(Refused(format!("the certificate of broker {broker} {why}")))
}

fn fetch(kafka: &KafkaConfig, broker: &str) -> Option<(X509, X509VerifyResult)> {
    let mut connector = SslConnector::builder(SslMethod::tls_client()).ok()?;
    // The verdict is still reached; this only lets the handshake end, to show the certificate.
    connector.set_verify(SslVerifyMode::NONE);
    if let Some(ca_file) = &kafka.ca_file {
        connector.set_cert_store(X509StoreBuilder::new().ok()?.build());
        connector.set_ca_file(ca_file).ok()?;
    }
    let mut addresses = broker.to_socket_addrs().ok()?;
    let socket =
        addresses.find_map(|address| TcpStream::connect_timeout(&address, TIMEOUT).ok())?;
    socket.set_read_timeout(Some(TIMEOUT)).ok()?;
    let host = broker.rsplit_once(':')?.0.trim_matches(['[', ']']);
    let stream = connector.build().connect(host, socket).ok()?;
    Some((stream.ssl().peer_certificate()?, stream.ssl().verify_result()))
}

fn host_name(name: &GeneralNameRef) -> Option<String> {
    let Some(bytes) = name.ipaddress() else { return name.dnsname().map(str::to_owned) };
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(address.ok()?.to_string())
}
