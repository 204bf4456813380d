//! Giving each connection its principal: by SASL, or by its certificate.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use mootlog_base::{ErrorCode, MonoTime, Rng, Timers, WallTime};
use mootlog_broker::sasl::{Failure, Surroundings, Turn};
use mootlog_protocol::settings::{Mechanism, PrincipalRules, Sasl, keys};
use mootlog_protocol::wire::{Request, ServedApi, text};
use mootlog_protocol::{Call, ConnectionId, Principal};
use serde::{Deserialize, Serialize};

use super::connection::Farewell;
use super::session::{Passage, Session, Stage};
use super::{Event, Output, World, WorldConfig};

/// How long a new connection has to log in.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// What came of one token, without anything from which a password could be guessed. Recordings store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "only recordings look inside")]
pub enum LoginStep {
    Challenged { bytes: u16 },
    Accepted { user: String, bytes: u16, validity: Option<Duration> },
    Refused { words: String, is_said: bool },
}

impl LoginStep {
    fn of(outcome: &Result<Turn, Failure>) -> Self {
        let length = |reply: &[u8]| reply.len().try_into().unwrap_or(u16::MAX);
        match outcome {
            Ok(Turn::Challenge(reply)) => Self::Challenged { bytes: length(reply) },
            Ok(Turn::Accepted { user, reply, validity }) => {
                Self::Accepted { user: user.clone(), bytes: length(reply), validity: *validity }
            }
            Err(Failure::Said(words)) => Self::Refused { words: words.clone(), is_said: true },
            Err(Failure::Invalid(words)) => Self::Refused { words: words.clone(), is_said: false },
        }
    }

    fn repeat(self) -> Result<Turn, Failure> {
        match self {
            Self::Challenged { bytes } => Ok(Turn::Challenge(vec![0; bytes.into()])),
            Self::Accepted { user, bytes, validity } => {
                Ok(Turn::Accepted { user, reply: vec![0; bytes.into()], validity })
            }
            Self::Refused { words, is_said: true } => Err(Failure::Said(words)),
            Self::Refused { words, is_said: false } => Err(Failure::Invalid(words)),
        }
    }
}

#[derive(Debug)]
pub(super) struct Logins {
    sasl: BTreeMap<String, Arc<Sasl>>,
    /// The rules of each listener that speaks TLS.
    tls: BTreeMap<String, PrincipalRules>,
    failure_delay: Duration,
    /// When each connection that has yet to log in is closed, on the driver's clock.
    pub(super) deadlines: Timers<ConnectionId>,
    /// For nonces and salts. It is a stream of its own, since a playback draws no nonces.
    pub(super) rng: Rng,
    /// What a recording says that the next tokens led to.
    recorded: VecDeque<LoginStep>,
}

impl Logins {
    pub(super) fn new(WorldConfig { settings, seed, .. }: &WorldConfig) -> Result<Self, String> {
        let (mut sasl, mut tls) = (BTreeMap::new(), BTreeMap::new());
        for listener in settings.listeners().map_err(|error| error.to_string())? {
            let offered = settings.sasl(&listener).map_err(|error| error.to_string())?;
            sasl.extend(offered.map(|it| (listener.name.clone(), Arc::new(it))));
            if listener.protocol.tls {
                let rules = PrincipalRules::parse(
                    &settings.of_listener(&listener.name).get(keys::SSL_PRINCIPAL_RULES),
                )?;
                tls.insert(listener.name, rules);
            }
        }
        let (failure_delay, rng) =
            (settings.get(keys::FAILED_AUTHENTICATION_DELAY), Rng::new(*seed, "logins"));
        Ok(Self { sasl, tls, failure_delay, deadlines: Timers::default(), rng, recorded: VecDeque::new() })
    }

    /// The session of a new connection, if its listener asks for a login.
    pub(super) fn open(&mut self, id: ConnectionId, listener: &str, now: MonoTime) -> Option<Box<Session>> {
        let sasl = self.sasl.get(listener)?.clone();
        self.deadlines.set(id, now + LOGIN_TIMEOUT);
        Some(Session::new(sasl, Stage::Greeting { knows_versions: false }))
    }
}

/// The reply to a token and the session's lifetime, or the words with which it is refused and those for the log.
type Judged = Result<(Vec<u8>, Duration), (String, String)>;

impl World {
    /// Has the next token lead to this, whatever it holds, since a recording keeps neither tokens nor passwords.
    pub(crate) fn expect_login(&mut self, step: LoginStep) {
        self.logins.recorded.push_back(step);
    }

    /// The user of a connection that has logged in, and whether that was with a password.
    pub(super) fn login_of(&self, id: ConnectionId) -> Option<(String, bool)> {
        let connection = self.connections.get(&id)?;
        let has_password = connection.session.as_ref()?.mechanism? != Mechanism::OAuthBearer;
        Some((connection.principal.user_name()?.into(), has_password))
    }

    pub(super) fn is_encrypted(&self, id: ConnectionId) -> bool {
        self.connections.get(&id).is_some_and(|it| self.logins.tls.contains_key(&*it.listener))
    }

    /// On a listener with SASL too, the principal is that of the login.
    pub(super) fn certify(&mut self, id: ConnectionId, subject: &str) {
        let Some(connection) = self.connections.get_mut(&id).filter(|it| it.session.is_none()) else {
            return;
        };
        match self.logins.tls.get(&*connection.listener).and_then(|rules| rules.name_of(subject)) {
            Some(name) => connection.principal = Principal::user(&name),
            None => {
                let stage =
                    Stage::Doomed(format!("no rule of ssl.principal.mapping.rules matches {subject:?}"));
                let sasl = Sasl { offers: Vec::new(), max_receive_bytes: self.max_request_bytes };
                connection.session = Some(Session::new(sasl.into(), stage));
            }
        }
    }

    /// Lets a request through if its connection's login allows it.
    pub(super) fn pass_gate(
        &mut self,
        call: Call,
        api: &ServedApi,
        request: Request,
    ) -> Option<(Call, Request)> {
        let (id, name) = (call.id.connection, api.name);
        let connection = self.connections.get_mut(&id)?;
        match connection.session.as_mut()?.admit(api.key, self.reading.mono) {
            Passage::Open => return Some((call, request)),
            Passage::OutOfTurn => {
                let response = request.error_response(call.version, ErrorCode::ILLEGAL_SASL_STATE);
                self.turn_away(
                    id,
                    response.map(|it| (call.id, it)),
                    &format!("it sent {name} in place of a token"),
                );
            }
            Passage::Shut(moment) => {
                self.announce_reset(id);
                self.hang_up(id, &format!("client {:?} sent {name} {moment}", call.client_id.as_str()));
            }
        }
        None
    }

    /// Takes a handshake or a token, unless the connection is not logging in.
    pub(super) fn log_in(&mut self, call: &Call, request: &Request) -> bool {
        let id = call.id.connection;
        let Some(session) = self.connections.get_mut(&id).and_then(|it| it.session.as_mut()) else {
            return false;
        };
        match (&session.stage, request) {
            (Stage::Greeting { .. }, Request::SaslHandshake(request)) => {
                let names =
                    Vec::from_iter(session.sasl.offers.iter().map(|it| text(it.mechanism.to_string())));
                let offer = names.iter().position(|name| *name == request.mechanism);
                let response = SaslHandshakeResponse::default().with_mechanisms(names);
                let Some(offer) = offer else {
                    let response = response.with_error_code(ErrorCode::UNSUPPORTED_SASL_MECHANISM.0).into();
                    // Kafka sends no refusal of a renewal's mechanism.
                    let farewell = session.mechanism.is_none().then_some((call.id, response));
                    let reason = format!(
                        "the listener does not offer {:.40}",
                        request.mechanism.escape_debug().to_string()
                    );
                    self.turn_away(id, farewell, &reason);
                    return true;
                };
                session.stage = match session
                    .mechanism
                    .filter(|it| *it != session.sasl.offers[offer].mechanism)
                {
                    Some(first) => Stage::Doomed(format!("it must renew its login with {first}")),
                    None => {
                        Stage::Exchanging { offer, exchange: Default::default(), is_bare: call.version == 0 }
                    }
                };
                self.reply(call.id, Some(response.into()));
            }
            (Stage::Exchanging { .. }, Request::SaslAuthenticate(request)) => {
                let response = SaslAuthenticateResponse::default().with_error_message(None);
                match self.judge_token(id, &request.auth_bytes) {
                    Some(Ok((reply, lifetime))) => {
                        let lifetime = if call.version == 0 {
                            0
                        } else {
                            lifetime.as_millis().try_into().unwrap_or(i64::MAX)
                        };
                        let response =
                            response.with_auth_bytes(reply.into()).with_session_lifetime_ms(lifetime);
                        self.reply(call.id, Some(response.into()));
                    }
                    Some(Err((words, reason))) => {
                        let response = response.with_error_code(ErrorCode::SASL_AUTHENTICATION_FAILED.0);
                        self.turn_away(
                            id,
                            Some((call.id, response.with_error_message(Some(text(words))).into())),
                            &reason,
                        );
                    }
                    None => return false,
                }
            }
            _ => return false,
        }
        true
    }

    /// Takes a frame that is a token without a header, or the last of a doomed connection.
    pub(super) fn serve_bare_frame(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if let Some(Stage::Doomed(reason)) = connection.session.as_ref().map(|it| &it.stage) {
            let reason = reason.clone();
            return self.turn_away(id, None, &reason);
        }
        match connection.next_frame().map(|token| self.judge_token(id, &token)) {
            Ok(Some(Ok((reply, _)))) => {
                let frame = Bytes::from([&(reply.len() as u32).to_be_bytes()[..], &reply].concat());
                let confirm = self.connections.get_mut(&id).is_some_and(|it| it.sent(frame.len()));
                self.outputs.push_back(Output::Send {
                    connection: id,
                    frame: [frame].into_iter().collect(),
                    confirm,
                });
                self.outputs.push_back(Output::Readable(id));
                self.queue_if_ready(id);
            }
            Ok(Some(Err((_, reason)))) => self.turn_away(id, None, &reason),
            Ok(None) => {}
            Err(reason) => self.hang_up(id, &reason),
        }
        if self.connections.get(&id).is_some_and(|it| it.closing) {
            self.client_left(id);
        }
    }

    fn judge_token(&mut self, id: ConnectionId, token: &[u8]) -> Option<Judged> {
        // A client makes its token by the driver's clock, which only a skewed broker disagrees with.
        let skew = self.now_at(self.connections.get(&id)?.broker).wall.0.saturating_sub(self.now.wall.0);
        let now = WallTime(self.reading.wall.0.saturating_add(skew));
        let connection = self.connections.get_mut(&id)?;
        let session = connection.session.as_mut()?;
        let Stage::Exchanging { offer, exchange, .. } = &mut session.stage else { return None };
        let (offer, overrides_jaas) =
            (&session.sasl.offers[*offer], &|user: &str| self.access.has_changed(user));
        let around = Surroundings { offer, overrides_jaas, now, rng: &mut self.logins.rng };
        let broker = self.machines[connection.broker].broker_mut()?;
        let outcome = self
            .logins
            .recorded
            .pop_front()
            .map_or_else(|| broker.take_token(exchange, token, around), LoginStep::repeat);
        let (step, mechanism, is_renewal) =
            (LoginStep::of(&outcome), offer.mechanism, session.mechanism.is_some());
        let judged = match outcome {
            Ok(Turn::Challenge(reply)) => Ok((reply, Duration::ZERO)),
            Ok(Turn::Accepted { user, .. })
                if is_renewal && connection.principal.user_name() != Some(&user) =>
            {
                let first = connection.principal.user_name().unwrap_or_default();
                let words = format!(
                    "Cannot change principals during re-authentication from User.{first:.200}: User.{user:.200}"
                );
                Err((words.clone(), words.escape_debug().to_string()))
            }
            Ok(Turn::Accepted { user, reply, validity }) => {
                let lifetime = validity.into_iter().chain(offer.max_session).min();
                (session.stage, session.mechanism) = (Stage::LoggedIn, Some(mechanism));
                (session.expires, connection.principal) =
                    (lifetime.map(|it| self.reading.mono + it), Principal::user(&user));
                self.logins.deadlines.cancel(&id);
                Ok((reply, lifetime.unwrap_or_default()))
            }
            Err(Failure::Said(words)) => Err((words.clone(), format!("{mechanism} said {words:?}"))),
            Err(Failure::Invalid(flaw)) => {
                let during = if is_renewal { "re-authentication" } else { "authentication" };
                let words = format!(
                    "Authentication failed during {during} due to invalid credentials with SASL mechanism {mechanism}"
                );
                Err((words, format!("under {mechanism}, {flaw:.300}")))
            }
        };
        self.report(Event::Login(id, step));
        Some(judged)
    }

    /// Closes a connection after `connection.failed.authentication.delay.ms`.
    fn turn_away(&mut self, id: ConnectionId, farewell: Farewell, reason: &str) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let (broker, client) = (connection.broker, connection.client_id.as_str());
        tracing::warn!(%broker, ?client, "refused a login from {}: {reason}", connection.host);
        (connection.muted, connection.farewell) = (true, Some(Box::new(farewell)));
        self.muted.set(id, self.now.mono + self.logins.failure_delay);
    }

    /// Closes a connection that has taken too long to log in, and says whether there was one.
    pub(super) fn close_slow_logins(&mut self) -> bool {
        let Some(id) = self.logins.deadlines.pop_due(self.reading.mono) else { return false };
        match self.connections.get(&id) {
            Some(connection) if !self.machines[connection.broker].is_awake() => {
                self.logins.deadlines.set(id, self.reading.mono + LOGIN_TIMEOUT);
            }
            _ => self.hang_up(id, &format!("it has not logged in within {LOGIN_TIMEOUT:?}")),
        }
        true
    }
}
