//! Controllers that fail, fall behind and come back.

use std::time::Duration;

use mootlog_base::{ErrorCode, Mark};
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, TopicRef};
use mootlog_storage::Disk;

use crate::network::{BROKERS, Network, SECOND, VOTERS, create};

#[test]
fn a_call_follows_the_leadership_and_no_broker_is_fenced() {
    for seed in 0..20 {
        let mut network = Network::new(seed, 3);
        network.kill(VOTERS[0]);
        network.call(create("orders", 1)).unwrap();
        network.start(VOTERS[0]);
        network.run(3 * SECOND);
        network.assert_settled();
        assert_ne!(network.leader(), VOTERS[0], "a returning voter does not disturb the leader");
        assert_eq!(network.probes.hits(Mark::SessionExpired), 0);
    }
}

#[test]
fn what_a_deposed_leader_had_not_committed_is_neither_answered_nor_kept() {
    let mut network = Network::new(0, 3);
    network.isolated.extend([VOTERS[1], VOTERS[2]]);
    let now = network.now;
    let call = network.client(BROKERS[0]).call(create("lost", 1), SECOND / 4, now);
    assert_eq!(network.outcome(BROKERS[0], call).unwrap_err().code, ErrorCode::REQUEST_TIMED_OUT);
    assert!(network.voters[&VOTERS[0]].has_pending_work());

    network.isolated = [VOTERS[0]].into();
    network.run(3 * SECOND);
    network.call(create("kept", 1)).unwrap();
    assert!(!network.voters[&VOTERS[0]].is_active());
    network.heal();
    network.run(Duration::ZERO);
    network.assert_settled();
    assert_eq!(Vec::from_iter(network.image().topics().map(|topic| topic.name().as_str())), ["kept"]);
    assert_eq!(network.probes.hits(Mark::MetadataLogTruncated), 1);

    network.kill(VOTERS[0]);
    network.start_all();
    network.assert_settled();
}

#[test]
fn the_leader_decides_on_what_it_has_yet_to_commit() {
    let mut network = Network::new(0, 3);
    let calls = [BROKERS[0], BROKERS[1]].map(|broker| (broker, network.send(broker, create("orders", 1))));
    let created = calls.map(|(broker, id)| match network.outcome(broker, id) {
        Ok(ControllerResponse::CreateTopics(mut topics)) => {
            topics.remove(0).1.map(drop).map_err(|error| error.code)
        }
        other => panic!("{other:?}"),
    });
    assert_eq!(created, [Ok(()), Err(ErrorCode::TOPIC_ALREADY_EXISTS)]);
}

#[test]
fn a_deletion_by_name_is_not_sent_twice() {
    let mut network = Network::new(0, 3);
    network.call(create("orders", 1)).unwrap();
    network.isolated.insert(VOTERS[0]);
    let outcome = network.call(ControllerRequest::DeleteTopics(vec![TopicRef::Name("orders".into())]));
    assert_eq!(outcome.unwrap_err().code, ErrorCode::REQUEST_TIMED_OUT);
    network.run(3 * SECOND);
    assert!(network.image().topic_named("orders").is_some());
}

#[test]
fn a_whole_cluster_restarts_at_once_even_if_the_first_voter_is_behind() {
    for (voters, behind) in [(1, None), (3, None), (3, Some(VOTERS[0]))] {
        let mut network = Network::new(0, voters);
        behind.into_iter().for_each(|voter| network.kill(voter));
        network.call(create("orders", 3)).unwrap();
        network.run(SECOND);
        VOTERS.into_iter().chain(BROKERS).for_each(|id| network.kill(id));
        network.run(Duration::ZERO);
        network.start_all();
        network.assert_settled();
        assert!(
            network
                .image()
                .topic_named("orders")
                .unwrap()
                .partitions()
                .all(|(_, state)| state.leader.is_some())
        );
    }
}

#[test]
fn snapshots_keep_the_disk_flat_and_bring_back_those_who_missed_the_log() {
    let mut network = Network::new(0, 3);
    network.snapshot_threshold_bytes = 2000;
    VOTERS.into_iter().for_each(|id| network.kill(id));
    network.start_all();
    network.call(create("orders", 3)).unwrap();
    network.isolated.extend([VOTERS[2], BROKERS[2]]);
    for _ in 0..300 {
        network.call(ControllerRequest::AllocateProducerIds).unwrap();
        assert!(network.disks[&VOTERS[0]].used_bytes() < 4000);
    }
    network.heal();
    network.run(SECOND);
    network.assert_settled();
    assert_eq!(
        [Mark::MetadataSnapshotInstalled, Mark::SnapshotLoaded].map(|mark| network.probes.hits(mark)),
        [1, 1]
    );

    VOTERS.into_iter().for_each(|id| network.kill(id));
    network.start_all();
    network.assert_settled();
    assert_eq!(network.image().next_producer_id().0, 300_000);
}
