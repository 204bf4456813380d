//! The APIs that describe and administer topics.

use super::*;

use crate::rule::TOPIC_RESOURCE;

const READS_TOPICS: Profile = Profile { names: &[Topic], retriable: &[], refusals: TOPIC_DENIED };
const CHANGES_TOPICS: Profile = Profile {
    names: &[Topic],
    retriable: CONTROLLER_MOVES,
    refusals: errors![TOPIC_AUTHORIZATION_FAILED, POLICY_VIOLATION],
};
const CHANGES_PARTITIONS: Profile =
    Profile { names: &[Topic, Partition], retriable: CONTROLLER_MOVES, refusals: CLUSTER_DENIED };

/// A description need not list the topics that it asks for, so it is answered and then overwritten.
macro_rules! overwrite_topics {
    ($refusal:ident) => {{
        let Refusal { scope, code, .. } = $refusal.clone();
        Split::part(move |response: &mut Self::Response| {
            let topics = response.topics.iter_mut();
            for topic in topics.filter(|it| scope.has_topic(&either(it.name.as_ref(), it.topic_id))) {
                // Kafka describes a topic that exists even if its partitions have no leader.
                if code == ErrorCode::LEADER_NOT_AVAILABLE && !topic.partitions.is_empty() {
                    topic
                        .partitions
                        .iter_mut()
                        .for_each(|it| (it.error_code, it.leader_id) = (code.0, BrokerId(-1)));
                } else {
                    (topic.error_code, topic.partitions) = (code.0, Vec::new());
                }
            }
        })
    }};
}

impl Api for MetadataRequest {
    type Response = MetadataResponse;
    const PROFILE: Profile = Profile { retriable: errors![LEADER_NOT_AVAILABLE], ..READS_TOPICS };
    codes_at!(error_code, topics.error_code, topics.partitions.error_code);

    fn resources(&self, version: i16) -> Resources {
        let topics = self.topics.iter().flatten().map(|it| either(it.name.as_ref(), it.topic_id));
        let all_topics = self.topics.as_ref().is_none_or(|topics| version == 0 && topics.is_empty());
        Resources { all_topics, ..Resources::of_topics(topics) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let code = refusal.code;
        if code == ErrorCode::REBOOTSTRAP_REQUIRED && refusal.version >= 13 {
            return Split::whole(move |response: &mut Self::Response| response.error_code = code.0);
        }
        // A topic whose leader is awaited is one that exists, so that error alone lets it be created.
        self.allow_auto_topic_creation &= code == ErrorCode::LEADER_NOT_AVAILABLE;
        overwrite_topics!(refusal)
    }
}

impl Api for DescribeTopicPartitionsRequest {
    type Response = DescribeTopicPartitionsResponse;
    const PROFILE: Profile = READS_TOPICS;
    codes_at!(topics.error_code, topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = self.topics.iter().map(|it| named(&it.name));
        Resources { all_topics: self.topics.is_empty(), ..Resources::of_topics(topics) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        overwrite_topics!(refusal)
    }
}

/// The requests that are a list of topics, each with a name.
macro_rules! of_topics {
    ($($request:ident, $response:ident.$results:ident, $profile:expr;)*) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = $profile;
            codes_at!($results.error_code);

            fn resources(&self, _: i16) -> Resources {
                Resources::of_topics(self.topics.iter().map(|it| named(&it.name)))
            }

            fn refuse(&mut self, refusal: &Refusal) -> Split<$response> {
                split_entries!(refusal, self.topics, |it| refusal.scope.has_topic(&named(&it.name)) =>
                    $results, name: it.name)
            }
        }
    )*};
}

of_topics! {
    CreateTopicsRequest, CreateTopicsResponse.topics, CHANGES_TOPICS;
    CreatePartitionsRequest, CreatePartitionsResponse.results, Profile { refusals: TOPIC_DENIED, ..CHANGES_TOPICS };
}

impl Api for DeleteTopicsRequest {
    type Response = DeleteTopicsResponse;
    const PROFILE: Profile =
        Profile { refusals: errors![TOPIC_AUTHORIZATION_FAILED, TOPIC_DELETION_DISABLED], ..CHANGES_TOPICS };
    codes_at!(responses.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = self.topics.iter().map(|it| either(it.name.as_ref(), it.topic_id));
        Resources::of_topics(self.topic_names.iter().map(named).chain(topics))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let scope = &refusal.scope;
        if refusal.version < 6 {
            return split_entries!(refusal, self.topic_names, |it| scope.has_topic(&named(it)) =>
                responses, name: Some(it));
        }
        split_entries!(refusal, self.topics, |it| scope.has_topic(&either(it.name.as_ref(), it.topic_id)) =>
            responses, name: it.name, topic_id: it.topic_id)
    }
}

impl Api for ElectLeadersRequest {
    type Response = ElectLeadersResponse;
    const PROFILE: Profile = CHANGES_PARTITIONS;
    codes_at!(error_code, replica_election_results.partition_result.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_partitions(partitions!(
            self.topic_partitions.as_deref().unwrap_or_default(),
            topic,
            partitions
        ))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let Some(topics) = &mut self.topic_partitions else {
            // Version 0 has only a code for each partition, and this request names none.
            let code = if refusal.version == 0 { 0 } else { refusal.code.0 };
            return Split::whole(move |response: &mut Self::Response| response.error_code = code);
        };
        split_partitions!(refusal, topics, topic, partitions => replica_election_results, partition_result.partition_id)
    }
}

impl Api for AlterPartitionReassignmentsRequest {
    type Response = AlterPartitionReassignmentsResponse;
    const PROFILE: Profile = CHANGES_PARTITIONS;
    codes_at!(error_code, responses.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_partitions(partitions!(self.topics, name, partitions.partition_index))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let overall = if refusal.scope.has_every_partition() { refusal.code.0 } else { 0 };
        let split = split_partitions!(refusal, self.topics, name, partitions.partition_index =>
            responses, partitions.partition_index);
        let Split::Whole(write) = split else { return split };
        Split::whole(move |response: &mut Self::Response| {
            response.error_code = overall;
            write(response);
        })
    }
}

/// The requests that are a list of things with settings, some of which are topics.
macro_rules! of_settings {
    ($($request:ident, $response:ident.$results:ident, $profile:ident;)*) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = $profile;
            codes_at!($results.error_code);

            fn resources(&self, _: i16) -> Resources {
                let topics = self.resources.iter().filter(|it| it.resource_type == TOPIC_RESOURCE);
                Resources::of_topics(topics.map(|it| TopicKey::Name(it.resource_name.clone())))
            }

            fn refuse(&mut self, refusal: &Refusal) -> Split<$response> {
                let scope = &refusal.scope;
                split_entries!(refusal, self.resources, |it| scope.has_configured(it.resource_type, &it.resource_name) =>
                    $results, resource_type: it.resource_type, resource_name: it.resource_name)
            }
        }
    )*};
}

of_settings! {
    DescribeConfigsRequest, DescribeConfigsResponse.results, READS_TOPICS;
    AlterConfigsRequest, AlterConfigsResponse.responses, CHANGES_TOPICS;
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse.responses, CHANGES_TOPICS;
}
