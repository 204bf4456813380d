//! What the controller must make of a change to the ACLs (KIP-140, KIP-290, KIP-801).

use mootlog_base::{ErrorCode, Uuid};
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{Acl, AclFilter, Operation, Pattern, Permission, ResourceType};
use mootlog_metadata::quorum::AccessChange;

use super::controller::Active;
use super::requests::{Answer, Decision, require};

impl Active {
    pub(super) fn create_acl(&mut self, acl: &Acl, image: &MetadataImage) -> Decision {
        require(is_valid(acl), ErrorCode::INVALID_REQUEST)?;
        if !self.cluster.acls.values().any(|it| it == acl) {
            // The id is the controller's choice.
            let id = image.access().acls().iter().find(|it| it.1 == acl).map_or(Uuid::ZERO, |it| it.0);
            self.cluster.acls.insert(id, acl.clone());
        }
        Ok(())
    }

    /// Each filter selects among the entries from before the request.
    pub(super) fn delete_acls(&mut self, filters: &[AclFilter]) -> Answer {
        let acls = &mut self.cluster.acls;
        let selected = |filter| Vec::from_iter(acls.values().filter(|acl| selects(filter, acl)).cloned());
        let answer = Answer::deleted_acls(filters.iter().map(selected));
        acls.retain(|_, acl| !filters.iter().any(|filter| selects(filter, acl)));
        answer
    }

    /// Whether this is what `grant`, `deny` and `revoke` send.
    pub(super) fn can_change_acls(changes: &[AccessChange]) -> bool {
        changes.iter().all(|change| match change {
            AccessChange::AddAcl(acl) | AccessChange::RemoveAcl(acl) => is_valid(acl),
            AccessChange::SetCredential(..) | AccessChange::RemoveCredential(..) => false,
        })
    }

    pub(super) fn change_acls(&mut self, changes: &[AccessChange], image: &MetadataImage) -> Decision {
        changes.iter().try_for_each(|change| match change {
            AccessChange::AddAcl(acl) => self.create_acl(acl, image),
            AccessChange::RemoveAcl(acl) => {
                self.cluster.acls.retain(|_, it| it != acl);
                Ok(())
            }
            AccessChange::SetCredential(..) | AccessChange::RemoveCredential(..) => Ok(()),
        })
    }
}

/// Any code below 2 means "unknown" or "any", as does the pattern `MATCH`.
fn is_valid(acl: &Acl) -> bool {
    [acl.resource_type.0, acl.operation.0, acl.permission.0].iter().all(|code| *code >= 2)
        && [Pattern::LITERAL, Pattern::PREFIXED].contains(&acl.pattern)
        && !acl.name.is_empty()
        && (acl.resource_type != ResourceType::CLUSTER || acl.name == "kafka-cluster")
        && acl.principal.contains(':')
}

fn selects(filter: &AclFilter, acl: &Acl) -> bool {
    let has_name = filter.name.as_ref().is_none_or(|name| match (filter.pattern, acl.pattern) {
        (Pattern::MATCH, Pattern::PREFIXED) => name.starts_with(&acl.name),
        (Pattern::MATCH, _) => *name == acl.name || acl.name == "*",
        _ => *name == acl.name,
    });
    has_name
        && [Pattern::ANY, Pattern::MATCH, acl.pattern].contains(&filter.pattern)
        && [ResourceType::ANY, acl.resource_type].contains(&filter.resource_type)
        && [Operation::ANY, acl.operation].contains(&filter.operation)
        && [Permission::ANY, acl.permission].contains(&filter.permission)
        && filter.principal.iter().all(|it| *it == acl.principal)
        && filter.host.iter().all(|it| *it == acl.host)
}
