//! DescribeAcls, CreateAcls and DeleteAcls.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse,
};
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::access::{Acl, AclFilter, Operation, Pattern, Permission, ResourceType};
use mootlog_metadata::quorum::ControllerRequest;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::text;

use super::Context;
use super::forward::{Step, payload, with_status};

const UNKNOWN_CODE: Step = Step::Hangup("an ACL has the code UNKNOWN");

/// The filter that a request spells with these names for its fields.
macro_rules! filter {
    ($it:expr) => {
        AclFilter {
            resource_type: ResourceType($it.resource_type_filter),
            pattern: Pattern($it.pattern_type_filter),
            name: $it.resource_name_filter.as_deref().map(String::from),
            principal: $it.principal_filter.as_deref().map(String::from),
            host: $it.host_filter.as_deref().map(String::from),
            operation: Operation($it.operation),
            permission: Permission($it.permission_type),
        }
    };
}

/// Whether an entry or a filter has one of the four codes as 0.
macro_rules! has_unknown {
    ($it:expr) => {
        [$it.resource_type.0, $it.pattern.0, $it.operation.0, $it.permission.0].contains(&0)
    };
}

fn check_enabled(context: &Context<'_>) -> Result<(), ApiError> {
    let disabled = || ErrorCode::SECURITY_DISABLED.because("No Authorizer is configured on the broker");
    context.settings.get(keys::AUTHORIZER).then_some(()).ok_or_else(disabled)
}

/// The outcomes of `count` items. If the whole request failed, each item did.
fn each<T: Clone>(
    outcomes: Result<Vec<Result<T, ApiError>>, ApiError>,
    count: usize,
) -> Vec<Result<T, ApiError>> {
    outcomes.unwrap_or_else(|error| vec![Err(error); count])
}

pub(crate) fn describe(request: &DescribeAclsRequest, context: &Context<'_>) -> Step {
    let filter = filter!(request);
    if has_unknown!(filter) {
        return UNKNOWN_CODE;
    }
    let enabled = check_enabled(context);
    let all = context.image.access().acls().iter().map(|(_, acl)| acl);
    let selected = Vec::from_iter(all.filter(|acl| enabled.is_ok() && filter.matches(acl)));
    let of_one =
        |a: &&Acl, b: &&Acl| (a.resource_type, a.pattern, &a.name) == (b.resource_type, b.pattern, &b.name);
    let resources = selected.chunk_by(of_one).map(|acls| {
        let entries = acls.iter().map(|acl| {
            AclDescription::default()
                .with_principal(text(&acl.principal))
                .with_host(text(&acl.host))
                .with_operation(acl.operation.0)
                .with_permission_type(acl.permission.0)
        });
        DescribeAclsResource::default()
            .with_resource_type(acls[0].resource_type.0)
            .with_resource_name(text(&acls[0].name))
            .with_pattern_type(acls[0].pattern.0)
            .with_acls(entries.collect())
    });
    Step::reply(with_status!(DescribeAclsResponse, &enabled).with_resources(resources.collect()))
}

pub(crate) fn create(request: &CreateAclsRequest, context: &Context<'_>) -> Step {
    let acls = Vec::from_iter(request.creations.iter().map(|it| Acl {
        resource_type: ResourceType(it.resource_type),
        pattern: Pattern(it.resource_pattern_type),
        name: it.resource_name.to_string(),
        principal: it.principal.to_string(),
        host: it.host.to_string(),
        operation: Operation(it.operation),
        permission: Permission(it.permission_type),
    }));
    if acls.iter().any(|acl| has_unknown!(acl)) {
        return UNKNOWN_CODE;
    }
    let count = acls.len();
    let respond = move |outcomes| {
        let results =
            each(outcomes, count).into_iter().map(|it: Result<(), _>| with_status!(AclCreationResult, &it));
        CreateAclsResponse::default().with_results(results.collect())
    };
    let is_filter = |acl: &Acl| {
        [Pattern::ANY, Pattern::MATCH].contains(&acl.pattern)
            || acl.resource_type == ResourceType::ANY
            || acl.operation == Operation::ANY
            || acl.permission == Permission::ANY
    };
    match check_enabled(context) {
        Err(error) => Step::reply(respond(Err(error))),
        // Kafka fails on this as it reads the request.
        Ok(()) if acls.iter().any(is_filter) => Step::reply(respond(Err(
            ErrorCode::UNKNOWN_SERVER_ERROR.because("only a filter may have ANY or MATCH")
        ))),
        Ok(()) => Step::ask(ControllerRequest::CreateAcls(acls), None, move |it, _| {
            respond(payload!(it, CreateAcls))
        }),
    }
}

pub(crate) fn delete(request: &DeleteAclsRequest, context: &Context<'_>) -> Step {
    let filters = Vec::from_iter(request.filters.iter().map(|it| filter!(it)));
    if filters.iter().any(|filter| has_unknown!(filter)) {
        return UNKNOWN_CODE;
    }
    let count = filters.len();
    let respond = move |outcomes| {
        let results = each(outcomes, count).into_iter().map(|outcome: Result<Vec<Acl>, _>| {
            let deleted = outcome.iter().flatten().map(deleted).collect();
            with_status!(DeleteAclsFilterResult, &outcome).with_matching_acls(deleted)
        });
        DeleteAclsResponse::default().with_filter_results(results.collect())
    };
    match check_enabled(context) {
        Err(error) => Step::reply(respond(Err(error))),
        Ok(()) => Step::ask(ControllerRequest::DeleteAcls(filters), None, move |it, _| {
            respond(payload!(it, DeleteAcls))
        }),
    }
}

fn deleted(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type.0)
        .with_resource_name(text(&acl.name))
        .with_pattern_type(acl.pattern.0)
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation.0)
        .with_permission_type(acl.permission.0)
}
