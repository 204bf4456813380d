//! Creates and deletes access control entries.

use std::collections::BTreeSet;

use mootlog_base::{ApiError, ErrorCode};

use super::Controller;
use super::request::AccessChange;
use crate::access::{Acl, AclFilter, ResourceType};
use crate::record::{AclRecord, RemoveAclRecord};

/// The most entries that one request may create or delete, as in Kafka.
const MAX_CHANGED: usize = 10_000;
const MAX_ACLS: usize = 1_000_000;
/// Each filter of a deletion is compared with each entry.
const MAX_COMPARISONS: usize = 100_000_000;

impl Controller {
    pub(super) fn create_acls(&mut self, acls: &[Acl]) -> Result<Vec<Result<(), ApiError>>, ApiError> {
        let is_new = |acl: &&Acl| self.image.access().acls().id_of(acl).is_none();
        if BTreeSet::from_iter(acls.iter().filter(is_new)).len() > MAX_CHANGED {
            return Err(
                ErrorCode::POLICY_VIOLATION.because(format!("a request creates at most {MAX_CHANGED} ACLs"))
            );
        }
        Ok(acls.iter().map(|acl| self.create_acl(acl)).collect())
    }

    /// An entry that several filters select is listed for each of them.
    pub(super) fn delete_acls(
        &mut self,
        filters: &[AclFilter],
    ) -> Result<Vec<Result<Vec<Acl>, ApiError>>, ApiError> {
        let access = self.image.access().clone();
        if filters.len().saturating_mul(access.acls().count()) > MAX_COMPARISONS {
            return Err(
                ErrorCode::POLICY_VIOLATION.because("the request has too many filters for so many ACLs")
            );
        }
        let (mut ids, mut listed, mut outcomes) = (BTreeSet::new(), 0, Vec::new());
        for filter in filters {
            let selected = Vec::from_iter(access.acls().iter().filter(|(_, acl)| filter.matches(acl)));
            ids.extend(selected.iter().map(|(id, _)| *id));
            listed += selected.len();
            if ids.len() > MAX_CHANGED || listed > 10 * MAX_CHANGED {
                let reason = format!("a request deletes at most {MAX_CHANGED} ACLs");
                return Err(ErrorCode::INVALID_REQUEST.because(reason));
            }
            outcomes
                .push(filter.check().map(|()| selected.into_iter().map(|(_, acl)| acl.clone()).collect()));
        }
        self.write(ids.into_iter().map(|id| RemoveAclRecord { id }));
        Ok(outcomes)
    }

    /// Makes all the changes, or none if one is invalid.
    pub(super) fn change_access(&mut self, changes: &[AccessChange]) -> Result<(), ApiError> {
        for change in changes {
            match change {
                AccessChange::AddAcl(acl) => self.check_acl(acl)?,
                AccessChange::SetCredential(user, credential) => self.check_credential(user, credential)?,
                AccessChange::RemoveAcl(_) | AccessChange::RemoveCredential(..) => {}
            }
        }
        for change in changes {
            match change {
                AccessChange::AddAcl(acl) => self.write_acl(acl),
                AccessChange::RemoveAcl(acl) => {
                    self.write(self.image.access().acls().id_of(acl).map(|id| RemoveAclRecord { id }))
                }
                AccessChange::SetCredential(user, credential) => self.write_credential(user, credential),
                AccessChange::RemoveCredential(user, mechanism) => self.remove_credential(user, *mechanism),
            }
        }
        Ok(())
    }

    fn create_acl(&mut self, acl: &Acl) -> Result<(), ApiError> {
        self.check_acl(acl).map(|()| self.write_acl(acl))
    }

    fn write_acl(&mut self, acl: &Acl) {
        if self.image.access().acls().id_of(acl).is_none() {
            let record = AclRecord::new(self.rng.uuid(), acl);
            self.write([record]);
        }
    }

    /// As in Kafka, hosts, types of principal and whether the operation suits the resource are not checked.
    fn check_acl(&self, acl: &Acl) -> Result<(), ApiError> {
        let flaws = [
            (
                acl.resource_type == ResourceType::CLUSTER && acl.name != Acl::CLUSTER,
                "the only name of the cluster is kafka-cluster",
            ),
            (acl.name.is_empty(), "the resource's name is empty"),
            (!acl.resource_type.is_known(), "the type of resource is unknown"),
            (!acl.pattern.is_known(), "the pattern is neither literal nor prefixed"),
            (!acl.operation.is_known(), "the operation is unknown"),
            (!acl.permission.is_known(), "the entry neither allows nor denies"),
            (!acl.principal.contains(':'), "a principal is written as TYPE:NAME, such as User:alice"),
        ];
        if let Some((_, flaw)) = flaws.into_iter().find(|(is_found, _)| *is_found) {
            return Err(ErrorCode::INVALID_REQUEST.because(flaw));
        }
        if self.image.access().acls().count() >= MAX_ACLS {
            return Err(ErrorCode::POLICY_VIOLATION.because(format!("a cluster has at most {MAX_ACLS} ACLs")));
        }
        Ok(())
    }
}
