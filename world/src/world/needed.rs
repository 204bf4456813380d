//! The ACLs that a cluster has, and those that its clients' requests have needed.

use std::collections::BTreeMap;
use std::fmt;

use mootlog_broker::Demand;
use mootlog_metadata::access::{Acl, Operation, Pattern, Permission, ResourceType};
use mootlog_protocol::settings::keys;
use mootlog_protocol::{Call, Principal};
use mootlog_report::verdict::{self, Denial};
use serde::{Deserialize, Serialize};

use super::World;
use crate::{CommandError, Rights};

/// Clients choose the names, so only so many bytes of them are kept.
const MAX_BYTES: usize = 16 << 20;

type Need = (Principal, ResourceType, String, Operation);

#[derive(Debug, Default)]
pub(super) struct Needed {
    /// Each with whether it was refused when it was last needed.
    needs: BTreeMap<Need, bool>,
    bytes: usize,
}

/// A list of ACLs. Those that are needed display as `kafka-acls` commands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acls {
    /// The entries.
    pub acls: Vec<AclInfo>,
    /// Whether they are the fewest that allow every request so far, and not those in force.
    pub needed: bool,
}

/// One ACL, in the words of Kafka's tools.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AclInfo {
    /// `Allow` or `Deny`.
    pub permission: String,
    /// Such as `User:alice`.
    pub principal: String,
    /// Such as `Read`.
    pub operation: String,
    /// `Topic`, `Group`, `TransactionalId` or `Cluster`.
    pub resource_type: String,
    /// The resource's name, a prefix, or `*`.
    pub name: String,
    /// `literal` or `prefixed`.
    pub pattern: String,
    /// The client's address, or `*`.
    pub host: String,
}

impl From<&Acl> for AclInfo {
    fn from(acl: &Acl) -> Self {
        Self {
            permission: acl.permission.to_string(),
            principal: acl.principal.clone(),
            operation: acl.operation.to_string(),
            resource_type: acl.resource_type.to_string(),
            name: acl.name.clone(),
            pattern: acl.pattern.to_string(),
            host: acl.host.clone(),
        }
    }
}

impl World {
    /// Notes the rights that a request needed, and logs each refusal that is news.
    pub(super) fn note_demands(&mut self, call: &Call, demands: Vec<Demand>) {
        let Some(user) = call.principal.user_name() else { return };
        for demand in demands {
            let need = (call.principal.clone(), demand.resource_type, demand.name.clone(), demand.operation);
            let Needed { needs, bytes } = &mut self.needed;
            if !needs.contains_key(&need) {
                *bytes = bytes.saturating_add(size_of::<Need>() + user.len() + demand.name.len());
                needs.extend((*bytes <= MAX_BYTES).then(|| (need.clone(), false)));
            }
            let was_refused = needs.get_mut(&need).is_none_or(|it| std::mem::replace(it, !demand.is_allowed));
            if !demand.is_allowed {
                let (evidence, remedy) = &refusal(user, &demand);
                if !was_refused {
                    tracing::warn!("client {:?}: {evidence}; {remedy}", call.client_id.as_str());
                }
                if !self.access.has_revoked(call.principal.as_str(), demand.resource_type, &demand.name) {
                    self.tell_verdict(verdict::Input::Denied(Denial {
                        call,
                        demand: &demand,
                        evidence,
                        remedy,
                    }));
                }
            }
        }
    }

    /// The ACLs in force, or the fewest that would have allowed every request so far.
    pub(super) fn acls(&self, needed: bool) -> Result<Acls, CommandError> {
        if !needed {
            return Ok(Acls {
                acls: self.image().access().acls().iter().map(|(_, acl)| acl.into()).collect(),
                needed,
            });
        }
        let (needs, settings) = (&self.needed.needs, &self.config.settings);
        let has_users =
            settings.listeners().into_iter().flatten().any(|it| it.protocol.sasl || it.protocol.tls);
        if !has_users && !settings.get(keys::AUTHORIZER) {
            return Err(CommandError::Refused(
                "the cluster has no users to tell apart: start it with --user".into(),
            ));
        }
        if self.needed.bytes > MAX_BYTES {
            return Err(CommandError::Refused("the clients have named too many resources to keep".into()));
        }
        let is_implied = |(principal, kind, name, operation): &Need| {
            let has =
                |other: &Operation| needs.contains_key(&(principal.clone(), *kind, name.clone(), *other));
            let writes = || {
                needs
                    .keys()
                    .any(|it| (&it.0, it.1, it.3) == (principal, ResourceType::TOPIC, Operation::WRITE))
            };
            Operation::KNOWN.iter().any(|other| other != operation && other.implies(*operation) && has(other))
                || (*operation == Operation::IDEMPOTENT_WRITE && writes())
        };
        let acls = needs.keys().filter(|need| !is_implied(need)).map(|(principal, kind, name, operation)| {
            AclInfo::from(&Acl {
                resource_type: *kind,
                pattern: Pattern::LITERAL,
                name: name.clone(),
                principal: principal.as_str().into(),
                host: Acl::WILDCARD.into(),
                operation: *operation,
                permission: Permission::ALLOW,
            })
        });
        Ok(Acls { acls: acls.collect(), needed })
    }
}

/// Who was refused what, and what would change that.
fn refusal(
    user: &str,
    Demand { operation, resource_type, name, denied_by, .. }: &Demand,
) -> (String, String) {
    let (user, name) = (format!("{user:.300}"), format!("{name:.300}"));
    let remedy = match denied_by {
        Some(acl) => format!("this ACL denies it: {:.900}", acl.to_string().escape_debug().to_string()),
        None => format!(
            "no ACL allows it, and this command adds one: grant {}",
            Rights::one(&user, *operation, *resource_type, &name)
        ),
    };
    (format!("User:{} may not {operation} {resource_type} {name:?}", user.escape_debug()), remedy)
}

/// A word for a POSIX shell. Control characters are escaped, since clients choose the names.
fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-:=,@/".contains(c)) {
        return word.into();
    }
    let shown = String::from_iter(
        word.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }),
    );
    format!("'{}'", shown.replace('\'', r"'\''"))
}

impl fmt::Display for Acls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.needed {
            return self.acls.iter().try_for_each(|acl| writeln!(f, "{acl}"));
        }
        for acls in self.acls.chunk_by(|a, b| {
            (&a.principal, &a.resource_type, &a.name) == (&b.principal, &b.resource_type, &b.name)
        }) {
            let AclInfo { principal, resource_type, name, .. } = &acls[0];
            write!(
                f,
                "kafka-acls.sh --bootstrap-server \"$BOOTSTRAP\" --command-config \"$ADMIN_CONFIG\" --add"
            )?;
            write!(f, " --allow-principal {}", shell_word(principal))?;
            acls.iter().try_for_each(|acl| write!(f, " --operation {}", acl.operation))?;
            match resource_type.as_str() {
                "Cluster" => writeln!(f, " --cluster")?,
                "TransactionalId" => writeln!(f, " --transactional-id={}", shell_word(name))?,
                other => writeln!(f, " --{}={}", other.to_lowercase(), shell_word(name))?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for AclInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { permission, principal, operation, resource_type, name, pattern, host } = self;
        let (principal, name, host) = (principal.escape_debug(), name.escape_debug(), host.escape_debug());
        write!(f, "{permission} {principal} {operation} on {resource_type} {name} ({pattern}) from {host}")
    }
}
