//! Kafka's StandardAuthorizer (KIP-801).

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use mootlog_metadata::access::{AccessImage, Acl, Operation, Pattern, Permission, ResourceType};
use mootlog_protocol::settings::{Settings, keys};
use mootlog_protocol::{Call, Principal};

/// The authorizer's settings.
#[derive(Debug)]
pub(super) struct Policy {
    super_users: BTreeSet<String>,
    /// Whether a resource that no entry is about is open to all.
    allows_unlisted: bool,
}

impl Policy {
    pub(super) fn of(settings: &Settings) -> Option<Self> {
        settings.get(keys::AUTHORIZER).then(|| Self {
            super_users: settings.get(keys::SUPER_USERS).split(';').map(|it| it.trim().into()).collect(),
            allows_unlisted: settings.get(keys::ALLOW_EVERYONE_IF_NO_ACL),
        })
    }
}

/// What one client may do, by the ACLs that its broker had when its request came.
#[derive(Clone, Debug)]
pub(crate) struct Rights {
    principal: Principal,
    /// None if it may do anything.
    limits: Option<Limits>,
}

#[derive(Clone, Debug)]
struct Limits {
    access: Arc<AccessImage>,
    allows_unlisted: bool,
    host: String,
}

impl Rights {
    pub(super) fn new(policy: Option<&Arc<Policy>>, access: &Arc<AccessImage>, call: &Call) -> Self {
        let principal = call.principal.clone();
        let policy = policy
            .filter(|it| principal.user_name().is_some() && !it.super_users.contains(principal.as_str()));
        let limits = policy.map(|policy| Limits {
            access: access.clone(),
            allows_unlisted: policy.allows_unlisted,
            host: java_address(call.client_host.trim_start_matches('/')),
        });
        Self { principal, limits }
    }

    pub(crate) fn principal(&self) -> &Principal {
        &self.principal
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.limits.is_none()
    }

    pub(crate) fn allows(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.decide(operation, kind, name).is_ok()
    }

    /// The error is the entry that denies it, unless the trouble is that none allows it.
    pub(super) fn decide<'a>(
        &'a self,
        operation: Operation,
        kind: ResourceType,
        name: &'a str,
    ) -> Result<(), Option<&'a Acl>> {
        let Some(Limits { access, allows_unlisted, host }) = &self.limits else { return Ok(()) };
        let (mut is_listed, mut is_allowed) = (false, false);
        for acl in access.acls().covering(kind, name) {
            is_listed = true;
            if acl.applies_to(self.principal.as_str(), host) && acl.decides(operation) {
                if acl.permission != Permission::ALLOW {
                    return Err(Some(acl));
                }
                is_allowed = true;
            }
        }
        if is_allowed || (*allows_unlisted && !is_listed) { Ok(()) } else { Err(None) }
    }

    pub(crate) fn sees_topic(&self, name: &str) -> bool {
        self.allows(Operation::DESCRIBE, ResourceType::TOPIC, name)
    }

    pub(super) fn allows_on_cluster(&self, operation: Operation) -> bool {
        self.allows(operation, ResourceType::CLUSTER, Acl::CLUSTER)
    }

    /// Whether there could be a topic that it may write to.
    pub(super) fn may_write_somewhere(&self) -> bool {
        let Some(Limits { access, host, .. }) = &self.limits else { return true };
        let may_write = |name: &str| self.allows(Operation::WRITE, ResourceType::TOPIC, name);
        let grants = |acl: &&Acl| {
            acl.permission == Permission::ALLOW
                && acl.applies_to(self.principal.as_str(), host)
                && acl.decides(Operation::WRITE)
        };
        // No entry's literal name ends like this, so a prefix stands for a topic of which nothing else is said.
        let example = |acl: &Acl| {
            if acl.pattern == Pattern::PREFIXED { format!("{}\0", acl.name) } else { acl.name.clone() }
        };
        // Kafka tries this name first, which is how `allow.everyone.if.no.acl.found` comes to count.
        may_write("hardcode")
            || access.acls().of_type(ResourceType::TOPIC).filter(grants).any(|it| may_write(&example(it)))
    }

    /// A bit for each operation that a topic or a group has, and that it may do to this one.
    pub(crate) fn operations(&self, kind: ResourceType, name: &str) -> i32 {
        let all = Operation::KNOWN.iter().filter(|it| **it != Operation::ALL && kind.has(**it));
        all.filter(|it| self.allows(**it, kind, name)).map(|it| 1 << it.0).sum()
    }

    pub(crate) fn cluster_operations(&self) -> i32 {
        let may_see = self.allows_on_cluster(Operation::DESCRIBE);
        if may_see { self.operations(ResourceType::CLUSTER, Acl::CLUSTER) } else { 0 }
    }
}

/// An address as Java prints it, which is how an entry must spell it: `::1` is `0:0:0:0:0:0:0:1`.
pub fn java_address(host: &str) -> String {
    match host.contains(':').then(|| host.parse().ok()).flatten().map(|it: IpAddr| it.to_canonical()) {
        Some(IpAddr::V6(address)) => address.segments().map(|it| format!("{it:x}")).join(":"),
        Some(IpAddr::V4(address)) => address.to_string(),
        None => host.into(),
    }
}
