//! What each listener asks of its clients.

use std::fmt;
use std::time::Duration;

use mootlog_metadata::Configs;
use mootlog_metadata::access::ScramMechanism;

use super::catalog::{self, LISTENER_PREFIX};
use super::definition::Kind;
use super::keys::{self, Key};
use super::{Jaas, Listener, SettingError, Settings};

/// What is shown and recorded in place of a secret.
pub const HIDDEN: &str = "[hidden]";

/// What a listener's clients speak. It displays as their `security.protocol`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SecurityProtocol {
    /// Whether they log in.
    pub sasl: bool,
    /// Whether their bytes are encrypted.
    pub tls: bool,
}

impl SecurityProtocol {
    pub(super) fn named(name: &str) -> Option<Self> {
        let all = [false, true].into_iter().flat_map(|sasl| [false, true].map(|tls| Self { sasl, tls }));
        all.into_iter().find(|it| it.to_string() == name)
    }
}

impl fmt::Display for SecurityProtocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.sasl { "SASL_" } else { "" }, if self.tls { "SSL" } else { "PLAINTEXT" })
    }
}

/// A way to log in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramMechanism),
    OAuthBearer,
}

impl Mechanism {
    const ALL: [Self; 4] = [
        Self::Plain,
        Self::Scram(ScramMechanism::SHA_256),
        Self::Scram(ScramMechanism::SHA_512),
        Self::OAuthBearer,
    ];
    /// Kafka's default, which real files list beside others.
    const KERBEROS: &str = "GSSAPI";
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain => f.write_str("PLAIN"),
            Self::Scram(mechanism) => mechanism.fmt(f),
            Self::OAuthBearer => f.write_str("OAUTHBEARER"),
        }
    }
}

/// How the clients of one listener log in.
#[derive(Clone, Debug)]
pub struct Sasl {
    pub offers: Vec<Offer>,
    /// The largest request of a client that has yet to.
    pub max_receive_bytes: usize,
}

/// One mechanism of one listener.
#[derive(Clone, Debug)]
pub struct Offer {
    pub mechanism: Mechanism,
    /// `connections.max.reauth.ms`
    pub max_session: Option<Duration>,
    pub jaas: Option<Jaas>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Secrets(Configs);

impl Secrets {
    /// Returns what to show in its place.
    pub(super) fn keep(&mut self, name: &str, value: &str) -> Result<&'static str, SettingError> {
        if name.ends_with(keys::SASL_JAAS.name()) && !value.is_empty() {
            Jaas::parse(value).map_err(|flaw| SettingError::Syntax(format!("{name} {flaw}")))?;
        }
        self.0.insert(name.into(), value.into());
        Ok(if value.is_empty() { "" } else { HIDDEN })
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// The settings in force on one listener: its own, over the broker's. Only this gives away a secret.
#[derive(Clone, Debug)]
pub struct ListenerView<'a> {
    settings: &'a Settings,
    prefix: String,
}

impl ListenerView<'_> {
    pub fn get<T>(&self, key: &Key<T>) -> T {
        self.own(key).or_else(|| self.under("", key)).unwrap_or_else(|| self.settings.get(key))
    }

    /// The value that is set for this listener alone.
    pub fn own<T>(&self, key: &Key<T>) -> Option<T> {
        self.under(&self.prefix, key)
    }

    /// `ssl.client.auth`. On a listener with SASL too, Kafka reads only the listener's own.
    pub fn client_auth(&self, protocol: SecurityProtocol) -> String {
        let value = if protocol.sasl {
            self.own(keys::SSL_CLIENT_AUTH)
        } else {
            Some(self.get(keys::SSL_CLIENT_AUTH))
        };
        value.unwrap_or_else(|| "none".into())
    }

    fn under<T>(&self, prefix: &str, key: &Key<T>) -> Option<T> {
        let Settings { given, secrets, .. } = self.settings;
        let values = if key.definition.kind == Kind::Password { &secrets.0 } else { given };
        key.definition.parse(values.get(&[prefix, key.name()].concat())?).ok().map(key.read)
    }

    fn prefix_of(&self, mechanism: Mechanism) -> String {
        format!("{}{mechanism}.", self.prefix).to_ascii_lowercase()
    }
}

impl Settings {
    /// The settings of the listener with this name.
    pub fn of_listener(&self, name: &str) -> ListenerView<'_> {
        ListenerView { settings: self, prefix: format!("{LISTENER_PREFIX}{name}.").to_ascii_lowercase() }
    }

    /// How a listener's clients log in, if they do.
    pub fn sasl(&self, listener: &Listener) -> Result<Option<Sasl>, SettingError> {
        if !listener.protocol.sasl {
            return Ok(None);
        }
        let (view, mut offers) = (self.of_listener(&listener.name), Vec::<Offer>::new());
        let names = view.get(keys::SASL_MECHANISMS);
        let refusal = |names: &str| {
            let expected = format!("some of {}", Mechanism::ALL.map(|it| it.to_string()).join(", "));
            SettingError::invalid(
                keys::SASL_MECHANISMS.name(),
                names,
                format!("{expected} for listener {}", listener.name),
            )
        };
        for name in names.iter().filter(|name| *name != Mechanism::KERBEROS) {
            let mechanism =
                Mechanism::ALL.into_iter().find(|it| it.to_string() == *name).ok_or_else(|| refusal(name))?;
            let prefix = view.prefix_of(mechanism);
            let session = view.under(&prefix, keys::MAX_REAUTH).unwrap_or_else(|| view.get(keys::MAX_REAUTH));
            let jaas =
                view.under(&prefix, keys::SASL_JAAS).flatten().and_then(|text| Jaas::parse(&text).ok());
            if offers.iter().all(|it| it.mechanism != mechanism) {
                offers.push(Offer { mechanism, max_session: Some(session).filter(|it| !it.is_zero()), jaas });
            }
        }
        if offers.is_empty() {
            return Err(refusal(&names.join(",")));
        }
        Ok(Some(Sasl { offers, max_receive_bytes: view.get(keys::SASL_MAX_RECEIVE_BYTES) }))
    }

    /// The settings that no listener or authorizer reads, or that the release cannot obey, which the user must be told of.
    pub fn unused(&self) -> Vec<String> {
        let listeners = self.listeners().unwrap_or_default();
        let is_read = |name: &str| {
            let Some((definition, _)) = catalog::find(catalog::unprefixed(name)) else { return true };
            match definition {
                it if it.plug_in => self.get(keys::AUTHORIZER),
                it if it.per_listener => listeners.iter().any(|listener| self.reads(listener, name, it.name)),
                _ => true,
            }
        };
        let unread = self.given.keys().filter(|name| !is_read(name)).cloned();
        let has_kerberos = |(name, value): &(&String, &String)| {
            name.ends_with(keys::SASL_MECHANISMS.name())
                && value.contains(Mechanism::KERBEROS)
                && is_read(name)
        };
        let kerberos = self
            .given
            .iter()
            .filter(has_kerberos)
            .map(|(name, _)| format!("{} in {name}", Mechanism::KERBEROS));
        unread.chain(kerberos).chain(self.beyond_release()).collect()
    }

    fn reads(&self, listener: &Listener, name: &str, bare: &str) -> bool {
        let (view, prefix) = (self.of_listener(&listener.name), &name[..name.len() - bare.len()]);
        let offers = self.sasl(listener).ok().flatten().map(|sasl| sasl.offers).unwrap_or_default();
        let is_of_mechanism = offers.iter().any(|it| view.prefix_of(it.mechanism) == prefix);
        let (is_own, SecurityProtocol { sasl, tls }) = (prefix == view.prefix, listener.protocol);
        let applies = is_own || prefix.is_empty();
        match bare {
            _ if bare == keys::SASL_JAAS.name() => is_of_mechanism,
            _ if bare == keys::MAX_REAUTH.name() => is_of_mechanism || (sasl && applies),
            _ if bare == keys::SSL_CLIENT_AUTH.name() && sasl => tls && is_own,
            _ if bare.starts_with("sasl.") => sasl && applies,
            _ if bare.starts_with("ssl.") => tls && applies,
            _ => applies,
        }
    }
}
