//! The APIs that are about the cluster as a whole.

use super::*;

pub(super) const OPEN: Profile = Profile { names: &[], retriable: &[], refusals: &[] };
pub(super) const LOCAL: Profile = Profile { refusals: CLUSTER_DENIED, ..OPEN };
pub(super) const FORWARDED: Profile = Profile { retriable: CONTROLLER_MOVES, ..LOCAL };
const LOGS_IN: Profile = Profile { refusals: errors![SASL_AUTHENTICATION_FAILED], ..OPEN };
const LISTS_STATE: Profile =
    Profile { retriable: errors![COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE], ..OPEN };

/// The requests whose response has one error code.
macro_rules! plain {
    ($($request:ident, $response:ident, $profile:ident;)*) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = $profile;
            codes_at!(error_code);
            refuse_whole!();

            fn resources(&self, _: i16) -> Resources {
                Resources::default()
            }
        }
    )*};
}

plain! {
    ApiVersionsRequest, ApiVersionsResponse, OPEN;
    DescribeClusterRequest, DescribeClusterResponse, OPEN;
    ListGroupsRequest, ListGroupsResponse, LISTS_STATE;
    ListTransactionsRequest, ListTransactionsResponse, LISTS_STATE;
    SaslHandshakeRequest, SaslHandshakeResponse, OPEN;
    SaslAuthenticateRequest, SaslAuthenticateResponse, LOGS_IN;
    CreateDelegationTokenRequest, CreateDelegationTokenResponse, OPEN;
    RenewDelegationTokenRequest, RenewDelegationTokenResponse, OPEN;
    ExpireDelegationTokenRequest, ExpireDelegationTokenResponse, OPEN;
    DescribeDelegationTokenRequest, DescribeDelegationTokenResponse, OPEN;
    DescribeAclsRequest, DescribeAclsResponse, LOCAL;
    ListConfigResourcesRequest, ListConfigResourcesResponse, LOCAL;
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, FORWARDED;
    DescribeQuorumRequest, DescribeQuorumResponse, FORWARDED;
    UnregisterBrokerRequest, UnregisterBrokerResponse, FORWARDED;
    UpdateFeaturesRequest, UpdateFeaturesResponse, FORWARDED;
    AddRaftVoterRequest, AddRaftVoterResponse, LOCAL;
    RemoveRaftVoterRequest, RemoveRaftVoterResponse, LOCAL;
    UnregisterControllerRequest, UnregisterControllerResponse, LOCAL;
    StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse, OPEN;
    StreamsGroupTopologyDescriptionUpdateRequest, StreamsGroupTopologyDescriptionUpdateResponse, OPEN;
}

/// The requests that are a list of changes to the ACLs.
macro_rules! of_acls {
    ($($request:ident.$entries:ident, $response:ident.$results:ident;)*) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = FORWARDED;
            codes_at!($results.error_code);

            fn resources(&self, _: i16) -> Resources {
                Resources::default()
            }

            fn refuse(&mut self, refusal: &Refusal) -> Split<$response> {
                split_entries!(refusal, self.$entries, |_entry| true => $results)
            }
        }
    )*};
}

of_acls! {
    CreateAclsRequest.creations, CreateAclsResponse.results;
    DeleteAclsRequest.filters, DeleteAclsResponse.filter_results;
}

impl Api for DescribeLogDirsRequest {
    type Response = DescribeLogDirsResponse;
    const PROFILE: Profile = LOCAL;
    codes_at!(error_code, results.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, &Refusal { code, version, .. }: &Refusal) -> Split<Self::Response> {
        Split::whole(move |response: &mut Self::Response| match version {
            3.. => response.error_code = code.0,
            _ => push_default(&mut response.results).error_code = code.0,
        })
    }
}

impl Api for AlterReplicaLogDirsRequest {
    type Response = AlterReplicaLogDirsResponse;
    const PROFILE: Profile = LOCAL;
    codes_at!(results.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<Self::Response> {
        let dirs = std::mem::take(&mut self.dirs);
        Split::whole(move |response: &mut Self::Response| {
            for topic in dirs.into_iter().flat_map(|dir| dir.topics) {
                let result = push!(response.results, topic_name: topic.name);
                for index in topic.partitions {
                    push!(result.partitions, partition_index: index, error_code: code.0);
                }
            }
        })
    }
}
