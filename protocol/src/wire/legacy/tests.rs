//! The conformance cases compare each old version with Kafka's. These show that no bytes get past the rewriting.

use kafka_protocol::messages::{ApiKey, WriteTxnMarkersResponse, write_txn_markers_response as markers};
use mootlog_base::ErrorCode;
use proptest::prelude::*;

use super::*;
use crate::Release;
use crate::rule::{Refusal, Refused, Scope};
use crate::wire::{Header, SERVED, decode_request, encode_response, topic_name};

/// Each version that 3.9 has and 4.1 lacks.
fn old_versions() -> Vec<(ApiKey, i16)> {
    let has = |key, version| Release::V3_9.api(key).is_some_and(|api| api.versions.contains(&version));
    let dropped = SERVED.iter().flat_map(|api| (0..*api.versions.start()).map(|version| (api.key, version)));
    dropped.filter(|(key, version)| has(*key, *version)).collect()
}

fn decode(key: ApiKey, version: i16, body: &[u8], release: Release) -> Result<(Header, Request), WireError> {
    let frame = [&(key as i16).to_be_bytes()[..], &version.to_be_bytes(), &[0; 6], body].concat();
    decode_request(frame[..].into(), release).map(|(header, _, request)| (header, request))
}

#[test]
fn every_old_version_is_read_as_3_9_and_refused_as_4_0() {
    for (key, version) in old_versions() {
        decode(key, version, &[0; 64], Release::V3_9).unwrap();
        assert!(decode(key, version, &[0; 64], Release::V4_0).is_err(), "{key:?} v{version}");
    }
}

#[test]
fn a_commit_keeps_the_time_of_each_partition() {
    let partition = |time: i64| [&[0; 12][..], &time.to_be_bytes(), &[0; 2]].concat();
    let body = [&[0; 8][..], &[0, 0, 0, 1, 0, 0, 0, 0, 0, 2], &partition(-1), &partition(7)].concat();
    let Ok((_, Request::OffsetCommit(commit))) = decode(ApiKey::OffsetCommit, 1, &body, Release::V3_9) else {
        panic!("it is a commit");
    };
    let times = commit.topics[0].partitions.iter().map(|it| commit_time(it, 1));
    assert_eq!((Vec::from_iter(times), commit.retention_time_ms), (vec![None, Some(WallTime(7))], -1));
}

#[test]
fn a_name_that_outgrew_its_prefix_is_an_error() {
    let (header, _) = decode(ApiKey::WriteTxnMarkers, 0, &[0; 4], Release::V3_9).unwrap();
    let topic = markers::WritableTxnMarkerTopicResult::default().with_name(topic_name(&"a".repeat(40_000)));
    let marker = markers::WritableTxnMarkerResult::default().with_topics(vec![topic]);
    assert!(
        encode_response(header, &WriteTxnMarkersResponse::default().with_markers(vec![marker]).into())
            .is_err()
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    /// Mostly zeros, so that many lengths are small and many bodies decode.
    #[test]
    fn whatever_decodes_can_be_answered(
        (key, version) in proptest::sample::select(old_versions()),
        body in proptest::collection::vec(prop_oneof![12 => Just(0u8), 3 => Just(1), 1 => any::<u8>()], 0..120),
    ) {
        let Ok((header, mut request)) = decode(key, version, &body, Release::V3_9) else { return Ok(()) };
        let refusal = Refusal { scope: Scope::default(), code: ErrorCode::REQUEST_TIMED_OUT, version };
        if let Refused::Wholly(response) = request.refuse(&refusal) {
            let frame = encode_response(header, &response).unwrap().to_bytes();
            prop_assert_eq!(&frame[..4], (frame.len() as u32 - 4).to_be_bytes());
        }
    }
}
