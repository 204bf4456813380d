//! How far one connection's login has got, and which requests that lets through (KIP-43, KIP-152, KIP-368).

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use mootlog_base::MonoTime;
use mootlog_broker::sasl::Exchange;
use mootlog_protocol::settings::{Mechanism, Sasl};

/// A client cannot renew its login more often than this.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// Its times are on the driver's clock, since a client renews its login by its own.
#[derive(Debug)]
pub(super) struct Session {
    pub(super) sasl: Arc<Sasl>,
    pub(super) stage: Stage,
    /// That of the last login that succeeded.
    pub(super) mechanism: Option<Mechanism>,
    pub(super) expires: Option<MonoTime>,
    /// When the last renewal began.
    renewed: Option<MonoTime>,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// It waits for a handshake.
    Greeting {
        knows_versions: bool,
    },
    /// It takes the tokens of the mechanism at this place among the offers. After version 0 they come bare.
    Exchanging {
        offer: usize,
        exchange: Exchange,
        is_bare: bool,
    },
    /// Whatever it sends next closes it, for this reason.
    Doomed(String),
    LoggedIn,
}

/// What becomes of a request.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Passage {
    Open,
    /// It gets ILLEGAL_SASL_STATE, and its connection closes.
    OutOfTurn,
    /// Its connection closes without a reply, since it comes at this moment.
    Shut(&'static str),
}

impl Session {
    pub(super) fn new(sasl: Arc<Sasl>, stage: Stage) -> Box<Self> {
        Box::new(Self { sasl, stage, mechanism: None, expires: None, renewed: None })
    }

    /// The limit on its frames, until it has first logged in.
    pub(super) fn frame_limit(&self) -> Option<usize> {
        self.mechanism.is_none().then_some(self.sasl.max_receive_bytes)
    }

    /// Whether its next frame is not to be read as a request.
    pub(super) fn takes_bare_frames(&self) -> bool {
        matches!(self.stage, Stage::Exchanging { is_bare: true, .. } | Stage::Doomed(_))
    }

    pub(super) fn told_versions(&mut self, is_success: bool) {
        if let Stage::Greeting { knows_versions } = &mut self.stage {
            *knows_versions |= is_success;
        }
    }

    /// Judges a request, and begins a renewal if it asks for one.
    pub(super) fn admit(&mut self, api: ApiKey, now: MonoTime) -> Passage {
        let may_renew =
            self.expires.is_some() && self.renewed.is_none_or(|at| now - at >= MIN_RENEWAL_INTERVAL);
        match (&self.stage, api) {
            (Stage::LoggedIn, ApiKey::SaslHandshake) if may_renew => {
                (self.stage, self.renewed) = (Stage::Greeting { knows_versions: true }, Some(now));
                Passage::Open
            }
            (Stage::LoggedIn, _) if self.expires.is_some_and(|at| at <= now) => {
                Passage::Shut("after its login had expired")
            }
            (Stage::LoggedIn, _)
            | (Stage::Greeting { .. }, ApiKey::SaslHandshake)
            | (Stage::Greeting { knows_versions: false }, ApiKey::ApiVersions)
            | (Stage::Exchanging { .. }, ApiKey::SaslAuthenticate) => Passage::Open,
            (Stage::Exchanging { .. }, _) => Passage::OutOfTurn,
            (Stage::Greeting { .. } | Stage::Doomed(_), _) => {
                Passage::Shut("before logging in; is its security.protocol right?")
            }
        }
    }
}
