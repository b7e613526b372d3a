//! Calls the debug endpoint of a running node.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use provstream_actors::inspect::ActorPath;
use secrecy::ExposeSecret;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request, StatusCode};
use uuid::Uuid;

use super::routes::MAX_PAGE;
use crate::config::DebugConfig;
use crate::exit::Misuse;
use crate::terminal::inert;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const READ_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the node itself waits for a restart.
const RESTART_PATIENCE: Duration = Duration::from_secs(130);

#[derive(clap::Args)]
pub struct NodeArgs {
    /// The node's debug endpoint [default: the config's debug.listen]
    #[arg(long, value_name = "HOST:PORT")]
    node: Option<String>,
}

/// An actor as a user names it.
#[derive(Clone, Copy)]
pub enum Target {
    Path(ActorPath),
    /// On whichever partition it is.
    Agent(Uuid),
}

impl std::str::FromStr for Target {
    type Err = provstream_actors::inspect::UnknownPath;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Agent).or_else(|_| text.parse().map(Self::Path))
    }
}

pub struct Client<'a> {
    address: String,
    config: &'a DebugConfig,
}

impl<'a> Client<'a> {
    pub fn new(args: NodeArgs, config: &'a DebugConfig) -> Self {
        let given = args.node.as_deref().unwrap_or(&config.listen);
        let given = given.trim_start_matches("http://").trim_end_matches('/');
        let address =
            given.parse().map_or_else(|_| given.to_owned(), |at| reachable(at).to_string());
        Self { address, config }
    }

    pub fn overview(&self) -> anyhow::Result<Value> {
        self.call(Method::GET, "actors")
    }

    /// With all its children, however many pages that takes.
    pub fn actor(&self, target: Target) -> anyhow::Result<Value> {
        let first = format!("actors/{}?limit={MAX_PAGE}", self.path(target)?);
        let mut actor = self.call(Method::GET, &first)?;
        while let Value::String(after) = actor["next"].take() {
            let mut page = self.call(Method::GET, &format!("{first}&after={after}"))?;
            let more = page["children"].as_array_mut().map(std::mem::take).unwrap_or_default();
            actor["children"].as_array_mut().context("the answer has no children")?.extend(more);
            actor["next"] = page["next"].take();
        }
        Ok(actor)
    }

    pub fn restart(&self, target: Target) -> anyhow::Result<Value> {
        self.call(Method::POST, &format!("actors/{}/restart", self.path(target)?))
    }

    fn path(&self, target: Target) -> anyhow::Result<ActorPath> {
        let id = match target {
            Target::Path(path) => return Ok(path),
            Target::Agent(id) => id,
        };
        let found = self.call(Method::GET, &format!("agents?search={id}"))?;
        let paths = found.as_array().into_iter().flatten().filter_map(|it| it["path"].as_str());
        match paths.collect::<Vec<_>>()[..] {
            [path] => Ok(path.parse()?),
            [] => bail!("this node has no agent {id}; another node may own its partition"),
            ref paths => bail!("name one of {}", inert(&paths.join(", "))),
        }
    }

    fn call(&self, method: Method, path: &str) -> anyhow::Result<Value> {
        let address = &self.address;
        let patience = if method == Method::POST { RESTART_PATIENCE } else { READ_PATIENCE };
        // No proxy and no redirect: the token is for this address alone.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.timeout_connect(Some(CONNECT_PATIENCE)).timeout_global(Some(patience));
        let mut request =
            Request::builder().method(method).uri(format!("http://{address}/debug/{path}"));
        if let Some(token) = &self.config.token {
            request = request.header("authorization", format!("Bearer {}", token.expose_secret()));
        }
        let request = request.body("").map_err(|error| {
            Misuse(format!("{error}: the node must be HOST:PORT, and its token printable ASCII"))
        })?;
        let agent = config.http_status_as_error(false).build().new_agent();
        let mut answer = agent.run(request).with_context(|| {
            format!(
                "no node answers at {address} (start `provstream run` or `provstream demo`, or name \
                 the node with --node or --config)"
            )
        })?;
        let body: Value = answer.body_mut().read_json().ok().with_context(|| {
            format!("{address} is no debug endpoint of provstream; name one with --node")
        })?;
        match answer.status() {
            StatusCode::OK => Ok(body),
            StatusCode::UNAUTHORIZED => Err(Misuse(format!(
                "{address} wants its token; pass the node's config, or set PROVSTREAM_DEBUG__TOKEN"
            ))
            .into()),
            status => bail!("{}", inert(body["error"].as_str().unwrap_or(status.as_str()))),
        }
    }
}

/// A node that listens on every address is called on loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}
