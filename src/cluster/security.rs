//! What `user`, `acl` and `tls` stand for in Kafka's settings and in commands.

use std::path::PathBuf;

use mootlog_protocol::settings::{Settings, keys};
use mootlog_world::{Access, Command, Password, Rights};

use super::ClusterBuilder;
use crate::Error;

/// OAUTHBEARER is left out, since its unsigned tokens would let anyone be any user.
const MECHANISMS: &str = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512";

#[derive(Clone, Debug, Default)]
pub(super) struct Security {
    pub(super) users: Vec<(String, Password)>,
    acls: Vec<String>,
    pub(super) tls: bool,
    pub(super) dir: Option<PathBuf>,
}

impl ClusterBuilder {
    /// Adds a user, and makes clients log in: by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    ///
    /// ```
    /// let cluster = mootlog::Cluster::builder().user("alice", "secret").acl("alice read,write topic=orders").start()?;
    /// assert_eq!(cluster.client_config()["security.protocol"], "SASL_PLAINTEXT");
    /// # Ok::<(), mootlog::Error>(())
    /// ```
    pub fn user(mut self, name: impl Into<String>, password: &str) -> Self {
        self.security.users.push((name.into(), password.into()));
        self
    }

    /// Turns the authorizer on, and allows these [`Rights`]. With `deny` before them it denies them.
    pub fn acl(mut self, rights: impl Into<String>) -> Self {
        self.security.acls.push(rights.into());
        self
    }

    /// Makes clients use TLS, under an authority that is made for this cluster. It needs the feature `tls`.
    pub fn tls(mut self) -> Self {
        self.security.tls = true;
        self
    }

    /// Writes the clients' settings and certificates to this folder, and not to a temporary one.
    pub fn security_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.security.dir = Some(path.into());
        self
    }
}

impl Security {
    /// Whether clients need more than the brokers' addresses.
    pub(super) fn concerns_clients(&self) -> bool {
        self.tls || !self.users.is_empty()
    }

    /// Every listener gets SASL or TLS, unless the settings say which have it.
    pub(super) fn apply(&self, settings: &mut Settings) -> Result<(), Error> {
        if self.dir.is_some() && !self.concerns_clients() {
            return Err(Error::invalid("a security directory is for a cluster with users or TLS"));
        }
        let mut wanted = Vec::new();
        if self.concerns_clients() {
            let listeners = settings.listeners().map_err(Error::invalid)?;
            let adds_sasl = !self.users.is_empty() && listeners.iter().all(|it| !it.protocol.sasl);
            let adds_tls = self.tls && listeners.iter().all(|it| !it.protocol.tls);
            let map = listeners.into_iter().map(|mut it| {
                (it.protocol.sasl, it.protocol.tls) =
                    (it.protocol.sasl || adds_sasl, it.protocol.tls || adds_tls);
                format!("{}:{}", it.name, it.protocol)
            });
            wanted.push((keys::LISTENER_PROTOCOLS.name(), Vec::from_iter(map).join(",")));
        }
        if !self.users.is_empty() && settings.given().all(|(name, _)| name != keys::SASL_MECHANISMS.name()) {
            wanted.push((keys::SASL_MECHANISMS.name(), MECHANISMS.into()));
        }
        if !self.acls.is_empty() {
            wanted.push((keys::AUTHORIZER.name(), keys::STANDARD_AUTHORIZER.into()));
        }
        wanted
            .into_iter()
            .try_for_each(|(name, value)| settings.set(name, &value).map(drop))
            .map_err(Error::invalid)
    }

    /// What gives the new cluster its users and ACLs.
    pub(super) fn commands(&self) -> Result<Vec<Command>, Error> {
        let mut commands = Vec::new();
        for (place, (name, password)) in self.users.iter().enumerate() {
            if self.users[..place].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::invalid(format!("user {name:?} is given twice")));
            }
            commands.push(Access::SetPassword(name.clone(), password.clone()));
        }
        let mut denials = Vec::new();
        for acl in &self.acls {
            let read = |text: &str| {
                text.parse::<Rights>()
                    .map_err(|error| Error::invalid(format!("cannot read the ACL {acl:?}: {error}")))
            };
            match acl.trim_start().strip_prefix("deny ") {
                Some(rights) => denials.push(Access::Deny(read(rights)?)),
                None => commands.push(Access::Grant(read(acl)?)),
            }
        }
        // A grant lifts an equal denial, so the denials come last.
        Ok(commands.into_iter().chain(denials).map(Command::Access).collect())
    }
}
