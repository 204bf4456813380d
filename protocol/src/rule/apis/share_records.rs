//! The APIs by which a share group's member gets records from a partition's leader, and says what became of them.

use super::*;
use crate::rule::ShareRequest;

const PROFILE: Profile = Profile {
    names: &[Topic, Partition, Group],
    retriable: errors![NOT_LEADER_OR_FOLLOWER, SHARE_SESSION_NOT_FOUND],
    refusals: errors![TOPIC_AUTHORIZATION_FAILED, GROUP_AUTHORIZATION_FAILED],
};

/// The errors that take the session to give: those of single partitions, and the end of the session itself.
const IN_SESSION: &[ErrorCode] = errors![
    NOT_LEADER_OR_FOLLOWER,
    FENCED_LEADER_EPOCH,
    UNKNOWN_LEADER_EPOCH,
    UNKNOWN_TOPIC_OR_PARTITION,
    UNKNOWN_TOPIC_ID,
    TOPIC_AUTHORIZATION_FAILED,
    KAFKA_STORAGE_ERROR,
    CORRUPT_MESSAGE,
    COORDINATOR_NOT_AVAILABLE,
    INVALID_RECORD_STATE,
    SHARE_SESSION_NOT_FOUND
];

/// The errors that Kafka gives only to a whole request.
const OF_REQUEST: &[ErrorCode] =
    errors![INVALID_SHARE_SESSION_EPOCH, SHARE_SESSION_LIMIT_REACHED, GROUP_AUTHORIZATION_FAILED];

macro_rules! session_api {
    ($request:ident, $response:ident, $variant:ident, $($codes:tt)*) => {
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = PROFILE;
            codes_at!($($codes)*);

            fn resources(&self, _: i16) -> Resources {
                let topics = self.topics.iter().map(|topic| {
                    let partitions = topic.partitions.iter().map(|it| PartitionIndex(it.partition_index));
                    (TopicKey::Id(topic_id(topic.topic_id)), partitions.collect())
                });
                let member_id = self.member_id.clone();
                Resources { topics: topics.collect(), member_id, ..Resources::of_groups(&self.group_id) }
            }

            fn refuse(&mut self, &Refusal { ref scope, code, .. }: &Refusal) -> Split<$response> {
                if IN_SESSION.contains(&code) || !(scope.has_every_partition() || OF_REQUEST.contains(&code)) {
                    return Split::InShareSession(ShareRequest::$variant(std::mem::take(self)));
                }
                Split::whole(move |response: &mut $response| response.error_code = code.0)
            }
        }
    };
}

session_api!(
    ShareFetchRequest,
    ShareFetchResponse,
    Fetch,
    error_code,
    responses.partitions.error_code,
    responses.partitions.acknowledge_error_code
);
session_api!(
    ShareAcknowledgeRequest,
    ShareAcknowledgeResponse,
    Acknowledge,
    error_code,
    responses.partitions.error_code
);
