//! `store.url`. tokio-postgres reads all of it but libpq's settings for verifying a certificate.

use std::net::IpAddr;
use std::time::Duration;

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use percent_encoding::percent_decode_str;
use postgres_openssl::{MakeTlsConnector, set_postgresql_alpn};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::exit::Misuse;

/// How to connect, with a connector unless TLS is off.
pub fn parse(url: &str) -> anyhow::Result<(Config, Option<MakeTlsConnector>)> {
    // The parser's own complaint may quote a part of the password.
    let malformed = || {
        Misuse(
            "config: write store.url as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any \
             @ and % in the password percent-encoded; docs/store.md lists what may follow a ?"
                .to_owned(),
        )
    };
    // As tokio-postgres reads it, the login goes up to the first @, and may hold a ?.
    let (login, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    // A second @ would make a part of the password the host's name, which errors show.
    if !url.contains("://") || address.contains('@') {
        return Err(malformed().into());
    }
    let (mut mode, mut authority, mut others) = (None, None, Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", file)) => {
                authority = Some(percent_decode_str(file).decode_utf8_lossy());
            }
            _ => others.push(parameter),
        }
    }
    let mut config: Config =
        format!("{login}{address}?{}", others.join("&")).parse().map_err(|_| malformed())?;
    if config.get_hosts().is_empty() {
        return Err(malformed().into());
    }
    if config.get_application_name().is_none() {
        config.application_name("provstream");
    }
    config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(60)));

    let mode = match (mode, &authority) {
        (Some(mode), _) => mode,
        (None, Some(_)) => "verify-full",
        (None, None) if config.get_hosts().iter().all(is_local) => "disable",
        (None, None) => "prefer",
    };
    config.ssl_mode(match mode {
        "disable" => return Ok((config, None)),
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let modes = "disable, prefer, require, verify-ca or verify-full";
            return Err(Misuse(format!("config: set sslmode in store.url to {modes}")).into());
        }
    });
    Ok((config, Some(connector(mode, authority.as_deref())?)))
}

fn is_local(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn connector(mode: &str, authority: Option<&str>) -> anyhow::Result<MakeTlsConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    set_postgresql_alpn(&mut builder)?;
    match authority {
        None if !mode.starts_with("verify") => builder.set_verify(SslVerifyMode::NONE),
        None | Some("system") => {}
        Some(file) => {
            let read = std::fs::read(file).ok().and_then(|pem| X509::stack_from_pem(&pem).ok());
            let certificates = read.filter(|found| !found.is_empty()).ok_or_else(|| {
                Misuse(format!(
                    "config: cannot use sslrootcert {file} in store.url: it must be a readable PEM \
                     file with the certificate of the server's CA"
                ))
            })?;
            // In place of the system's authorities, not beside them.
            let mut trusted = X509StoreBuilder::new()?;
            certificates.into_iter().try_for_each(|certificate| trusted.add_cert(certificate))?;
            builder.set_cert_store(trusted.build());
        }
    }
    // Anyone can have a certificate from a public authority, so only its name proves something.
    let check_name = mode == "verify-full" || matches!(authority, None | Some("system"));
    let mut connector = MakeTlsConnector::new(builder.build());
    connector.set_callback(move |connection, _| {
        connection.set_verify_hostname(check_name);
        Ok(())
    });
    Ok(connector)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_used_where_it_is_asked_for_and_tried_beyond_this_machine() {
        let tls = |url| {
            let (config, connector) = parse(url).unwrap();
            connector.map(|_| config.get_ssl_mode())
        };
        assert_eq!(tls("postgres://u@localhost/d"), None);
        assert_eq!(tls("postgresql://u@[::1]:5433/d?connect_timeout=3"), None);
        assert_eq!(tls("postgres://u@db.example/d"), Some(SslMode::Prefer));
        assert_eq!(tls("postgres://u@db.example/d?sslmode=disable"), None);
        assert_eq!(tls("postgres://u@localhost/d?sslmode=verify-full"), Some(SslMode::Require));
        assert_eq!(tls("postgres://u:a?b@localhost/d?sslmode=require"), Some(SslMode::Require));
        assert_eq!(tls("postgres://u@localhost/d?sslrootcert=system"), Some(SslMode::Require));
    }

    #[test]
    fn a_complaint_shows_nothing_of_the_password() {
        for url in [
            "postgres://u:a@b?sesame=1@localhost/d",
            "postgres://u:a@sesame@localhost/d",
            "postgres://u:a@sesame/x@localhost/d",
            "mysql://u:sesame@localhost/d",
            "postgres://u:sesame@localhost/d?sslmode=yes",
            "postgres://u:sesame@localhost/d?sslrootcert=/no/such/file",
        ] {
            let complaint = format!("{:?}", parse(url).err().expect(url));
            assert!(
                complaint.contains("store.url") && !complaint.contains("sesame"),
                "{complaint}"
            );
        }
    }
}
