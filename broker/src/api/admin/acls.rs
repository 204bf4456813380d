//! The ACL APIs, answered as a Kafka without an authorizer answers them.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsResponse,
};
use mootlog_base::{ApiError, ErrorCode};

use super::forward::with_status;

fn disabled() -> Result<(), ApiError> {
    Err(ErrorCode::SECURITY_DISABLED.because("mootlog has no authorizer"))
}

pub(crate) fn describe() -> DescribeAclsResponse {
    with_status!(DescribeAclsResponse, &disabled())
}

pub(crate) fn create(request: &CreateAclsRequest) -> CreateAclsResponse {
    let result = with_status!(AclCreationResult, &disabled());
    CreateAclsResponse::default().with_results(vec![result; request.creations.len()])
}

pub(crate) fn delete(request: &DeleteAclsRequest) -> DeleteAclsResponse {
    let result = with_status!(DeleteAclsFilterResult, &disabled());
    DeleteAclsResponse::default().with_filter_results(vec![result; request.filters.len()])
}
