//! The commands about users, their rights and their quotas.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use mootlog_base::TopicName;
use mootlog_broker::java_address;
use mootlog_metadata::access::{Acl, Operation, Pattern, Permission, QuotaEntity, ResourceType};
use mootlog_metadata::quorum::QuotaChange;
use mootlog_protocol::settings::HIDDEN;

use super::{Command, CommandError};
use crate::line::{Argument, Named, Word, Words};

/// Something to do to who may use a cluster, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Gives a user this password, for PLAIN and both SCRAM mechanisms.
    SetPassword(String, Password),
    /// Takes a user's password away.
    RemoveUser(String),
    /// Allows these operations.
    Grant(Rights),
    /// Denies them, whatever else allows them.
    Deny(Rights),
    /// Sets or removes client quotas.
    Quota(Quota),
    /// Ends the logins of one user, or of all, so that each connection closes at its next request.
    ExpireSessions(Option<String>),
    /// Gives a user a password that nobody knows. Its open connections stay.
    RotatePassword(String),
    /// Takes rights away.
    Revoke(Rights),
    /// Has the brokers show new connections a certificate that clients must refuse.
    ServeCertificate(BadCertificate),
    /// Undoes every rotation, revocation and bad certificate.
    Restore,
}

impl Command {
    /// The same command as it may be shown or kept, if it holds a password.
    pub(crate) fn concealed(&self) -> Option<Self> {
        let Self::Access(Access::SetPassword(user, _)) = self else { return None };
        Some(Self::Access(Access::SetPassword(user.clone(), HIDDEN.into())))
    }
}

/// A password, which `Debug` leaves out.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(String);

impl Password {
    /// Its text.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Password {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Argument for Password {
    fn take(words: &mut Words) -> Result<Self, String> {
        let password = words.take()?;
        // The usual complaint would quote a part of the password.
        if words.peek().is_some() {
            Err("a password with spaces needs quotes".into())
        } else {
            Ok(Self(password))
        }
    }

    fn put(&self, line: &mut Vec<String>) {
        self.0.put(line);
    }
}

/// What is wrong with a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadCertificate {
    /// Its time is over.
    Expired,
    /// It is for another host.
    WrongName,
    /// An authority that clients do not know has signed it.
    Untrusted,
}

impl Word for BadCertificate {
    fn read(word: &str) -> Result<Self, String> {
        let found =
            [Self::Expired, Self::WrongName, Self::Untrusted].into_iter().find(|it| it.write() == word);
        found.ok_or_else(|| format!("{word:?} is not expired, wrong-name or untrusted"))
    }

    fn write(&self) -> String {
        match self {
            Self::Expired => "expired".into(),
            Self::WrongName => "wrong-name".into(),
            Self::Untrusted => "untrusted".into(),
        }
    }
}

/// Operations of one user on some resources, written as `alice read,write topic=orders group=billing-*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rights {
    user: String,
    operations: Vec<Operation>,
    /// A name that ends in `*` is a prefix. No resource stands for all.
    resources: Vec<(ResourceType, String)>,
    host: Option<String>,
}

const NAMED: [(&str, ResourceType); 3] =
    [("topic", ResourceType::TOPIC), ("group", ResourceType::GROUP), ("txn", ResourceType::TRANSACTIONAL_ID)];

impl Rights {
    /// One operation on one resource.
    pub(crate) fn one(user: &str, operation: Operation, kind: ResourceType, name: &str) -> Self {
        Self {
            user: user.into(),
            operations: vec![operation],
            resources: vec![(kind, name.into())],
            host: None,
        }
    }

    pub(crate) fn principal(&self) -> String {
        format!("User:{}", self.user)
    }

    /// An entry for each resource and each of the operations that its type has.
    pub(crate) fn acls(&self, permission: Permission) -> Vec<Acl> {
        let all = NAMED.map(|(_, kind)| (kind, Acl::WILDCARD.into())).into_iter();
        let all = Vec::from_iter(all.chain([(ResourceType::CLUSTER, Acl::CLUSTER.into())]));
        let resources = if self.resources.is_empty() { &all } else { &self.resources };
        let pairs =
            resources.iter().flat_map(|resource| self.operations.iter().map(move |it| (resource, *it)));
        let acls =
            pairs.filter(|((kind, _), operation)| kind.has(*operation)).map(|((kind, name), operation)| {
                let prefix = name.strip_suffix('*').filter(|prefix| !prefix.is_empty());
                Acl {
                    resource_type: *kind,
                    pattern: if prefix.is_some() { Pattern::PREFIXED } else { Pattern::LITERAL },
                    name: prefix.unwrap_or(name).into(),
                    principal: self.principal(),
                    host: java_address(self.host.as_deref().unwrap_or(Acl::WILDCARD)),
                    operation,
                    permission,
                }
            });
        acls.collect()
    }
}

fn operation_named(word: &str) -> Result<Operation, String> {
    let known = Operation::KNOWN.iter().filter(|it| **it <= Operation::IDEMPOTENT_WRITE);
    let found =
        known.clone().find(|it| it.to_string().eq_ignore_ascii_case(&word.trim().replace(['-', '_'], "")));
    let names = || Vec::from_iter(known.map(|it| it.to_string().to_lowercase())).join(", ");
    found.copied().ok_or_else(|| format!("{word:?} is not one of {}", names()))
}

impl Argument for Rights {
    fn take(words: &mut Words) -> Result<Self, String> {
        let user: String = words.take()?;
        let user = user.strip_prefix("User:").unwrap_or(&user).to_owned();
        let operations =
            words.take::<String>()?.split(',').map(operation_named).collect::<Result<Vec<_>, _>>()?;
        let mut resources = Vec::new();
        for (key, kind) in NAMED {
            resources.extend(words.pairs(|it| it == key).into_iter().map(|(_, name)| (kind, name)));
            // There is none left to find, but a slip is now told the nearest of these.
            words.named::<Option<String>>(key)?;
        }
        resources
            .extend(words.named::<bool>("cluster")?.then(|| (ResourceType::CLUSTER, Acl::CLUSTER.into())));
        if user.is_empty() || resources.iter().any(|(_, name)| name.is_empty()) {
            return Err("a name is empty".into());
        }
        if let Some((kind, _)) = resources.iter().find(|(kind, _)| !operations.iter().any(|it| kind.has(*it)))
        {
            return Err(format!("a {kind} has none of these operations"));
        }
        if let Some(idle) = operations
            .iter()
            .find(|it| !resources.is_empty() && !resources.iter().any(|(kind, _)| kind.has(**it)))
        {
            return Err(format!("none of these resources has the operation {idle}"));
        }
        // An entry that can match nothing would make a denial do nothing, in silence.
        for (_, name) in
            resources.iter().filter(|(kind, name)| *kind == ResourceType::TOPIC && name != Acl::WILDCARD)
        {
            TopicName::check(name.strip_suffix('*').unwrap_or(name))
                .map_err(|why| format!("{why}; give topic= once for each name or prefix"))?;
        }
        let host: Option<String> = words.named("host")?;
        if let Some(host) = host.as_ref().filter(|it| *it != Acl::WILDCARD && it.parse::<IpAddr>().is_err()) {
            return Err(format!("a host is an address such as 127.0.0.1, not {host:?}"));
        }
        Ok(Self { user, operations, resources, host })
    }

    fn put(&self, line: &mut Vec<String>) {
        let operations = Vec::from_iter(self.operations.iter().map(|it| it.to_string().to_lowercase()));
        let user = if self.user.starts_with("User:") { self.principal() } else { self.user.clone() };
        line.extend([user.write(), operations.join(",")]);
        line.extend(self.resources.iter().map(|(kind, name)| match NAMED.iter().find(|it| it.1 == *kind) {
            Some((key, _)) => format!("{key}={}", name.write()),
            None => "cluster".into(),
        }));
        Named::put(&self.host, "host", line);
    }
}

impl FromStr for Rights {
    type Err = CommandError;

    fn from_str(line: &str) -> Result<Self, CommandError> {
        let read = |mut words: Words| words.take().and_then(|rights| words.end().map(|()| rights));
        Words::new(line).and_then(read).map_err(CommandError::Malformed)
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line())
    }
}

/// Quotas of a user, a client id, both or an address, written as `user=alice producer_byte_rate=1024`.
///
/// The name `*` is the default, and the value `none` removes a quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    user: Option<String>,
    client: Option<String>,
    ip: Option<String>,
    values: Vec<(String, String)>,
}

crate::arguments!(Quota: user = "user", client = "client", ip = "ip", values; |it: &mut Quota| it.change().map(drop));

impl Quota {
    pub(crate) fn change(&self) -> Result<QuotaChange, String> {
        let parts = [
            (QuotaEntity::USER, &self.user),
            (QuotaEntity::CLIENT_ID, &self.client),
            (QuotaEntity::IP, &self.ip),
        ];
        let parts = parts
            .into_iter()
            .filter_map(|(kind, name)| Some((kind, Some(name.as_deref()?).filter(|it| *it != "*"))));
        let edits = self.values.iter().map(|(key, value)| match value.as_str() {
            "none" => Ok((key.clone(), None)),
            number => number
                .parse()
                .map(|it| (key.clone(), Some(it)))
                .map_err(|_| format!("{number:?} is not a number or none")),
        });
        Ok(QuotaChange { entity: QuotaEntity::of(parts), edits: edits.collect::<Result<_, _>>()? })
    }
}

#[test]
fn an_address_is_spelt_as_the_authorizer_compares_it() {
    let rights: Rights = "ann read topic=orders host=::1".parse().unwrap();
    assert_eq!(rights.acls(Permission::DENY)[0].host, "0:0:0:0:0:0:0:1");
}
