//! Putting a rule's error into the reply to what was carried out.

use mootlog_base::ErrorCode;

use super::Scope;
use crate::wire::Response;

/// What is still to be done to the reply of a request that was refused in part.
#[derive(Debug)]
pub enum Amendment {
    /// Add these entries, for the parts that were taken out of the request.
    Append(Box<Response>),
    /// Overwrite these topics' entries. It is for reads that need not list what they ask for.
    Overwrite(Scope, ErrorCode),
    /// Close the connection, which is how a producer with acks=0 learns of an error.
    Close,
}

impl Amendment {
    /// Returns whether the reply may be sent.
    pub fn apply(self, response: Option<&mut Response>) -> bool {
        match (self, response) {
            (Self::Append(refusal), Some(response)) => append(response, *refusal),
            (Self::Overwrite(scope, code), Some(response)) => overwrite(response, &scope, code.0),
            _ => return false,
        }
        true
    }
}

fn append(response: &mut Response, refusal: Response) {
    macro_rules! lists {
        ($($api:ident.$list:ident),*) => {
            match (response, refusal) {
                $((Response::$api(response), Response::$api(refusal)) => response.$list.extend(refusal.$list),)*
                (response, _) => unreachable!("no part of the request for {response:?} can be refused"),
            }
        };
    }
    lists! {
        Produce.responses, ListOffsets.topics, OffsetForLeaderEpoch.topics, DeleteRecords.topics,
        DescribeProducers.topics, OffsetCommit.topics, OffsetDelete.topics, TxnOffsetCommit.topics,
        OffsetFetch.groups, FindCoordinator.coordinators, DescribeGroups.groups, ConsumerGroupDescribe.groups,
        DeleteGroups.results, CreateTopics.topics, DeleteTopics.responses, CreatePartitions.results,
        ElectLeaders.replica_election_results, AlterPartitionReassignments.responses, DescribeConfigs.results,
        AlterConfigs.responses, IncrementalAlterConfigs.responses
    }
}

fn overwrite(response: &mut Response, scope: &Scope, code: i16) {
    macro_rules! topics {
        ($response:expr) => {
            for topic in &mut $response.topics {
                if scope.has_either(topic.name.as_ref().map(|name| name.as_str()), topic.topic_id) {
                    (topic.error_code, topic.partitions) = (code, Vec::new());
                }
            }
        };
    }
    macro_rules! offsets {
        ($topics:expr) => {
            for it in $topics.filter(|it| scope.has_topic(&it.name)).flat_map(|it| &mut it.partitions) {
                (it.error_code, it.committed_offset, it.committed_leader_epoch) = (code, -1, -1);
                it.metadata = Some(Default::default());
            }
        };
    }
    match response {
        Response::Metadata(response) => topics!(response),
        Response::DescribeTopicPartitions(response) => topics!(response),
        Response::OffsetFetch(response) => {
            offsets!(response.topics.iter_mut());
            let groups = response.groups.iter_mut().filter(|it| scope.has_group(&it.group_id));
            offsets!(groups.flat_map(|it| &mut it.topics));
        }
        response => unreachable!("{response:?} is never overwritten"),
    }
}
