//! The broker's side of each SASL mechanism. Clients show the words of a failure, so they are Kafka's.

mod oauth;
mod plain;
mod scram;

use std::time::Duration;

use kafka_protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use mootlog_base::{ErrorCode, Rng, WallTime};
use mootlog_protocol::settings::{Mechanism, Offer};
use mootlog_protocol::wire::text;

pub(super) use plain::CheckedPasswords;
pub use scram::{credential, credential_of};

use crate::Broker;

/// One attempt to log in, between its tokens.
#[derive(Debug, Default)]
pub struct Exchange(Stage);

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Opening,
    /// SCRAM's first two messages have been exchanged.
    Challenged(Box<scram::Challenged>),
    /// A bearer token has been turned down with these words, which the client must acknowledge.
    Rejected(String),
}

/// What a token leads to.
#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    /// The client gets this, and sends another token.
    Challenge(Vec<u8>),
    /// The client is this user.
    Accepted {
        /// Without `User:`.
        user: String,
        /// The last message to it.
        reply: Vec<u8>,
        /// How much longer what it showed is valid, if not for ever.
        validity: Option<Duration>,
    },
}

/// Why a login fails.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The client is told these words.
    Said(String),
    /// The client is told only that its credentials are invalid. The words are for the log.
    Invalid(String),
}

/// What a mechanism needs besides the broker's metadata.
pub struct Surroundings<'a> {
    /// The mechanism, with its settings.
    pub offer: &'a Offer,
    /// Whether PLAIN goes by this user's SCRAM credential even if the listener has a JAAS entry.
    pub overrides_jaas: &'a dyn Fn(&str) -> bool,
    /// The time by which a token's is judged.
    pub now: WallTime,
    /// The source of nonces.
    pub rng: &'a mut Rng,
}

impl std::fmt::Debug for Surroundings<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.offer.fmt(f)
    }
}

impl Broker {
    /// Takes a client's next token.
    pub fn take_token(
        &mut self,
        exchange: &mut Exchange,
        token: &[u8],
        around: Surroundings<'_>,
    ) -> Result<Turn, Failure> {
        let (token, access) = (String::from_utf8_lossy(token), self.services.controller.image().access());
        let (turn, next) = match (around.offer.mechanism, std::mem::take(&mut exchange.0)) {
            (Mechanism::Plain, _) => (
                plain::check(&token, &around, access, &mut self.services.security.passwords)?,
                Stage::Opening,
            ),
            (Mechanism::Scram(_), Stage::Challenged(challenged)) => {
                (challenged.finish(&token)?, Stage::Opening)
            }
            (Mechanism::Scram(mechanism), _) => {
                let challenged = scram::Challenged::new(&token, mechanism, access, around.rng)?;
                (Turn::Challenge(challenged.challenge().into()), Stage::Challenged(Box::new(challenged)))
            }
            (Mechanism::OAuthBearer, Stage::Rejected(words)) if token == "\x01" => {
                return Err(Failure::Said(words));
            }
            (Mechanism::OAuthBearer, _) => {
                match oauth::check(&token, around.offer.jaas.as_ref(), around.now)? {
                    Ok(turn) => (turn, Stage::Opening),
                    Err(words) => (Turn::Challenge(words.clone().into()), Stage::Rejected(words)),
                }
            }
        };
        exchange.0 = next;
        Ok(turn)
    }
}

fn foreign_authorization_id() -> Failure {
    Failure::Said(
        "Authentication failed: Client requested an authorization id that is different from username".into(),
    )
}

/// The header that SCRAM and OAUTHBEARER share (RFC 5801): whom the client would act as, and what follows.
fn gs2_header(message: &str) -> Option<(Option<&str>, &str)> {
    match message.strip_prefix("n,")?.split_once(',')? {
        ("", rest) => Some((None, rest)),
        (field, rest) => Some((Some(field.strip_prefix("a=").filter(|it| unescape(it).is_some())?), rest)),
    }
}

/// A name in which `,` and `=` are escaped. Kafka takes only ASCII.
fn unescape(name: &str) -> Option<String> {
    let is_escaped = name.split('=').skip(1).all(|after| after.starts_with("2C") || after.starts_with("3D"));
    let is_name = !name.is_empty() && is_escaped && name.bytes().all(|byte| matches!(byte, 1..=0x7f));
    is_name.then(|| name.replace("=2C", ",").replace("=3D", "="))
}

fn is_key(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// The answer on a connection that is not logging in.
pub(crate) fn unexpected_handshake() -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(ErrorCode::ILLEGAL_SASL_STATE.0)
}

pub(crate) fn unexpected_token() -> SaslAuthenticateResponse {
    let words = text("SaslAuthenticate request received after successful authentication");
    SaslAuthenticateResponse::default()
        .with_error_code(ErrorCode::ILLEGAL_SASL_STATE.0)
        .with_error_message(Some(words))
}

#[cfg(test)]
mod tests;
