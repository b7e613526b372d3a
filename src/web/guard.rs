//! Decides whether a request may be answered.
//!
//! Loopback alone keeps out other machines, but not the pages open in a browser on this one. Those
//! come either from another origin, or under a DNS name of theirs that was rebound to loopback.

use std::net::IpAddr;

use actix_web::dev::RequestHead;
use actix_web::http::uri::Authority;
use actix_web::http::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::Refusal;

#[derive(Clone)]
pub struct Guard {
    /// The config section that holds `token`.
    pub section: &'static str,
    pub token: Option<SecretString>,
}

impl Guard {
    pub fn admit(&self, request: &RequestHead) -> Result<(), Refusal> {
        let section = self.section;
        let path = request.uri.path();
        let host = header(request, "host");
        // A rebound page does not know the token, so with one any name will do.
        if self.token.is_none() && !host.is_none_or(names_loopback) {
            let reason = format!(
                "this endpoint answers only as localhost; set [{section}] token to use another name"
            );
            return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
        }
        // A page holds no data: it may be linked to, and it must load to ask for the token.
        let is_page =
            request.method == Method::GET && (path == "/" || path.starts_with("/assets/"));
        if is_foreign(request, host) && !(is_page && header(request, "origin").is_none()) {
            let reason = "a page of another origin may not call this endpoint";
            return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
        }
        let is_probe = matches!(path, "/healthz" | "/readyz");
        if is_page || is_probe || self.token.as_ref().is_none_or(|token| bears(request, token)) {
            return Ok(());
        }
        let reason = format!("send the [{section}] token as `Authorization: Bearer TOKEN`");
        Err(Refusal::new(StatusCode::UNAUTHORIZED, reason))
    }
}

/// A value that is not text counts as present and empty, which passes no check.
fn header<'a>(request: &'a RequestHead, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// The port is left free, as an SSH tunnel changes it.
fn names_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn is_foreign(request: &RequestHead, host: Option<&str>) -> bool {
    // The browser's own verdict holds behind a proxy that rewrites Host. It is sent only to
    // loopback and over HTTPS.
    if let Some(site) = header(request, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let Some(origin) = header(request, "origin") else { return false };
    let same = |((_scheme, origin), host): ((&str, &str), &str)| origin.eq_ignore_ascii_case(host);
    !origin.split_once("://").zip(host).is_some_and(same)
}

fn bears(request: &RequestHead, token: &SecretString) -> bool {
    let sent = header(request, "authorization").and_then(|value| value.split_once(' '));
    sent.is_some_and(|(scheme, sent)| {
        scheme.eq_ignore_ascii_case("bearer")
            && sent.trim().as_bytes().ct_eq(token.expose_secret().as_bytes()).into()
    })
}

#[cfg(test)]
mod tests {
    use actix_web::ResponseError;
    use actix_web::test::TestRequest;

    use super::*;

    const HERE: (&str, &str) = ("host", "127.0.0.1:8084");

    fn status(token: Option<&str>, line: &str, headers: &[(&str, &str)]) -> u16 {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = TestRequest::with_uri(path).method(method.parse().unwrap());
        for header in headers {
            request = request.insert_header(*header);
        }
        let guard = Guard { section: "debug", token: token.map(Into::into) };
        let verdict = guard.admit(request.to_http_request().head());
        verdict.map_or_else(|refusal| refusal.status_code().as_u16(), |()| 200)
    }

    #[test]
    fn without_a_token_only_loopback_names_are_answered() {
        for host in ["localhost", "LOCALHOST:9000", "127.0.0.1:8084", "[::1]:8084"] {
            assert_eq!(status(None, "POST /x", &[("host", host)]), 200, "{host}");
        }
        for host in ["rebound.test:8084", "localhost.rebound.test", "127.0.0.1.rebound.test", ""] {
            assert_eq!(status(None, "GET /x", &[("host", host)]), 403, "{host}");
            assert_eq!(status(None, "GET /", &[("host", host)]), 403, "{host}");
        }
    }

    #[test]
    fn other_origins_get_nothing_but_a_link_to_the_page() {
        for origin in ["http://other.test", "http://127.0.0.1:3000", "null"] {
            assert_eq!(status(None, "POST /x", &[HERE, ("origin", origin)]), 403, "{origin}");
            assert_eq!(status(None, "GET /", &[HERE, ("origin", origin)]), 403, "{origin}");
        }
        for site in ["cross-site", "same-site"] {
            assert_eq!(status(None, "GET /x", &[HERE, ("sec-fetch-site", site)]), 403);
            assert_eq!(status(None, "GET /", &[HERE, ("sec-fetch-site", site)]), 200);
        }
        assert_eq!(status(None, "POST /x", &[HERE, ("origin", "http://127.0.0.1:8084")]), 200);
        let proxied = [HERE, ("origin", "https://ops.test"), ("sec-fetch-site", "same-origin")];
        assert_eq!(status(None, "POST /x", &proxied), 200);
    }

    #[test]
    fn a_token_guards_all_but_pages_and_probes() {
        let (token, host) = (Some("sesame"), ("host", "node.test:8084"));
        assert_eq!(status(token, "GET /metrics", &[host, ("authorization", "Bearer sesame")]), 200);
        for wrong in ["Bearer sesam", "Bearer ", "Basic sesame", "sesame"] {
            assert_eq!(status(token, "GET /x", &[host, ("authorization", wrong)]), 401, "{wrong}");
        }
        assert_eq!(status(token, "GET /metrics", &[HERE]), 401);
        assert_eq!(status(token, "POST /", &[host]), 401);
        for open in ["GET /", "GET /assets/style.css", "GET /healthz", "GET /readyz"] {
            assert_eq!(status(token, open, &[host]), 200, "{open}");
        }
    }
}
