//! Starts an endpoint on threads of its own, so that it answers whatever the rest is doing.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::thread::{self, JoinHandle};

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::{DefaultHeaders, Next, from_fn};
use actix_web::web::{Data, JsonConfig, QueryConfig, ServiceConfig};
use actix_web::{App, HttpServer, rt};
use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::oneshot;

use super::Refusal;
use super::guard::Guard;
use crate::exit::Misuse;

const MAX_BODY_BYTES: usize = 4096;
const CONTENT_POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; \
                              frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A running endpoint. It stops when dropped.
#[must_use]
pub struct Server {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// An address that is safe to serve on, and ours. Take it before any work that others would notice.
pub struct Listener {
    socket: TcpListener,
    guard: Guard,
}

/// `listen` and `token` are those keys of the config's `section`.
pub fn bind(
    section: &'static str,
    listen: &str,
    token: Option<&SecretString>,
) -> anyhow::Result<Listener> {
    let socket = TcpListener::bind(safe_address(section, listen, token)?).with_context(|| {
        format!("cannot listen on {listen} (set [{section}] listen to another address)")
    })?;
    Ok(Listener { socket, guard: Guard { section, token: token.cloned() } })
}

impl Listener {
    /// Serves `routes` behind the guard.
    pub fn serve(
        self,
        routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
    ) -> anyhow::Result<Server> {
        let (address, section) = (self.socket.local_addr()?, self.guard.section);
        let guard = Data::new(self.guard);
        let app = move || {
            let json = JsonConfig::default().limit(MAX_BODY_BYTES).content_type_required(false);
            App::new()
                .app_data(guard.clone())
                .app_data(json.error_handler(|error, _| Refusal::bad_request(error).into()))
                .app_data(
                    QueryConfig::default()
                        .error_handler(|error, _| Refusal::bad_request(error).into()),
                )
                .wrap(from_fn(guarded))
                .wrap(security_headers())
                .configure(routes.clone())
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let server = HttpServer::new(app)
            .workers(1)
            .tcp_nodelay(true)
            .shutdown_signal(async { _ = stopped.await })
            .shutdown_timeout(0)
            .listen(self.socket)?
            .run();
        let thread = thread::Builder::new().name(format!("{section}-http")).spawn(move || {
            if let Err(error) = rt::System::new().block_on(server) {
                tracing::error!(%error, "the {section} endpoint has stopped");
            }
        })?;
        Ok(Server { address, running: Some((stop, thread)) })
    }
}

impl Server {
    /// With the port that the system chose, if `listen` asked for port 0.
    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}

fn safe_address(
    section: &str,
    listen: &str,
    token: Option<&SecretString>,
) -> Result<SocketAddr, Misuse> {
    let Some(address) = listen.to_socket_addrs().ok().and_then(|mut found| found.next()) else {
        return Err(Misuse(format!("[{section}] listen = {listen:?}: write it as HOST:PORT")));
    };
    let fits_a_header =
        |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let fault = match token {
        Some(token) if !fits_a_header(token.expose_secret()) => {
            "token must be printable ASCII, without spaces, and not empty".to_owned()
        }
        None if !address.ip().is_loopback() => {
            format!("listen = {listen:?} is open to other machines, so set [{section}] token too")
        }
        _ => return Ok(address),
    };
    Err(Misuse(format!("[{section}] {fault}; `openssl rand -hex 32` makes a good one")))
}

async fn guarded(
    guard: Data<Guard>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    match guard.admit(request.head()) {
        Ok(()) => Ok(next.call(request).await?.map_into_boxed_body()),
        Err(refusal) => Ok(request.error_response(refusal)),
    }
}

fn security_headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add(("content-security-policy", CONTENT_POLICY))
        .add(("cross-origin-resource-policy", "same-origin"))
        .add(("x-content-type-options", "nosniff"))
        .add(("referrer-policy", "same-origin"))
        .add(("cache-control", "no-store"))
}

#[cfg(test)]
mod tests {
    use actix_web::web;

    use super::*;

    #[test]
    fn an_open_address_needs_a_usable_token() {
        let check = |listen, token: Option<&str>| {
            safe_address("debug", listen, token.map(Into::into).as_ref()).map_err(|fault| fault.0)
        };
        assert!(check("localhost:8084", None).is_ok());
        assert!(check("0.0.0.0:8084", Some("sesame")).is_ok());
        assert!(check("0.0.0.0:8084", None).unwrap_err().contains("set [debug] token"));
        assert!(check("[::]:8084", None).is_err());
        assert!(check("0.0.0.0:8084", Some("")).unwrap_err().contains("not empty"));
        assert!(check("8084", None).unwrap_err().contains("HOST:PORT"));
    }

    #[test]
    fn serves_behind_the_guard_until_dropped() {
        let routes =
            |routes: &mut ServiceConfig| _ = routes.route("/x", web::get().to(async || "x"));
        let server =
            bind("debug", "127.0.0.1:0", Some(&"sesame".into())).unwrap().serve(routes).unwrap();
        let url = server.url() + "x";
        assert!(matches!(ureq::get(&url).call(), Err(ureq::Error::StatusCode(401))));
        let answer = ureq::get(&url).header("authorization", "Bearer sesame").call().unwrap();
        assert_eq!(answer.headers()["x-content-type-options"], "nosniff");
        let taken = bind("debug", &server.address.to_string(), None).err().unwrap();
        assert!(taken.to_string().contains("set [debug] listen"));
        let address = server.address;
        drop(server);
        TcpListener::bind(address).unwrap();
    }
}
