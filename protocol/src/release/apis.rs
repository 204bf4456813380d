//! The APIs of each release, and their versions.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::Release::{self, *};
use crate::wire::{SERVED, ServedApi};

/// The release does not have the API.
const NONE: RangeInclusive<i16> = -1..=-1;

/// An API's versions up to and including each of these releases, the oldest first.
type History = &'static [(Release, RangeInclusive<i16>)];

/// Where earlier releases differ from the newest.
const EARLIER: &[(ApiKey, History)] = &[
    (ApiKey::Produce, &[(V3_6, 0..=9), (V3_7, 0..=10), (V3_9, 0..=11), (V4_0, 3..=12)]),
    (ApiKey::Fetch, &[(V3_4, 0..=13), (V3_6, 0..=15), (V3_8, 0..=16), (V3_9, 0..=17), (V4_0, 4..=17)]),
    (ApiKey::ListOffsets, &[(V3_4, 0..=7), (V3_8, 0..=8), (V3_9, 0..=9), (V4_1, 1..=10)]),
    (ApiKey::Metadata, &[(V3_9, 0..=12)]),
    (ApiKey::OffsetCommit, &[(V3_6, 0..=8), (V3_9, 0..=9), (V4_1, 2..=9)]),
    (ApiKey::OffsetFetch, &[(V3_6, 0..=8), (V3_9, 0..=9), (V4_1, 1..=9)]),
    (ApiKey::FindCoordinator, &[(V3_7, 0..=4), (V3_8, 0..=5)]),
    (ApiKey::DescribeGroups, &[(V3_9, 0..=5)]),
    (ApiKey::ListGroups, &[(V3_7, 0..=4)]),
    (ApiKey::ApiVersions, &[(V3_8, 0..=3), (V4_3, 0..=4)]),
    (ApiKey::CreateTopics, &[(V3_9, 0..=7)]),
    (ApiKey::DeleteTopics, &[(V3_9, 0..=6)]),
    (ApiKey::InitProducerId, &[(V3_7, 0..=4)]),
    (ApiKey::OffsetForLeaderEpoch, &[(V3_9, 0..=4)]),
    (ApiKey::AddPartitionsToTxn, &[(V3_5, 0..=3), (V3_7, 0..=4)]),
    (ApiKey::AddOffsetsToTxn, &[(V3_7, 0..=3)]),
    (ApiKey::EndTxn, &[(V3_7, 0..=3), (V3_9, 0..=4)]),
    (ApiKey::WriteTxnMarkers, &[(V3_9, 0..=1), (V4_1, 1..=1)]),
    (ApiKey::TxnOffsetCommit, &[(V3_7, 0..=3), (V3_9, 0..=4), (V4_3, 0..=5)]),
    (ApiKey::DescribeAcls, &[(V3_9, 0..=3)]),
    (ApiKey::CreateAcls, &[(V3_9, 0..=3)]),
    (ApiKey::DeleteAcls, &[(V3_9, 0..=3)]),
    (ApiKey::DescribeConfigs, &[(V3_9, 0..=4)]),
    (ApiKey::DescribeLogDirs, &[(V3_9, 0..=4), (V4_2, 1..=4)]),
    (ApiKey::DeleteGroups, &[(V4_3, 0..=2)]),
    (ApiKey::CreateDelegationToken, &[(V3_5, NONE), (V3_9, 0..=3)]),
    (ApiKey::RenewDelegationToken, &[(V3_5, NONE), (V3_9, 0..=2)]),
    (ApiKey::ExpireDelegationToken, &[(V3_5, NONE), (V3_9, 0..=2)]),
    (ApiKey::DescribeDelegationToken, &[(V3_5, NONE), (V3_9, 0..=3)]),
    (ApiKey::AlterPartitionReassignments, &[(V4_0, 0..=0)]),
    (ApiKey::DescribeUserScramCredentials, &[(V3_4, NONE)]),
    (ApiKey::AlterUserScramCredentials, &[(V3_4, NONE)]),
    (ApiKey::DescribeQuorum, &[(V3_8, 0..=1)]),
    (ApiKey::DescribeCluster, &[(V3_6, 0..=0), (V3_9, 0..=1)]),
    (ApiKey::ListTransactions, &[(V3_7, 0..=0), (V4_0, 0..=1)]),
    (ApiKey::ConsumerGroupHeartbeat, &[(V3_6, NONE), (V3_9, 0..=0)]),
    (ApiKey::ConsumerGroupDescribe, &[(V3_7, NONE), (V3_9, 0..=0)]),
    (ApiKey::ListConfigResources, &[(V3_6, NONE), (V4_0, 0..=0)]),
    (ApiKey::DescribeTopicPartitions, &[(V3_7, NONE)]),
    (ApiKey::AlterReplicaLogDirs, &[(V3_9, 0..=2)]),
    (ApiKey::UpdateFeatures, &[(V3_9, 0..=1)]),
    (ApiKey::AddRaftVoter, &[(V3_8, NONE), (V4_1, 0..=0)]),
    (ApiKey::RemoveRaftVoter, &[(V3_8, NONE)]),
    (ApiKey::ShareGroupHeartbeat, &[(V4_0, NONE)]),
    (ApiKey::ShareGroupDescribe, &[(V4_0, NONE)]),
    (ApiKey::ShareFetch, &[(V4_0, NONE), (V4_1, 1..=1)]),
    (ApiKey::ShareAcknowledge, &[(V4_0, NONE), (V4_1, 1..=1)]),
    (ApiKey::DescribeShareGroupOffsets, &[(V4_0, NONE), (V4_1, 0..=0)]),
    (ApiKey::AlterShareGroupOffsets, &[(V4_0, NONE)]),
    (ApiKey::DeleteShareGroupOffsets, &[(V4_0, NONE)]),
    (ApiKey::InitializeShareGroupState, &[(V4_0, NONE)]),
    (ApiKey::ReadShareGroupState, &[(V4_0, NONE)]),
    (ApiKey::WriteShareGroupState, &[(V4_0, NONE), (V4_1, 0..=0)]),
    (ApiKey::DeleteShareGroupState, &[(V4_0, NONE)]),
    (ApiKey::ReadShareGroupStateSummary, &[(V4_0, NONE), (V4_1, 0..=0)]),
    (ApiKey::StreamsGroupHeartbeat, &[(V4_1, NONE), (V4_3, 0..=0)]),
    (ApiKey::StreamsGroupDescribe, &[(V4_1, NONE), (V4_3, 0..=0)]),
    (ApiKey::StreamsGroupTopologyDescriptionUpdate, &[(V4_3, NONE)]),
    (ApiKey::UnregisterController, &[(V4_3, NONE)]),
];

/// For each release, room for every API, and how many of those it has.
static TABLES: [([ServedApi; SERVED.len()], usize); Release::ALL.len()] = {
    let mut tables =
        [const { ([const { with_versions(&SERVED[0], &NONE) }; SERVED.len()], 0) }; Release::ALL.len()];
    let mut cell = 0;
    while cell < Release::ALL.len() * SERVED.len() {
        let (release, api) = (Release::ALL[cell / SERVED.len()], &SERVED[cell % SERVED.len()]);
        let ((table, count), versions) = (&mut tables[release as usize], versions_in(release, api));
        if *versions.end() != *NONE.end() {
            table[*count] = with_versions(api, versions);
            *count += 1;
        }
        cell += 1;
    }
    tables
};

impl Release {
    /// The APIs that its brokers answer, and at which versions.
    #[doc(hidden)]
    pub fn apis(self) -> &'static [ServedApi] {
        let (table, count) = &TABLES[self as usize];
        &table[..*count]
    }

    /// One of those.
    #[doc(hidden)]
    pub fn api(self, key: ApiKey) -> Option<&'static ServedApi> {
        self.apis().iter().find(|api| api.key == key)
    }
}

const fn with_versions(api: &ServedApi, versions: &RangeInclusive<i16>) -> ServedApi {
    ServedApi { versions: *versions.start()..=*versions.end(), ..*api }
}

const fn versions_in(release: Release, api: &ServedApi) -> &RangeInclusive<i16> {
    let mut rows = EARLIER;
    while let [(key, history), rest @ ..] = rows {
        let mut history = *history;
        while let [(last, versions), later @ ..] = history {
            if *key as i16 == api.key as i16 && release as u8 <= *last as u8 {
                return versions;
            }
            history = later;
        }
        rows = rest;
    }
    &api.versions
}
