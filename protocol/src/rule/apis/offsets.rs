//! The APIs of a group's committed offsets.

use super::*;

const COMMIT_REFUSED: &[ErrorCode] = errors![
    GROUP_AUTHORIZATION_FAILED,
    TOPIC_AUTHORIZATION_FAILED,
    OFFSET_METADATA_TOO_LARGE,
    INVALID_COMMIT_OFFSET_SIZE
];

impl Api for OffsetCommitRequest {
    type Response = OffsetCommitResponse;
    const PROFILE: Profile =
        Profile { names: &[Topic, Partition, Group], retriable: COORDINATOR_MOVES, refusals: COMMIT_REFUSED };
    codes_at!(topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = partitions!(self.topics, name | topic_id, partitions.partition_index);
        Resources { topics, ..Resources::of_member(&self.group_id, &self.member_id) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_partitions!(refusal, self.topics, name | topic_id, partitions.partition_index => topics, partitions.partition_index)
    }
}

impl Api for TxnOffsetCommitRequest {
    type Response = TxnOffsetCommitResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition, Group, Transaction],
        retriable: COORDINATOR_MOVES,
        refusals: COMMIT_REFUSED,
    };
    codes_at!(topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = partitions!(self.topics, name | topic_id, partitions.partition_index);
        Resources { topics, ..Resources::of_member(&self.group_id, &self.member_id) }
            .in_transactions([&self.transactional_id])
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_partitions!(refusal, self.topics, name | topic_id, partitions.partition_index => topics, partitions.partition_index)
    }
}

impl Api for OffsetDeleteRequest {
    type Response = OffsetDeleteResponse;
    const PROFILE: Profile =
        Profile { names: &[Topic, Partition, Group], retriable: COORDINATOR_MOVES, refusals: GROUP_DENIED };
    codes_at!(error_code, topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = partitions!(self.topics, name, partitions.partition_index);
        Resources { topics, ..Resources::of_groups([&self.group_id]) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let code = refusal.code;
        if refusal.scope.has_every_partition() {
            return Split::whole(move |response: &mut Self::Response| response.error_code = code.0);
        }
        split_partitions!(refusal, self.topics, name, partitions.partition_index => topics, partitions.partition_index)
    }
}

impl Api for OffsetFetchRequest {
    type Response = OffsetFetchResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition, Group],
        retriable: errors![
            NOT_COORDINATOR,
            COORDINATOR_LOAD_IN_PROGRESS,
            COORDINATOR_NOT_AVAILABLE,
            UNSTABLE_OFFSET_COMMIT
        ],
        refusals: errors![GROUP_AUTHORIZATION_FAILED, TOPIC_AUTHORIZATION_FAILED],
    };
    codes_at!(
        error_code,
        topics.partitions.error_code,
        groups.error_code,
        groups.topics.partitions.error_code
    );

    fn resources(&self, version: i16) -> Resources {
        if version < 8 {
            let topics = partitions!(self.topics.as_deref().unwrap_or_default(), name, partition_indexes);
            return Resources {
                topics,
                all_topics: self.topics.is_none(),
                ..Resources::of_groups([&self.group_id])
            };
        }
        let lists = self.groups.iter().flat_map(|it| &it.topics);
        Resources {
            topics: lists
                .flat_map(|topics| partitions!(topics, name | topic_id, partition_indexes))
                .collect(),
            all_topics: self.groups.iter().any(|it| it.topics.is_none()),
            member_id: self.groups.iter().find_map(|it| it.member_id.clone().filter(|id| !id.is_empty())),
            ..Resources::of_groups(self.groups.iter().map(|it| &it.group_id))
        }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        const OF_PARTITION: &[ErrorCode] =
            errors![UNSTABLE_OFFSET_COMMIT, TOPIC_AUTHORIZATION_FAILED, UNKNOWN_TOPIC_OR_PARTITION];
        let Refusal { scope, code, version } = refusal.clone();
        if scope.has_every_partition() && !OF_PARTITION.contains(&code) && version >= 2 {
            if version < 8 {
                return Split::whole(move |response: &mut Self::Response| response.error_code = code.0);
            }
            return split_entries!(refusal, self.groups, |it| scope.has_group(&it.group_id) =>
                groups, group_id: it.group_id);
        }
        // A request need not list the partitions that it asks for, so it is answered and then overwritten.
        Split::part(move |response: &mut Self::Response| {
            macro_rules! overwrite {
                ($topics:expr, |$topic:ident| $key:expr) => {
                    for $topic in $topics {
                        let key = $key;
                        for it in &mut $topic.partitions {
                            if scope.has_partition(&key, PartitionIndex(it.partition_index)) {
                                (it.error_code, it.committed_offset, it.committed_leader_epoch) =
                                    (code.0, -1, -1);
                                it.metadata = Some(StrBytes::default());
                            }
                        }
                    }
                };
            }
            overwrite!(&mut response.topics, |topic| named(&topic.name));
            let groups = response.groups.iter_mut().filter(|it| scope.has_group(&it.group_id));
            overwrite!(groups.flat_map(|it| &mut it.topics), |topic| match version {
                10.. => TopicKey::Id(topic_id(topic.topic_id)),
                _ => named(&topic.name),
            });
        })
    }
}
