//! The APIs of a group's membership, and the one that finds its coordinator.

use super::*;

const OF_GROUP: Profile = Profile { names: &[Group], retriable: COORDINATOR_MOVES, refusals: GROUP_DENIED };
/// A coordinator that is loading answers a Heartbeat with no error, and a SyncGroup with REBALANCE_IN_PROGRESS.
const NEVER_LOADING: Profile =
    Profile { retriable: errors![NOT_COORDINATOR, COORDINATOR_NOT_AVAILABLE], ..OF_GROUP };
const JOINS: Profile =
    Profile { refusals: errors![GROUP_AUTHORIZATION_FAILED, GROUP_MAX_SIZE_REACHED], ..OF_GROUP };

const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;
/// The type of key by which FindCoordinator finds a share coordinator,
pub const SHARE_KEY: i8 = 2;
/// and the first version that has it.
pub const FIRST_WITH_SHARE_KEY: i16 = 6;

impl Api for FindCoordinatorRequest {
    type Response = FindCoordinatorResponse;
    const PROFILE: Profile = Profile {
        names: &[Group, Transaction],
        retriable: errors![COORDINATOR_NOT_AVAILABLE],
        refusals: errors![GROUP_AUTHORIZATION_FAILED, TRANSACTIONAL_ID_AUTHORIZATION_FAILED],
    };
    codes_at!(error_code, coordinators.error_code);

    fn resources(&self, version: i16) -> Resources {
        let keys = if version < 4 { vec![self.key.clone()] } else { self.coordinator_keys.clone() };
        match self.key_type {
            GROUP_KEY => Resources { groups: keys, ..Resources::default() },
            TRANSACTION_KEY => Resources { transactional_ids: keys, ..Resources::default() },
            _ => Resources::default(),
        }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let Refusal { ref scope, code, version } = *refusal;
        if version < 4 {
            return Split::whole(move |it: &mut Self::Response| {
                (it.error_code, it.node_id, it.port) = (code.0, BrokerId(-1), -1);
            });
        }
        split_entries!(refusal, self.coordinator_keys, |key| scope.has_group(key) && scope.has_transactional_id(key) =>
            coordinators, key: key, node_id: BrokerId(-1), port: -1)
    }
}

impl Api for JoinGroupRequest {
    type Response = JoinGroupResponse;
    const PROFILE: Profile = JOINS;
    codes_at!(error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_member(&self.group_id, &self.member_id)
    }

    fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<Self::Response> {
        let member_id = self.member_id.clone();
        Split::whole(move |it: &mut Self::Response| (it.error_code, it.member_id) = (code.0, member_id))
    }
}

/// The requests of one member whose response has one error code.
macro_rules! of_member {
    ($($request:ident, $response:ident, $profile:ident;)*) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = $profile;
            codes_at!(error_code);
            refuse_whole!();

            fn resources(&self, _: i16) -> Resources {
                Resources::of_member(&self.group_id, &self.member_id)
            }
        }
    )*};
}

of_member! {
    SyncGroupRequest, SyncGroupResponse, NEVER_LOADING;
    HeartbeatRequest, HeartbeatResponse, NEVER_LOADING;
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOINS;
    ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse, JOINS;
}

impl Api for LeaveGroupRequest {
    type Response = LeaveGroupResponse;
    const PROFILE: Profile = OF_GROUP;
    codes_at!(error_code, members.error_code);
    refuse_whole!();

    fn resources(&self, _: i16) -> Resources {
        Resources::of_member(&self.group_id, self.members.first().map_or(&self.member_id, |it| &it.member_id))
    }
}

/// The requests that are a list of groups.
macro_rules! of_groups {
    ($($request:ident.$ids:ident, $response:ident.$results:ident;)*) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = OF_GROUP;
            codes_at!($results.error_code);

            fn resources(&self, _: i16) -> Resources {
                Resources::of_groups(&self.$ids)
            }

            fn refuse(&mut self, refusal: &Refusal) -> Split<$response> {
                split_entries!(refusal, self.$ids, |id| refusal.scope.has_group(id) => $results, group_id: id)
            }
        }
    )*};
}

of_groups! {
    DescribeGroupsRequest.groups, DescribeGroupsResponse.groups;
    ConsumerGroupDescribeRequest.group_ids, ConsumerGroupDescribeResponse.groups;
    ShareGroupDescribeRequest.group_ids, ShareGroupDescribeResponse.groups;
    DeleteGroupsRequest.groups_names, DeleteGroupsResponse.results;
}
