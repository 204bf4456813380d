//! The APIs by which an administrator sees and changes how far a share group has read.

use super::*;

const OF_OFFSETS: Profile = Profile {
    names: &[Topic, Partition, Group],
    retriable: COORDINATOR_MOVES,
    refusals: errors![GROUP_AUTHORIZATION_FAILED, TOPIC_AUTHORIZATION_FAILED],
};

/// Whether the error goes to the group, and not to each of its topics.
fn is_for_group(refusal: &Refusal) -> bool {
    const OF_TOPIC: &[ErrorCode] = errors![TOPIC_AUTHORIZATION_FAILED, UNKNOWN_TOPIC_OR_PARTITION];
    refusal.scope.has_every_partition() && !OF_TOPIC.contains(&refusal.code)
}

impl Api for DescribeShareGroupOffsetsRequest {
    type Response = DescribeShareGroupOffsetsResponse;
    const PROFILE: Profile = OF_OFFSETS;
    codes_at!(groups.error_code, groups.topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        let lists = self.groups.iter().flat_map(|it| &it.topics);
        Resources {
            topics: lists.flat_map(|topics| partitions!(topics, topic_name, partitions)).collect(),
            all_topics: self.groups.iter().any(|it| it.topics.is_none()),
            ..Resources::of_groups(self.groups.iter().map(|it| &it.group_id))
        }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let Refusal { scope, code, .. } = refusal.clone();
        if is_for_group(refusal) {
            return split_entries!(refusal, self.groups, |it| scope.has_group(&it.group_id) =>
                groups, group_id: it.group_id);
        }
        // A request need not list the partitions that it asks for, so it is answered and then overwritten.
        Split::part(move |response: &mut Self::Response| {
            let groups = response.groups.iter_mut().filter(|it| scope.has_group(&it.group_id));
            for topic in groups.flat_map(|it| &mut it.topics) {
                let key = named(&topic.topic_name);
                for it in &mut topic.partitions {
                    if scope.has_partition(&key, PartitionIndex(it.partition_index)) {
                        (it.error_code, it.start_offset, it.leader_epoch, it.lag) = (code.0, -1, 0, -1);
                    }
                }
            }
        })
    }
}

impl Api for AlterShareGroupOffsetsRequest {
    type Response = AlterShareGroupOffsetsResponse;
    const PROFILE: Profile = OF_OFFSETS;
    codes_at!(error_code, responses.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = partitions!(self.topics, topic_name, partitions.partition_index);
        Resources { topics, ..Resources::of_groups([&self.group_id]) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let code = refusal.code;
        if is_for_group(refusal) {
            return Split::whole(move |response: &mut Self::Response| response.error_code = code.0);
        }
        split_partitions!(refusal, self.topics, topic_name, partitions.partition_index =>
            responses, partitions.partition_index)
    }
}

impl Api for DeleteShareGroupOffsetsRequest {
    type Response = DeleteShareGroupOffsetsResponse;
    const PROFILE: Profile = Profile { names: &[Topic, Group], ..OF_OFFSETS };
    codes_at!(error_code, responses.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = Resources::of_topics(self.topics.iter().map(|it| named(&it.topic_name))).topics;
        Resources { topics, ..Resources::of_groups([&self.group_id]) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let code = refusal.code;
        if is_for_group(refusal) {
            return Split::whole(move |response: &mut Self::Response| response.error_code = code.0);
        }
        split_entries!(refusal, self.topics, |it| refusal.scope.has_topic(&named(&it.topic_name)) =>
            responses, topic_name: it.topic_name)
    }
}
