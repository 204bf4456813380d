//! OAUTHBEARER (RFC 7628) with the unsigned tokens that Kafka's default validator takes (KIP-255).

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mootlog_base::WallTime;
use mootlog_protocol::settings::Jaas;
use serde_json::{Map, Value};

use super::{Failure, Turn, gs2_header, is_key};

const SEPARATOR: char = '\x01';

/// The inner error is the challenge that turns the token down.
pub(super) fn check(
    message: &str,
    jaas: Option<&Jaas>,
    now: WallTime,
) -> Result<Result<Turn, String>, Failure> {
    let (acts_as, token) =
        first_message(message).ok_or_else(|| Failure::Invalid("the message is malformed".into()))?;
    let option = |name: &str| jaas?.option(&format!("unsecuredValidator{name}"));
    let names = [option("PrincipalClaimName").unwrap_or("sub"), option("ScopeClaimName").unwrap_or("scope")];
    let skew = jaas.map(Jaas::allowable_clock_skew).unwrap_or_default();
    let claims = match Claims::read(token, names).and_then(|claims| claims.check_times(now, skew)) {
        Ok(claims) => claims,
        Err(flaw) => {
            tracing::warn!("turned down a bearer token, since {flaw}");
            return Ok(Err(r#"{"status":"invalid_token"}"#.into()));
        }
    };
    let required = Vec::from_iter(option("RequiredScope").into_iter().flat_map(str::split_whitespace));
    if !required.iter().all(|scope| claims.scope.iter().any(|it| it == scope)) {
        return Ok(Err(format!(r#"{{"status":"insufficient_scope", "scope":"[{}]"}}"#, required.join(", "))));
    }
    if let Some(other) = acts_as.filter(|other| *other != claims.user) {
        return Err(Failure::Said(format!(
            "Authentication failed: Client requested an authorization id ({other:.200}) that is different from the token's principal name ({:.200})",
            claims.user
        )));
    }
    let validity = Some(WallTime(claims.expires.round() as i64) - now);
    Ok(Ok(Turn::Accepted { user: claims.user, reply: Vec::new(), validity }))
}

/// Whom the client would act as, and its token.
fn first_message(message: &str) -> Option<(Option<&str>, &str)> {
    let (acts_as, rest) = gs2_header(message)?;
    let pairs = rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?.strip_suffix(SEPARATOR)?;
    let is_value = |value: &str| {
        !value.is_empty() && value.bytes().all(|it| it.is_ascii_graphic() || b" \t\r\n".contains(&it))
    };
    let mut auth = None;
    for pair in pairs.split(SEPARATOR) {
        let (key, value) = pair.split_once('=').filter(|(key, value)| is_key(key) && is_value(value))?;
        auth = (key == "auth").then_some(value).or(auth);
    }
    let (scheme, token) = auth?.split_once(' ')?;
    let token = token.trim_start_matches(' ');
    let body = token.trim_end_matches('=');
    let is_token =
        !body.is_empty() && body.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_~+/.".contains(&it));
    (scheme.eq_ignore_ascii_case("bearer") && is_token).then_some((acts_as, token))
}

/// Times are in milliseconds.
struct Claims {
    user: String,
    scope: Vec<String>,
    issued: Option<f64>,
    expires: f64,
}

impl Claims {
    fn read(token: &str, [user, scope]: [&str; 2]) -> Result<Self, &'static str> {
        let [header, claims, signature] = Vec::from_iter(token.splitn(4, '.'))[..] else {
            return Err("it is no JSON web token");
        };
        let (header, claims) = object(header).zip(object(claims)).ok_or("it is no JSON web token")?;
        if header.get("alg").and_then(Value::as_str) != Some("none") || !signature.is_empty() {
            return Err("it is signed, and mootlog takes only unsigned ones");
        }
        let time = |name: &str| {
            claims.get(name).map(|it| it.as_f64().map(|it| it * 1000.0).ok_or("a time is no number"))
        };
        let user = claims.get(user).and_then(Value::as_str).filter(|it| !it.trim().is_empty());
        let words = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |it| it.trim().into());
        Ok(Self {
            user: user.ok_or("it names no user")?.into(),
            scope: match claims.get(scope) {
                Some(Value::Array(items)) => items.iter().map(words).collect(),
                Some(Value::Number(_)) => return Err("its scope is a number"),
                other => other.into_iter().map(words).collect(),
            },
            issued: time("iat").transpose()?,
            expires: time("exp").ok_or("it never expires")??,
        })
    }

    fn check_times(self, now: WallTime, skew: Duration) -> Result<Self, &'static str> {
        match self.issued {
            Some(issued) if issued > (now + skew).0 as f64 => Err("it was issued in the future"),
            Some(issued) if self.expires <= issued => Err("it expires before it was issued"),
            _ if self.expires <= (now - skew).0 as f64 => Err("it has expired"),
            _ => Ok(self),
        }
    }
}

/// Kafka 4.1 reads only the standard alphabet, and clients write the one for URLs, so both are taken.
fn object(part: &str) -> Option<Map<String, Value>> {
    let part = part.trim_end_matches('=').replace('+', "-").replace('/', "_");
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
