//! Connections to PostgreSQL, for code that blocks, and errors that name the fix.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Client, Hook, HookError, Manager, Pool, PoolError};
use secrecy::ExposeSecret;
use tokio::runtime::Runtime;
use tokio_postgres::NoTls;
use tokio_postgres::config::Host;

use super::url;
use crate::config::StoreConfig;
use crate::exit::Misuse;
use crate::kafka::explain::Refused;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Every query here has an index made for it, and compiling one takes longer than running it.
const SESSION_SETTINGS: &str = "SET jit = off; SET enable_seqscan = off; SET enable_mergejoin = off; \
     SET enable_hashjoin = off; SET client_min_messages = warning";

pub struct Database {
    pool: Pool,
    runtime: Runtime,
    /// Hosts and ports, for messages.
    address: String,
}

impl Database {
    /// Connects when it is first used.
    pub fn new(store: &StoreConfig) -> anyhow::Result<Self> {
        let Some(url) = &store.url else {
            let example = "postgres://USER:PASSWORD@HOST/DATABASE";
            let fault = format!(
                "config: set store.url (or PROVSTREAM_STORE__URL) to {example}; it belongs under \
                 [store] in the file given with --config, as a rule database.toml"
            );
            return Err(Misuse(fault).into());
        };
        let (config, tls) = url::parse(url.expose_secret())?;
        let ports = config.get_ports().iter().chain(std::iter::repeat(&5432));
        let addresses = config.get_hosts().iter().zip(ports).map(|(host, port)| match host {
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(folder) => format!("{}:{port}", folder.display()),
        });
        let address = addresses.collect::<Vec<_>>().join(",");
        let manager = match tls {
            Some(tls) => Manager::new(config, tls),
            None => Manager::new(config, NoTls),
        };
        let settle = Hook::async_fn(|client, _| {
            Box::pin(async {
                client.batch_execute(SESSION_SETTINGS).await.map_err(HookError::Backend)
            })
        });
        let pool = Pool::builder(manager).post_create(settle).build()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { pool, runtime, address })
    }

    /// Fails with [`Refused`] where waiting will not help.
    pub(super) fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.run_within(Duration::MAX, work)
    }

    pub(super) fn run_within<T>(
        &self,
        patience: Duration,
        work: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let silent = |time: Duration| self.away(format!("no answer in {} s", time.as_secs()));
        self.runtime.block_on(async {
            let mut client = match tokio::time::timeout(CONNECT_TIMEOUT, self.pool.get()).await {
                Ok(Ok(client)) => client,
                Ok(Err(PoolError::Backend(error))) => return Err(self.explain(error.into())),
                Ok(Err(error)) => return Err(self.away(error)),
                Err(_) => return Err(silent(CONNECT_TIMEOUT)),
            };
            let outcome = match tokio::time::timeout(patience, work(&mut client)).await {
                Ok(outcome) => outcome.map_err(|error| self.explain(error)),
                Err(_) => Err(silent(patience)),
            };
            if outcome.is_err() {
                // Closing the connection ends its transaction and frees its locks, in any state.
                drop(Client::take(client));
                tokio::task::yield_now().await;
            }
            outcome
        })
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(cause) = postgres_error(&error) else { return error };
        let refused = |what: &str, fix: &str| {
            Refused(format!("PostgreSQL at {}: {what}; {fix}", self.address)).into()
        };
        let Some(report) = cause.as_db_error() else {
            let reason = cause.source().map_or(cause.to_string(), ToString::to_string);
            return match reason {
                _ if reason.contains("certificate verify failed") => refused(
                    &format!(
                        "its certificate is not trusted ({})",
                        reason.rsplit(": ").next().unwrap_or("")
                    ),
                    "set sslrootcert in store.url to its CA, and use a host name that it lists",
                ),
                _ if reason.contains("does not support TLS") => {
                    refused("it offers no TLS", "turn on its `ssl` setting, or change sslmode")
                }
                _ if reason.contains("password missing") => {
                    refused("it asks for a password", "add one to store.url")
                }
                _ => self.away(reason),
            };
        };
        let (code, message) = (report.code().code(), report.message());
        match code {
            _ if code.starts_with("28") => {
                refused(message, "check the user, password and sslmode in store.url")
            }
            "3D000" => refused(message, "make it with createdb, or mend store.url"),
            "42501" => refused(message, "docs/store.md lists the rights that are needed"),
            _ if message.contains("pg_trgm") => {
                refused(message, "install PostgreSQL's contrib package on the server")
            }
            _ if code.starts_with("42") => refused(
                message,
                "the tables are not those that `provstream store` makes: restore a backup, or \
                 point store.url at an empty database",
            ),
            _ if code.starts_with("57P") => self.away(message),
            _ => anyhow::anyhow!("PostgreSQL at {}: {message} (SQLSTATE {code})", self.address),
        }
    }

    fn away(&self, reason: impl std::fmt::Display) -> anyhow::Error {
        let address = &self.address;
        anyhow::anyhow!(
            "cannot reach PostgreSQL at {address}: {reason}; check that it runs, and store.url"
        )
    }
}

pub(super) fn postgres_error(error: &anyhow::Error) -> Option<&tokio_postgres::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}
