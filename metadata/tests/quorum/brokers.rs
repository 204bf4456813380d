//! What a broker sees of a healthy quorum.

use std::time::Duration;

use mootlog_base::{ErrorCode, Mark, MonoTime, Offset, RarePath};
use mootlog_metadata::IsrProposal;
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, MessageKind};

use crate::network::{BROKERS, Network, SECOND, VOTERS, create};

#[test]
fn starting_creating_stopping_and_restarting_wait_for_no_timer() {
    for voters in [1, 3] {
        let mut network = Network::new(0, voters);
        network.assert_settled();
        network.call(create("orders", 6)).unwrap();

        let (stopping, now) = (BROKERS[1], network.now);
        network.client(stopping).begin_shutdown(now);
        network.run_until(|network| network.brokers[&stopping].may_stop);
        for broker in network.brokers.values() {
            let orders = broker.client.image().topic_named("orders").unwrap();
            assert!(orders.partitions().all(|(_, state)| !state.isr.contains(&stopping)));
        }
        let epoch = network.client(stopping).broker_epoch();
        network.start_broker(stopping, epoch);
        network.run(Duration::ZERO);

        network.assert_settled();
        assert_eq!((network.now.mono, network.probes.hits(Mark::CleanRestart)), (MonoTime::ZERO, 1));
    }
}

#[test]
fn a_broker_that_starts_late_gets_the_old_batches_that_are_kept_only_as_bytes() {
    let mut network = Network::new(0, 1);
    for topic in 0..8 {
        network.call(create(&format!("t{topic}"), 100)).unwrap();
    }
    network.kill(BROKERS[1]);
    network.start_broker(BROKERS[1], None);
    network.run(10 * SECOND);
    network.assert_settled();
    assert_eq!(network.client(BROKERS[1]).image().partition_count(), 800);
}

#[test]
fn an_idle_cluster_writes_nothing_and_sends_only_heartbeats() {
    let mut network = Network::new(0, 1);
    let end_offset = network.image().end_offset();
    network.trace.clear();
    network.run(10 * SECOND);
    assert_eq!(network.image().end_offset(), end_offset);
    assert_eq!(network.trace.len(), BROKERS.len() * 40 * 2);
    assert!(network.trace.iter().all(|line| line.contains("Heartbeat")));
}

#[test]
fn a_response_finds_its_change_in_the_image() {
    let mut network = Network::new(0, 3);
    network.probes.enable(RarePath::ShortMetadataFetch, &mut network.rng);
    let calls =
        Vec::from_iter((0..10).map(|topic| network.send(BROKERS[0], create(&format!("t{topic}"), 1))));
    for (topic, id) in calls.into_iter().enumerate() {
        network.outcome(BROKERS[0], id).unwrap();
        assert!(network.client(BROKERS[0]).image().topic_named(&format!("t{topic}")).is_some());
    }
}

#[test]
fn a_broker_whose_metadata_is_held_stays_unfenced_and_is_still_answered() {
    let mut network = Network::new(0, 1);
    let now = network.now;
    network.client(BROKERS[0]).hold_metadata(true, now);
    network.call(create("orders", 1)).unwrap();
    network.run(5 * SECOND);
    assert!(network.image().is_active(BROKERS[0]));
    assert_eq!(network.client(BROKERS[0]).image().partition_count(), 0);

    let now = network.now;
    network.client(BROKERS[0]).hold_metadata(false, now);
    network.run(Duration::ZERO);
    network.assert_settled();
}

#[test]
fn a_killed_broker_comes_back_once_its_old_session_has_expired() {
    let mut network = Network::new(0, 1);
    network.kill(BROKERS[2]);
    network.start(BROKERS[2]);
    network.run(SECOND / 2);
    assert_eq!(network.client(BROKERS[2]).broker_epoch(), None);
    network.run(SECOND);
    network.assert_settled();
    assert_eq!(network.probes.hits(Mark::UncleanRestart), 1);
}

#[test]
fn a_broker_that_never_caught_up_may_stop_at_once() {
    let mut network = Network::new(0, 1);
    network.kill(VOTERS[0]);
    network.start_broker(BROKERS[0], None);
    let now = network.now;
    network.client(BROKERS[0]).begin_shutdown(now);
    network.run(Duration::ZERO);
    assert!(network.brokers[&BROKERS[0]].may_stop);
}

#[test]
fn a_lost_delivery_is_made_good_by_the_next_heartbeat() {
    let mut network = Network::new(0, 1);
    network.capture = Some(MessageKind::MetadataReply);
    network.send(BROKERS[0], create("orders", 1));
    network.run(Duration::ZERO);
    network.capture = None;
    network.run(SECOND / 4);
    network.assert_settled();
}

/// The leader has been told that the replica is ineligible, and no longer waits for it.
#[test]
fn a_stray_copy_of_a_refused_proposal_is_not_accepted_later() {
    let mut network = Network::new(0, 1);
    network.call(create("orders", 1)).unwrap();
    let partition = |network: &Network| {
        network
            .image()
            .topics()
            .flat_map(|topic| topic.partitions())
            .map(|(id, state)| (id, state.clone()))
            .next()
            .unwrap()
    };
    let (leader, follower) = (partition(&network).1.replicas[0], partition(&network).1.replicas[1]);
    network.isolated.insert(follower);
    network.run(2 * SECOND);

    let (id, before) = partition(&network);
    let isr = before.replicas.iter().map(|id| (*id, network.image().broker(*id).unwrap().epoch)).collect();
    let proposal = IsrProposal::new(id, before.leader_epoch, before.partition_epoch, isr);
    network.capture = Some(MessageKind::AlterPartition);
    let call = network.send(leader, ControllerRequest::AlterPartition(vec![proposal]));
    network.run(Duration::ZERO);
    network.capture = None;
    let refused = ControllerResponse::AlterPartition(vec![(id, Err(ErrorCode::INELIGIBLE_REPLICA))]);
    assert_eq!(network.outcome(leader, call), Ok(refused));

    network.heal();
    network.run(SECOND);
    let stray = network.captured.pop().unwrap();
    network.deliver(stray);
    network.assert_settled();
    assert_eq!(partition(&network).1, before);
}

#[test]
fn the_quorum_describes_how_far_each_node_has_come() {
    let mut network = Network::new(0, 3);
    let before = network.image().end_offset();
    network.kill(VOTERS[2]);
    network.call(create("orders", 1)).unwrap();
    network.run(Duration::ZERO);
    let Ok(ControllerResponse::DescribeQuorum(quorum)) = network.call(ControllerRequest::DescribeQuorum)
    else {
        panic!("not a description");
    };
    let after = before + 2;
    assert_eq!((quorum.leader, quorum.leader_epoch.0, quorum.high_watermark), (VOTERS[0], 1, after));
    let ends: Vec<Offset> =
        quorum.voters.iter().chain(&quorum.observers).map(|node| node.log_end_offset).collect();
    assert_eq!(ends, [after, after, before, after, after, after]);
}
