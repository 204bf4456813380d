//! What the coordinator does when logs stall, leaders move, messages vanish and time passes.

use mootlog_base::ErrorCode as E;
use mootlog_metadata::record::{PartitionChangeRecord, RemoveTopicRecord};

use super::Outcome::{Abort, Commit};
use super::*;

#[test]
fn nothing_is_answered_or_sent_until_the_decision_has_committed() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.begin_end(4, producer, Commit);
    assert_eq!((rig.host.replies.len(), rig.sent().len()), (0, 0));
    assert_eq!(rig.state(), "Ongoing 100/0 [0, 1]");
    assert_eq!(rig.end(4, producer, Abort), Err(E::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.identity(), Ok(producer));
    let sent = rig.sent();
    rig.marked(sent[0].1, E::NONE);
    assert_eq!(rig.state(), "PrepareCommit 100/0 [1]");
}

#[test]
fn a_decision_that_is_slow_to_commit_cannot_be_reversed() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.begin_end(4, producer, Commit);
    rig.resolve(Err(E::REQUEST_TIMED_OUT));
    assert_eq!(rig.identity(), Err(E::COORDINATOR_NOT_AVAILABLE));
    assert_eq!(rig.host.waits, []);
    rig.pass(TIMEOUT * 2);
    assert_eq!(rig.end(4, producer, Abort), Err(E::COORDINATOR_NOT_AVAILABLE));
    assert_eq!(rig.finish()[0].outcome, Commit);
    assert_eq!(rig.end(4, producer, Commit), Ok(producer));
}

#[test]
fn a_refused_append_changes_nothing_and_the_coordinators_own_is_retried() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.host.refuse_appends = Some(E::NOT_ENOUGH_REPLICAS);
    assert_eq!(rig.end(4, producer, Commit), Err(E::COORDINATOR_NOT_AVAILABLE));
    rig.host.refuse_appends = None;
    rig.end(4, producer, Abort).unwrap();
    rig.host.refuse_appends = Some(E::NOT_ENOUGH_REPLICAS);
    rig.finish();
    assert_eq!(rig.state(), "PrepareAbort 100/0 []");
    rig.host.refuse_appends = None;
    rig.pass(BACKOFF);
    rig.commit();
    assert_eq!(rig.state(), "CompleteAbort 100/0 []");
}

#[test]
fn a_new_coordinator_finishes_a_decision_once_its_log_has_committed() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.begin_end(4, producer, Commit);
    rig.coordinator.resigned(&mut rig.host, STATE);
    assert_eq!(rig.identity(), Err(E::NOT_COORDINATOR));
    assert_eq!(rig.state(), "NOT_COORDINATOR");
    rig.elect(7);
    rig.resolve(Err(E::REQUEST_TIMED_OUT));
    rig.pass(BACKOFF);
    assert_eq!(rig.sent(), []);
    assert_eq!(rig.end(4, producer, Commit), Err(E::COORDINATOR_LOAD_IN_PROGRESS));
    assert_eq!(rig.finish(), [Marker { producer, outcome: Commit, coordinator_epoch: LeaderEpoch(7) }; 2]);
    assert_eq!(rig.end(4, producer, Commit), Ok(producer));
}

#[test]
fn an_undecodable_record_is_skipped() {
    let (mut rig, _) = Rig::with_transaction();
    let unreadable = vec![
        StateRecord { key: "\0".into(), value: None },
        StateRecord { key: record::encode_key("id"), value: Some("nonsense".into()) },
    ];
    rig.host.append(STATE, unreadable, None).unwrap();
    rig.elect(1);
    assert_eq!(rig.state(), "Ongoing 100/0 [0, 1]");
}

#[test]
fn a_marker_is_sent_again_after_a_pause_and_only_the_latest_answer_counts() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.end(4, producer, Commit).unwrap();
    let sent = rig.sent();
    rig.marked(sent[0].1, E::NONE);
    let mut request = sent[1].1;
    let failures: [fn(&mut Rig, RequestId); 3] = [
        |rig, request| rig.marked(request, E::NOT_ENOUGH_REPLICAS),
        |rig, _| rig.coordinator.connection_closed(&mut rig.host, Peer::Broker(NodeId(2))),
        |rig, _| rig.pass(REQUEST_TIMEOUT),
    ];
    for fail in failures {
        fail(&mut rig, request);
        assert_eq!(rig.sent(), []);
        rig.pass(BACKOFF);
        rig.marked(request, E::NONE);
        assert_eq!(rig.state(), "PrepareCommit 100/0 [1]");
        let [(NodeId(2), again, _)] = rig.sent()[..] else { panic!("no second attempt") };
        request = again;
    }
    rig.marked(request, E::NONE);
    rig.commit();
    assert_eq!(rig.state(), "CompleteCommit 100/0 []");
}

#[test]
fn a_marker_follows_its_leader_at_once_and_a_deleted_topic_needs_none() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.end(4, producer, Commit).unwrap();
    rig.sent();
    rig.publish(vec![PartitionChangeRecord::new(T[1]).with_leader(NodeId::NONE).into()]);
    assert_eq!(rig.sent(), []);
    rig.publish(vec![PartitionChangeRecord::new(T[1]).with_leader(NodeId(1)).into()]);
    assert!(matches!(rig.sent()[..], [(NodeId(1), ..)]));
    rig.publish(vec![RemoveTopicRecord::new(T[0].topic).into()]);
    assert_eq!(rig.finish(), []);
    assert_eq!(rig.state(), "CompleteCommit 100/0 []");
}

#[test]
fn a_fenced_coordinator_leaves_the_transaction_to_its_successor() {
    let (mut rig, producer) = Rig::with_transaction();
    rig.end(4, producer, Commit).unwrap();
    for (_, request, _) in rig.sent() {
        rig.marked(request, E::TRANSACTION_COORDINATOR_FENCED);
    }
    rig.pass(REQUEST_TIMEOUT * 2);
    assert_eq!((rig.sent().len(), rig.state().as_str()), (0, "PrepareCommit 100/0 [0, 1]"));
}

#[test]
fn neither_activity_nor_the_wall_clock_moves_a_timeout() {
    let (mut rig, _) = Rig::with_transaction();
    rig.end(5, at(0), Commit).unwrap();
    rig.finish();
    rig.add(3, at(1), &[("t", 0)]);
    rig.pass(TIMEOUT / 2);
    rig.host.now.wall = rig.host.now.wall + TIMEOUT * 10;
    rig.add(3, at(1), &[("t", 1)]);
    rig.pass(TIMEOUT / 2 - Duration::from_millis(1));
    assert_eq!(rig.finish(), []);
    rig.pass(Duration::from_millis(1));
    assert_eq!(
        rig.finish()[0],
        Marker { producer: at(2), outcome: Abort, coordinator_epoch: LeaderEpoch(0) }
    );
    assert_eq!(rig.end(4, at(1), Commit), Err(E::PRODUCER_FENCED));
    assert_eq!(rig.init(5, at(1)), Ok(at(2)));
}

#[test]
fn a_new_coordinator_counts_the_time_already_used() {
    let (mut rig, _) = Rig::with_transaction();
    rig.pass(TIMEOUT / 2);
    rig.elect(1);
    rig.commit();
    rig.pass(TIMEOUT / 2);
    rig.finish();
    assert_eq!(rig.state(), "CompleteAbort 100/1 []");
}

#[test]
fn an_idle_id_expires_by_the_wall_clock_and_for_good() {
    let mut rig = Rig::new();
    let producer = rig.init(5, Producer::NONE).unwrap();
    rig.pass(SETTINGS.expiry_interval);
    rig.commit();
    assert_eq!(rig.state(), "Empty 100/0 []");
    rig.host.now.wall = rig.host.now.wall + SETTINGS.id_expiration;
    rig.coordinator.fire_timers(&mut rig.host);
    rig.commit();
    assert_eq!(rig.add(3, producer, &[("t", 0)]), [E::INVALID_PRODUCER_ID_MAPPING]);
    rig.elect(1);
    rig.commit();
    assert_eq!(rig.init(5, producer), Ok(Producer::new(101, 0)));
}
