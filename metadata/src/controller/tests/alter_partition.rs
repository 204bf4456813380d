use mootlog_base::{LeaderEpoch, PartitionEpoch, TopicId};

use super::*;
use crate::IsrAccepted;

/// Broker 2 leads in leader epoch 1 and partition epoch 1, and broker 1 is back but not yet in sync.
fn after_a_failover() -> Fixture {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    fixture.fence(1);
    fixture.beat(1);
    fixture
}

fn refusal(sender: i32, spoil: impl FnOnce(&mut IsrProposal)) -> ErrorCode {
    let mut fixture = after_a_failover();
    let mut proposal = fixture.proposal(&[2, 1]);
    spoil(&mut proposal);
    let refusal = fixture.propose(sender, proposal).unwrap_err();
    assert_eq!(fixture.state(), "2@1/1 isr=[2]");
    refusal
}

#[test]
fn an_accepted_isr_moves_only_the_partition_epoch_and_only_if_it_differs() {
    let mut fixture = after_a_failover();
    let accepted = Ok(IsrAccepted::new(LeaderEpoch(1), PartitionEpoch(2), &nodes(&[2, 1])));
    assert_eq!(fixture.propose(2, fixture.proposal(&[2, 1])), accepted);
    assert_eq!(fixture.propose(2, fixture.proposal(&[2, 1])), accepted);
}

#[test]
fn a_stale_sender_fails_the_whole_request() {
    let mut fixture = after_a_failover();
    let proposals = [fixture.proposal(&[2, 1])];
    let result = fixture.run(|controller| controller.alter_partitions(NodeId(2), BrokerEpoch(0), &proposals));
    assert_eq!(code(&result), ErrorCode::STALE_BROKER_EPOCH);
}

#[test]
fn the_partition_must_exist() {
    assert_eq!(refusal(2, |proposal| proposal.partition.topic = TopicId::ZERO), ErrorCode::UNKNOWN_TOPIC_ID);
    assert_eq!(refusal(2, |proposal| proposal.partition.index.0 = 1), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[test]
fn the_epochs_and_the_sender_are_checked_in_kafkas_order() {
    let with_epochs = |sender, leader, partition| {
        refusal(sender, |proposal| {
            (proposal.leader_epoch.0, proposal.partition_epoch.0) = (leader, partition)
        })
    };
    assert_eq!(with_epochs(1, 2, 0), ErrorCode::NOT_CONTROLLER);
    assert_eq!(with_epochs(1, 0, 2), ErrorCode::NOT_CONTROLLER);
    assert_eq!(with_epochs(1, 0, 0), ErrorCode::FENCED_LEADER_EPOCH);
    assert_eq!(with_epochs(1, 1, 0), ErrorCode::INVALID_REQUEST);
    assert_eq!(with_epochs(2, 1, 0), ErrorCode::INVALID_UPDATE_VERSION);
}

#[test]
fn an_isr_is_the_leader_and_other_replicas_each_once() {
    for isr in [&[1][..], &[], &[2, 3], &[2, 2]] {
        let members = isr.iter().map(|broker| (NodeId(*broker), BrokerEpoch::NONE)).collect();
        assert_eq!(refusal(2, |proposal| proposal.isr = members), ErrorCode::INVALID_REQUEST, "{isr:?}");
    }
}

#[test]
fn a_leader_recovers_alone_and_for_good() {
    let mut fixture = after_a_failover();
    fixture.run(|controller| controller.elect_replica(&t0(), NodeId(1), true)).unwrap();
    let still_recovering = |fixture: &mut Fixture, isr| {
        fixture.propose(1, IsrProposal { recovering: true, ..fixture.proposal(isr) }).map(drop)
    };
    assert_eq!(still_recovering(&mut fixture, &[1, 2]), Err(ErrorCode::INVALID_REQUEST));
    assert_eq!(still_recovering(&mut fixture, &[1]), Ok(()));
    fixture.set_isr(&[1]);
    assert_eq!(fixture.state(), "1@2/3 isr=[1]");
    assert_eq!(still_recovering(&mut fixture, &[1]), Err(ErrorCode::INVALID_REQUEST));
}

#[test]
fn a_fenced_or_stopping_broker_is_kept_out() {
    let mut fixture = after_a_failover();
    fixture.fence(1);
    assert_eq!(fixture.propose(2, fixture.proposal(&[2, 1])), Err(ErrorCode::INELIGIBLE_REPLICA));

    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    assert!(!fixture.heartbeat(1, Offset::ZERO, true));
    assert_eq!(fixture.propose(2, fixture.proposal(&[2, 1])), Err(ErrorCode::INELIGIBLE_REPLICA));
}

#[test]
fn a_delayed_proposal_does_not_admit_a_broker_that_has_restarted() {
    let mut fixture = after_a_failover();
    let mut delayed = fixture.proposal(&[2, 1]);
    fixture.fence(1);
    fixture.start(1, false);
    assert_eq!(fixture.propose(2, delayed.clone()), Err(ErrorCode::INELIGIBLE_REPLICA));
    delayed.isr[1].1 = BrokerEpoch::NONE;
    assert!(fixture.propose(2, delayed).is_ok(), "an unknown epoch is not checked");
}
