//! The ISR, the high watermark and truncation.

use mootlog_base::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionEpoch};
use mootlog_metadata::record::{
    BrokerChangeRecord, ConfigRecord, PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord,
    TopicRecord,
};
use mootlog_metadata::{ConfigResource, IsrAccepted, Loader, MetadataBatch};
use mootlog_replica::{Acks, FetchSpec, FetcherAction, Isolation, ReplicaConfig, ReplicaManager};

use crate::rig::{ORDERS, Rig, elect, isr, nodes};

fn proposed(rig: &Rig) -> Vec<Vec<i32>> {
    rig.proposals.iter().map(|proposal| proposal.isr.iter().map(|(id, _)| id.0).collect()).collect()
}

/// Broker 2 has stopped fetching, one write waits for it, and the leader has proposed to drop it.
fn shrinking() -> Rig {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.cut_off = Some(2);
    rig.produce(0);
    rig.advance(50);
    assert_eq!((proposed(&rig), rig.completed.len()), (vec![vec![0, 1]], 0));
    rig
}

#[test]
fn a_write_commits_everywhere_without_a_timer() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.produce(0);
    assert_eq!(rig.completed, [Ok(())]);
    assert_eq!([0, 1, 2].map(|broker| rig.high_watermark(broker)), [Offset(1); 3]);
}

#[test]
fn a_follower_that_was_idle_for_long_gets_the_whole_lag_time() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.advance(100);
    rig.cut_off = Some(2);
    rig.produce(0);
    rig.advance(29);
    assert!(rig.proposals.is_empty());
}

#[test]
fn a_confirmed_shrink_commits_the_waiting_write() {
    let mut rig = shrinking();
    let accepted = IsrAccepted::new(LeaderEpoch(0), PartitionEpoch(1), &nodes(&[0, 1]));
    rig.managers[0].isr_answered(rig.proposals[0].clone(), Ok(accepted), rig.now);
    rig.deliver();
    assert_eq!(rig.completed, [Ok(())]);
}

#[test]
fn each_refusal_of_a_proposal_is_withdrawn_awaited_or_resent() {
    for (code, pending, sent) in [
        (ErrorCode::INELIGIBLE_REPLICA, false, 1),
        (ErrorCode::OPERATION_NOT_ATTEMPTED, false, 1),
        (ErrorCode::INVALID_UPDATE_VERSION, true, 1),
        (ErrorCode::FENCED_LEADER_EPOCH, true, 1),
        (ErrorCode::NEW_LEADER_ELECTED, true, 1),
        (ErrorCode::REQUEST_TIMED_OUT, true, 2),
    ] {
        let mut rig = shrinking();
        rig.managers[0].isr_answered(rig.proposals[0].clone(), Err(code), rig.now);
        rig.advance(2);
        assert_eq!(
            (rig.leadership(0).proposed_isr().is_some(), rig.proposals.len()),
            (pending, sent),
            "{code}"
        );
        assert!(rig.completed.is_empty());
    }
}

#[test]
fn a_fenced_follower_that_is_caught_up_is_not_waited_for() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.cut_off = Some(2);
    rig.produce(0);
    let fence = rig.commit(vec![
        isr(&[0, 1]).into(),
        BrokerChangeRecord::fencing(NodeId(2), BrokerEpoch(2), true).into(),
    ]);
    rig.apply_everywhere(&fence);
    assert_eq!(rig.completed, [Ok(())]);
    rig.heal();
    assert!(rig.proposals.is_empty());
    rig.change(BrokerChangeRecord::fencing(NodeId(2), BrokerEpoch(2), false));
    assert_eq!(proposed(&rig), [[0, 1, 2]]);
}

#[test]
fn below_the_minimum_isr_nothing_commits() {
    let mut rig = Rig::new(&[0, 1, 2]);
    let min_isr =
        |value: &str| ConfigRecord::new(&ConfigResource::Cluster, "min.insync.replicas", Some(value.into()));
    rig.change(min_isr("3"));
    rig.cut_off = Some(2);
    rig.produce(0);
    rig.change(isr(&[0, 1]));
    rig.advance(60);
    assert_eq!(rig.high_watermark(0), Offset(0));
    assert_eq!(rig.managers[0].writable(ORDERS, Acks::All).err(), Some(ErrorCode::NOT_ENOUGH_REPLICAS));
    rig.change(min_isr("2"));
    assert_eq!(rig.completed, [Ok(())]);
}

#[test]
fn a_deposed_leader_fails_its_waiting_write_and_truncates_it() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.produce(0);
    rig.cut_off = Some(0);
    rig.produce(0);
    rig.change(elect(1).with_isr(nodes(&[1, 2])));
    assert_eq!(rig.completed, [Ok(()), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)]);
    rig.produce(1);
    rig.heal();
    assert_eq!([0, 1, 2].map(|broker| rig.epochs(broker)), [0; 3].map(|_| vec![(0, 0), (1, 1)]));
    assert_eq!(rig.replica(0).log().end_offset(), Offset(2));
}

#[test]
fn a_late_fetch_from_before_a_restart_counts_for_nothing() {
    let mut rig = Rig::new(&[0, 1]);
    rig.cut_off = Some(1);
    rig.produce(0);
    let (_, _, records) = rig.held.pop().unwrap();
    rig.managers[1].receive(NodeId(0), records, rig.now);
    rig.deliver();
    let restart = rig.commit(vec![RegisterBrokerRecord::new(NodeId(1), BrokerEpoch(9)).into()]);
    rig.apply(0, &restart);
    rig.heal();
    assert_eq!(rig.leadership(0).follower(NodeId(1)).unwrap().log_end, Offset(0));
}

#[test]
fn a_broker_that_is_not_yet_a_replica_is_told_to_wait() {
    let mut rig = Rig::new(&[0, 1]);
    let mut spec = FetchSpec::new(Offset(0), 100, Isolation::LogEnd);
    (spec.leader_only, spec.replica) = (true, Some(NodeId(2)));
    assert_eq!(rig.replica(0).fetch(&spec, true), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    spec.current_epoch = Some(LeaderEpoch(0));
    assert_eq!(rig.replica(0).fetch(&spec, true), Err(ErrorCode::UNKNOWN_LEADER_EPOCH));
    assert_eq!(rig.replica(1).fetch(&spec, true), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));

    // It hears of the reassignment first, and is served as soon as the leader has heard too.
    let added = rig.commit(vec![PartitionChangeRecord::new(ORDERS).with_replicas(nodes(&[0, 1, 2])).into()]);
    rig.apply(2, &added);
    rig.deliver();
    rig.apply(0, &added);
    rig.deliver();
    assert_eq!(proposed(&rig), [[0, 1, 2]]);
}

#[test]
fn a_stopping_broker_fetches_only_while_it_is_in_the_isr() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.managers[1].begin_controlled_shutdown();
    assert_eq!(rig.change(isr(&[0, 1]))[1].as_ref().unwrap().fetcher, FetcherAction::Kept);
    assert_eq!(rig.change(isr(&[0]))[1].as_ref().unwrap().fetcher, FetcherAction::Stopped);
}

#[test]
fn a_follower_behind_the_log_start_starts_over_there() {
    let mut rig = Rig::new(&[0, 1]);
    (0..3).for_each(|_| rig.produce(0));
    rig.managers[0].delete_records(ORDERS, Some(Offset(2))).unwrap();
    rig.change(PartitionChangeRecord::new(ORDERS).with_replicas(nodes(&[0, 1, 2])));
    let log = rig.replica(2).log();
    assert_eq!(
        (log.start_offset(), log.high_watermark(), log.end_offset()),
        (Offset(2), Offset(3), Offset(3))
    );
    assert_eq!(rig.managers[0].low_watermark(ORDERS), Some(Offset(2)));
}

#[test]
fn a_follower_fetches_from_a_leader_that_was_never_registered() {
    let (mut rig, mut loader) = (Rig::new(&[0, 1]), Loader::new());
    rig.managers = [0, 1, 2]
        .map(|id| ReplicaManager::new(ReplicaConfig::new(NodeId(id)), rig.disks[id as usize].clone()));
    let records = vec![
        TopicRecord::new("orders", ORDERS.topic).into(),
        PartitionRecord::new(ORDERS, nodes(&[0, 1])).into(),
    ];
    let delta = loader.load([&MetadataBatch::new(Offset(0), records)]).unwrap();
    rig.apply_everywhere(&(delta, loader.image().clone()));
    rig.produce(0);
    assert_eq!((rig.high_watermark(1), &rig.completed[..]), (Offset(1), &[Ok(())][..]));
}
