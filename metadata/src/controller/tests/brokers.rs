use super::*;

const SESSION: Duration = Duration::from_secs(1);

fn is_fenced(fixture: &Fixture, broker: i32) -> bool {
    fixture.image().broker(NodeId(broker)).unwrap().fenced
}

#[test]
fn a_broker_is_unfenced_only_once_it_has_seen_its_own_registration() {
    let mut fixture = Fixture::new();
    let epoch = fixture.register(4, false).unwrap();
    fixture.heartbeat(4, Offset(epoch.0), false);
    assert!(is_fenced(&fixture, 4));
    fixture.heartbeat(4, Offset(epoch.0).next(), false);
    assert!(!is_fenced(&fixture, 4));
}

#[test]
fn a_repeated_registration_keeps_the_epoch() {
    let mut fixture = Fixture::new();
    let registration = fixture.new_process(4, false);
    let first = fixture.run(|controller| controller.register(NodeId(4), &registration));
    assert_eq!(fixture.record(|controller| controller.register(NodeId(4), &registration)), (first, vec![]));
}

#[test]
fn a_new_process_waits_for_the_old_session_and_then_outdates_its_epoch() {
    let mut fixture = Fixture::new();
    let old = Heartbeat { epoch: fixture.epoch(1), metadata_offset: Offset::MAX, wants_shutdown: false };
    assert_eq!(code(&fixture.register(1, false)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    fixture.pass(SESSION, &[2, 3]);
    assert!(fixture.register(1, false).unwrap() > old.epoch);
    let late = fixture.run(|controller| controller.heartbeat(NodeId(1), old, MonoTime::ZERO));
    assert_eq!(code(&late), ErrorCode::STALE_BROKER_EPOCH);
}

#[test]
fn a_process_that_this_controller_never_heard_does_not_hold_up_its_successor() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    fixture.fail_over();
    fixture.register(1, false).unwrap();
    assert_eq!(fixture.state(), "2@1/1 isr=[2]");
}

#[test]
fn a_new_controller_grants_a_whole_session_and_no_more() {
    let mut fixture = Fixture::new();
    fixture.pass(SESSION / 2, &[]);
    fixture.fail_over();
    fixture.pass(SESSION / 2, &[1]);
    assert!(!is_fenced(&fixture, 2));
    fixture.pass(SESSION / 2, &[]);
    assert_eq!([1, 2, 3].map(|broker| is_fenced(&fixture, broker)), [false, true, true]);
}

#[test]
fn a_fence_follows_the_partition_changes_and_an_unfence_precedes_them() {
    let mut fixture = Fixture::with_partition(&[1], &[]);
    let (_, fence) = fixture.record(|controller| controller.expire_session(NodeId(1)));
    assert!(matches!(
        fence[0].records[..],
        [MetadataRecord::PartitionChange(_), MetadataRecord::BrokerChange(_)]
    ));
    let beat = Heartbeat { epoch: fixture.epoch(1), metadata_offset: Offset::MAX, wants_shutdown: false };
    let (_, unfence) = fixture.record(|controller| controller.heartbeat(NodeId(1), beat, MonoTime::ZERO));
    assert!(matches!(
        unfence[0].records[..],
        [MetadataRecord::BrokerChange(_), MetadataRecord::PartitionChange(_)]
    ));
}

#[test]
fn a_leader_may_stop_once_every_active_broker_knows_its_successor() {
    let mut fixture = Fixture::with_partition(&[1, 3, 2], &[]);
    assert!(!fixture.heartbeat(1, Offset::ZERO, true));
    assert_eq!(fixture.state(), "3@1/1 isr=[3, 2]");
    fixture.beat(2);
    assert!(!is_fenced(&fixture, 1));
    assert_eq!(fixture.controller.poll_may_stop(), None);

    let end = fixture.image().end_offset();
    fixture.run(|controller| controller.note_progress(NodeId(3), end));
    assert!(is_fenced(&fixture, 1));
    assert_eq!([(); 2].map(|()| fixture.controller.poll_may_stop()), [Some(NodeId(1)), None]);
}

#[test]
fn a_shutdown_outlives_a_controller_and_does_not_wait_for_a_fenced_broker() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    fixture.heartbeat(1, Offset::ZERO, true);
    fixture.fail_over();
    assert!(!fixture.heartbeat(1, Offset::ZERO, true));
    fixture.beat(2);
    fixture.fence(3);
    assert_eq!(fixture.controller.poll_may_stop(), Some(NodeId(1)));
}

#[test]
fn a_follower_may_stop_at_once_and_a_late_heartbeat_does_not_bring_it_back() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    assert!(fixture.heartbeat(2, Offset::ZERO, true));
    assert_eq!(fixture.state(), "1@0/1 isr=[1]");
    fixture.beat(2);
    assert!(is_fenced(&fixture, 2));
}

#[test]
fn an_unregistered_broker_is_not_eligible() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[(MIN_INSYNC_REPLICAS, "2")]);
    assert_eq!(fixture.run(|controller| controller.unregister(NodeId(1))), Ok(()));
    assert_eq!(fixture.state(), "2@1/1 isr=[2]");
    assert_eq!(
        code(&fixture.run(|controller| controller.unregister(NodeId(1)))),
        ErrorCode::BROKER_ID_NOT_REGISTERED
    );
    fixture.pass(SESSION, &[2, 3]);
    assert_eq!(fixture.image().brokers().count(), 2);
}
