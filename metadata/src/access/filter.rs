//! Selecting access control entries, to describe or delete them.

use mootlog_base::{ApiError, ErrorCode};

use super::{Acl, Operation, Pattern, Permission, ResourceType};

/// It compares exactly: nothing is implied, and `User:*` is just a name. What is `None` or `ANY` selects all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclFilter {
    /// The resources' type.
    pub resource_type: ResourceType,
    /// The entries' pattern, or [`Pattern::MATCH`] for those that cover `name`.
    pub pattern: Pattern,
    /// The resources' name.
    pub name: Option<String>,
    /// The principal.
    pub principal: Option<String>,
    /// The host.
    pub host: Option<String>,
    /// The operation.
    pub operation: Operation,
    /// Whether the entries allow or deny.
    pub permission: Permission,
}

impl AclFilter {
    /// Whether it selects this entry.
    pub fn matches(&self, acl: &Acl) -> bool {
        let is = |wanted: &Option<String>, text: &str| wanted.as_deref().is_none_or(|wanted| wanted == text);
        let is_named = match self.pattern {
            Pattern::MATCH => self.name.as_deref().is_none_or(|name| acl.covers(name)),
            pattern => [Pattern::ANY, acl.pattern].contains(&pattern) && is(&self.name, &acl.name),
        };
        is_named
            && [ResourceType::ANY, acl.resource_type].contains(&self.resource_type)
            && [Operation::ANY, acl.operation].contains(&self.operation)
            && [Permission::ANY, acl.permission].contains(&self.permission)
            && is(&self.principal, &acl.principal)
            && is(&self.host, &acl.host)
    }

    /// Refuses a code that Kafka does not have.
    pub fn check(&self) -> Result<(), ApiError> {
        let is_known = (self.resource_type.is_known() || self.resource_type == ResourceType::ANY)
            && (self.pattern.is_known() || [Pattern::ANY, Pattern::MATCH].contains(&self.pattern))
            && (self.operation.is_known() || self.operation == Operation::ANY)
            && (self.permission.is_known() || self.permission == Permission::ANY);
        if is_known {
            Ok(())
        } else {
            Err(ErrorCode::INVALID_REQUEST.because("the filter has an unknown code"))
        }
    }
}
