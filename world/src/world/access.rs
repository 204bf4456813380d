//! Carrying out the commands about users, rights and quotas.

use std::collections::BTreeSet;

use mootlog_broker::sasl;
use mootlog_metadata::access::{Acl, Operation, Permission, ResourceType, ScramCredential, ScramMechanism};
use mootlog_metadata::quorum::{AccessChange, ControllerRequest};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::keys;

use super::World;
use super::commands::Pending;
use crate::{Access, CommandError, CommandId, Rights};

/// What commands have done that the metadata log does not tell.
#[derive(Clone, Debug, Default)]
pub(super) struct Changes {
    /// The users whose passwords commands have set, so that a JAAS entry no longer counts for them.
    users: BTreeSet<String>,
    /// The same, until the faults are undone.
    rotated: BTreeSet<String>,
    /// What undoes the faults, the oldest first.
    undo: Vec<AccessChange>,
    /// Every right that has been revoked. A broker that lags still refuses one that has been restored.
    revoked: BTreeSet<Acl>,
}

impl Changes {
    pub(super) fn has_changed(&self, user: &str) -> bool {
        self.users.contains(user) || self.rotated.contains(user)
    }

    /// Whether a fault may be why a principal lacks a right on this resource.
    pub(super) fn has_revoked(&self, principal: &str, kind: ResourceType, name: &str) -> bool {
        // An idempotent producer needs a right on the cluster only if it may write to no topic.
        let concerns =
            |it: &Acl| (it.resource_type == kind && it.covers(name)) || kind == ResourceType::CLUSTER;
        self.revoked.iter().any(|it| it.is_about(principal) && concerns(it))
    }

    /// A password that is set on purpose is not to be undone.
    fn take_over(&mut self, user: &str) {
        self.users.insert(user.into());
        self.undo.retain(|it| !matches!(it, AccessChange::SetCredential(of, _) | AccessChange::RemoveCredential(of, _) if of == user));
    }
}

fn refused<T>(reason: impl Into<String>) -> Result<T, CommandError> {
    Err(CommandError::Refused(reason.into()))
}

impl World {
    pub(super) fn change_access(&mut self, id: CommandId, access: Access) -> Result<Pending, CommandError> {
        let mut after = self.access.clone();
        let changes = match access {
            Access::SetPassword(user, password) => {
                if [&user, password.reveal()].iter().any(|it| it.is_empty() || it.contains(char::is_control))
                {
                    return Err(CommandError::Malformed(
                        "a name or a password is empty, or has a control character".into(),
                    ));
                }
                after.take_over(&user);
                self.credentials(&user, |mechanism, salt| {
                    sasl::credential(mechanism, password.reveal(), salt, ScramCredential::MIN_ITERATIONS)
                })
            }
            Access::RemoveUser(user) => {
                self.check_user(&user)?;
                after.take_over(&user);
                ScramMechanism::KNOWN.map(|it| AccessChange::RemoveCredential(user.clone(), it)).into()
            }
            Access::RotatePassword(user) => {
                self.check_user(&user)?;
                after.undo.extend(ScramMechanism::KNOWN.map(|it| {
                    match self.image().access().credential(&user, it) {
                        Some(credential) => AccessChange::SetCredential(user.clone(), credential.clone()),
                        None => AccessChange::RemoveCredential(user.clone(), it),
                    }
                }));
                after.rotated.insert(user.clone());
                let unknown = self.logins.rng.uuid().to_bytes();
                self.credentials(&user, |it, salt| {
                    sasl::credential_of(it, &unknown, salt, ScramCredential::MIN_ITERATIONS)
                })
            }
            Access::Grant(rights) => {
                self.check_authorizer()?;
                let lifted = rights.acls(Permission::DENY).into_iter().map(AccessChange::RemoveAcl);
                lifted.chain(rights.acls(Permission::ALLOW).into_iter().map(AccessChange::AddAcl)).collect()
            }
            Access::Deny(rights) => {
                self.check_limited(&rights)?;
                rights.acls(Permission::DENY).into_iter().map(AccessChange::AddAcl).collect()
            }
            Access::Revoke(rights) => {
                self.check_limited(&rights)?;
                let (changes, undo): (Vec<_>, Vec<_>) = self.revocation(&rights).into_iter().unzip();
                after.undo.extend(undo);
                after.revoked.extend(rights.acls(Permission::ALLOW));
                changes
            }
            Access::Restore if after.undo.is_empty() => return Ok(Pending::DONE),
            Access::Restore => {
                after.rotated.clear();
                after.undo.drain(..).rev().collect()
            }
            Access::Quota(quota) => {
                let changes = vec![quota.change().map_err(CommandError::Malformed)?];
                return self
                    .ask_controller(id, ControllerRequest::AlterQuotas { changes, validate_only: false });
            }
            Access::ExpireSessions(user) => return self.expire_sessions(user.as_deref()),
            // The driver carries this out when it sees its event.
            Access::ServeCertificate(_) if self.config.has_own_authority => return Ok(Pending::DONE),
            Access::ServeCertificate(_) => return refused("only a cluster with --tls makes certificates"),
        };
        let pending = self.ask_controller(id, ControllerRequest::ChangeAccess(changes))?;
        self.access = after;
        Ok(pending)
    }

    fn credentials(
        &mut self,
        user: &str,
        make: impl Fn(ScramMechanism, &[u8]) -> ScramCredential,
    ) -> Vec<AccessChange> {
        let set = |mechanism| {
            AccessChange::SetCredential(user.into(), make(mechanism, &self.logins.rng.uuid().to_bytes()))
        };
        ScramMechanism::KNOWN.map(set).into()
    }

    /// A JAAS entry may hold any user, and a playback cannot look into it.
    fn check_user(&self, user: &str) -> Result<(), CommandError> {
        let has_jaas =
            self.config.settings.given().any(|(name, _)| name.ends_with(".plain.sasl.jaas.config"));
        let is_known = has_jaas || self.image().access().credentials().any(|(known, _)| known == user);
        if is_known { Ok(()) } else { Err(CommandError::Unknown(format!("no user {user:?} has a password"))) }
    }

    fn check_authorizer(&self) -> Result<(), CommandError> {
        if self.config.settings.get(keys::AUTHORIZER) {
            Ok(())
        } else {
            refused("the cluster has no authorizer: start it with --acl")
        }
    }

    fn check_limited(&self, rights: &Rights) -> Result<(), CommandError> {
        let principal = rights.principal();
        if self.config.settings.get(keys::SUPER_USERS).split(';').any(|it| it.trim() == principal) {
            return refused(format!("{principal:?} is a super user, whom no ACL binds"));
        }
        self.check_authorizer()
    }

    /// All that a connection's user may do to a resource, if that can be taken away.
    pub(super) fn revocable(&self, id: ConnectionId, (kind, name): (ResourceType, &str)) -> Option<Rights> {
        let rights =
            Rights::one(self.connections.get(&id)?.principal.user_name()?, Operation::ALL, kind, name);
        self.check_limited(&rights).is_ok().then_some(rights)
    }

    /// Each change with the one that undoes it. An entry that allows exactly this goes, and a wider one is overruled.
    fn revocation(&self, rights: &Rights) -> Vec<(AccessChange, AccessChange)> {
        let (acls, exact) = (self.image().access().acls(), rights.acls(Permission::ALLOW));
        let is_still_allowed = |denial: &Acl| {
            let mut others = acls
                .of_type(denial.resource_type)
                .filter(|it| it.permission == Permission::ALLOW && !exact.contains(it));
            self.config.settings.get(keys::ALLOW_EVERYONE_IF_NO_ACL)
                || others.any(|it| {
                    (it.is_about(&denial.principal) || denial.is_about(&it.principal))
                        && (it.decides(denial.operation) || denial.operation == Operation::ALL)
                        && (it.covers(&denial.name) || denial.covers(&it.name))
                })
        };
        let removed = exact.iter().filter(|it| acls.id_of(it).is_some());
        let removed =
            removed.map(|it| (AccessChange::RemoveAcl(it.clone()), AccessChange::AddAcl(it.clone())));
        let added = rights
            .acls(Permission::DENY)
            .into_iter()
            .filter(|it| acls.id_of(it).is_none() && is_still_allowed(it));
        removed
            .chain(added.map(|it| (AccessChange::AddAcl(it.clone()), AccessChange::RemoveAcl(it))))
            .collect()
    }

    fn expire_sessions(&mut self, user: Option<&str>) -> Result<Pending, CommandError> {
        let chosen =
            self.connections.values_mut().filter(|it| user.is_none() || it.principal.user_name() == user);
        let sessions = chosen.filter_map(|it| it.session.as_mut()).filter(|it| it.mechanism.is_some());
        match (sessions.map(|it| it.expires = Some(self.reading.mono)).count(), user) {
            (0, Some(user)) => Err(CommandError::Unknown(format!("no connection has logged in as {user:?}"))),
            _ => Ok(Pending::DONE),
        }
    }
}
