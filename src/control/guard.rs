//! Who may use the endpoint. A web page must not, even through a name that it has made resolve to this host.

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{Method, Request, StatusCode};

use super::reply::Refusal;
use super::routes::parameters;
use crate::Error;

const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// The value of `MOOTLOG_TOKEN`, unless it is missing or blank.
pub fn token() -> Result<Option<String>, Error> {
    let token = std::env::var_os("MOOTLOG_TOKEN").unwrap_or_default();
    match token.to_str().map(str::trim) {
        Some("") => Ok(None),
        Some(token) if token.chars().all(|c| c.is_ascii_graphic()) => Ok(Some(token.into())),
        _ => Err(Error::invalid("MOOTLOG_TOKEN may hold only ASCII letters, digits and punctuation")),
    }
}

#[derive(Debug)]
pub(super) struct Guard {
    /// The hosts by which it may be called. The port is free, since containers and tunnels map it.
    names: Vec<String>,
    token: Option<String>,
}

impl Guard {
    pub(super) fn new(names: impl Iterator<Item = String>, token: Option<String>) -> Self {
        Self { names: names.chain(LOOPBACK_NAMES.map(Into::into)).collect(), token }
    }

    pub(super) fn admit<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let forbidden = |reason: &str| Refusal(StatusCode::FORBIDDEN, reason.into());
        let host = header(HOST).and_then(|host| self.own(host));
        let host =
            host.ok_or_else(|| forbidden("the Host header is not localhost, --host or --advertise"))?;
        let is_own = |origin: &str| {
            let origin = origin.strip_prefix("http://").and_then(|origin| self.own(origin));
            origin.is_some_and(|origin| origin.port_u16() == host.port_u16())
        };
        if !header(ORIGIN).is_none_or(is_own) {
            return Err(forbidden("requests from other origins are not answered"));
        }
        let Some(token) = &self.token else { return Ok(()) };
        let bearer = header(AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.into());
        // A browser that opens the page can put it only in the address.
        let in_address = parameters(request.uri())
            .find(|(key, _)| key == "token" && matches!(*request.method(), Method::GET | Method::HEAD));
        match bearer.or(in_address.map(|(_, token)| token)) {
            Some(given) if are_equal(&given, token) => Ok(()),
            _ => Err(Refusal(
                StatusCode::UNAUTHORIZED,
                "this cluster needs its MOOTLOG_TOKEN, as a Bearer token or, on a GET, as ?token=".into(),
            )),
        }
    }

    fn own(&self, authority: &str) -> Option<Authority> {
        let authority = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@'))?;
        self.names.iter().any(|name| name.eq_ignore_ascii_case(authority.host())).then_some(authority)
    }
}

/// Takes as long wherever they differ.
fn are_equal(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
}
