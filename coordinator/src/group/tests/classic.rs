//! The classic protocol.

use bytes::Bytes;

use super::*;

const SHARE: Bytes = Bytes::from_static(b"share");

/// Brings a second member into a group of one, and stops before anyone syncs.
fn pair(rig: &mut Rig) -> (JoinGroupResponse, JoinGroupResponse) {
    let first = rig.form(join(""), SHARE);
    let second = rig.send(3, join(""));
    assert_eq!(rig.heartbeat(member(&first)), ErrorCode::REBALANCE_IN_PROGRESS);
    (rig.ask(3, join(&first.member_id)), rig.reply::<JoinGroupRequest>(second).unwrap())
}

#[test]
fn a_first_join_waits_for_neither_a_timer_nor_the_log() {
    let mut rig = Rig::new();
    let call = rig.send(9, join(""));
    let given = rig.reply::<JoinGroupRequest>(call).unwrap();
    assert_eq!(ErrorCode(given.error_code), ErrorCode::MEMBER_ID_REQUIRED);
    let call = rig.send(9, join(&given.member_id));
    let joined = rig.reply::<JoinGroupRequest>(call).unwrap();
    assert_eq!((joined.generation_id, &joined.leader, joined.members.len()), (1, &given.member_id, 1));
}

#[test]
fn each_newcomer_extends_the_initial_delay() {
    let mut rig = Rig::with(&[("group.initial.rebalance.delay.ms", "3000")]);
    rig.send(3, join(""));
    rig.advance(2 * SECOND);
    rig.send(3, join(""));
    rig.advance(3 * SECOND);
    assert_eq!(rig.state(), "PreparingRebalance 0 of 2");
    rig.advance(SECOND);
    assert_eq!(rig.state(), "CompletingRebalance 1 of 2");
}

#[test]
fn an_assignment_is_handed_out_only_once_it_has_committed() {
    let mut rig = Rig::new();
    let (leader, follower) = pair(&mut rig);
    let waiting = rig.send(5, sync(member(&follower), &[]));
    rig.send(5, sync(member(&leader), &[(&follower.member_id, SHARE)]));
    assert_eq!(rig.reply::<SyncGroupRequest>(waiting), None);
    rig.end_waits(Ok(()));
    assert_eq!(rig.reply::<SyncGroupRequest>(waiting).unwrap().assignment, SHARE);
    assert_eq!(rig.state(), "Stable 2 of 2");
}

#[test]
fn an_assignment_that_does_not_commit_starts_another_rebalance() {
    let mut rig = Rig::new();
    let (leader, _) = pair(&mut rig);
    let call = rig.send(5, sync(member(&leader), &[]));
    rig.end_waits(Err(ErrorCode::REQUEST_TIMED_OUT));
    let error = ErrorCode(rig.reply::<SyncGroupRequest>(call).unwrap().error_code);
    assert_eq!(
        (error, rig.state().as_str()),
        (ErrorCode::COORDINATOR_NOT_AVAILABLE, "PreparingRebalance 2 of 2")
    );
}

#[test]
fn a_late_commit_does_not_settle_a_later_generation() {
    let mut rig = Rig::new();
    let (leader, follower) = pair(&mut rig);
    rig.send(5, sync(member(&leader), &[]));
    rig.send(5, leave(&follower.member_id));
    rig.send(5, join(&leader.member_id));
    rig.end_waits(Ok(()));
    assert_eq!(rig.state(), "CompletingRebalance 3 of 1");
}

#[test]
fn a_parked_member_outlives_its_session_and_a_silent_one_does_not() {
    let mut rig = Rig::new();
    let first = rig.form(join("").with_session_timeout_ms(20_000), SHARE);
    let second = rig.send(3, join(""));
    rig.advance(19 * SECOND);
    assert_eq!(rig.state(), "PreparingRebalance 1 of 2");
    rig.advance(SECOND);
    assert_eq!(rig.reply::<JoinGroupRequest>(second).unwrap().members.len(), 1);
    assert_eq!(rig.heartbeat(member(&first)), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_member_that_heartbeats_but_never_syncs_is_removed() {
    let mut rig = Rig::new();
    let (leader, follower) = pair(&mut rig);
    rig.ask(5, sync(member(&leader), &[]));
    for _ in 0..5 {
        assert_eq!([&leader, &follower].map(|it| rig.heartbeat(member(it))), [NONE; 2]);
        rig.advance(6 * SECOND);
    }
    assert_eq!(rig.state(), "PreparingRebalance 2 of 1");
}

#[test]
fn a_static_member_is_replaced_without_a_rebalance_and_only_if_that_is_written() {
    let mut rig = Rig::new();
    let old = rig.form(static_join("i"), SHARE);
    rig.host.refuse_appends = Some(ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_eq!(ErrorCode(rig.ask(9, static_join("i")).error_code), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(rig.heartbeat(member(&old)), NONE);

    rig.host.refuse_appends = None;
    let new = rig.ask(9, static_join("i"));
    assert!(new.skip_assignment && new.leader == new.member_id);
    rig.fail_over();
    assert_eq!(rig.ask(5, sync(member(&new), &[])).assignment, SHARE);
    let fenced = rig.ask(4, heartbeat(member(&old)).with_group_instance_id(Some("i".into())));
    assert_eq!(
        (ErrorCode(fenced.error_code), rig.state().as_str()),
        (ErrorCode::FENCED_INSTANCE_ID, "Stable 1 of 1")
    );
}

#[test]
fn a_new_coordinator_has_the_last_stable_generation_and_the_old_one_lets_go() {
    let mut rig = Rig::new();
    let first = rig.form(join(""), SHARE);
    let parked = rig.send(3, join(""));
    rig.coordinator.resigned(&mut rig.host, SHARD);
    assert_eq!(
        ErrorCode(rig.reply::<JoinGroupRequest>(parked).unwrap().error_code),
        ErrorCode::NOT_COORDINATOR
    );
    assert_eq!(rig.heartbeat(member(&first)), ErrorCode::NOT_COORDINATOR);
    rig.fail_over();
    assert_eq!(rig.heartbeat(member(&first)), NONE);
    rig.advance(10 * SECOND);
    assert_eq!(rig.state(), "Empty 2 of 0");
}

#[test]
fn groups_members_and_ids_have_limits() {
    let mut rig = Rig::with(&[("group.max.size", "1")]);
    rig.coordinator.config.max_groups = 1;
    rig.form(join(""), SHARE);
    let long = text("x".repeat(40_000));
    for (request, error) in [
        (join(""), ErrorCode::GROUP_MAX_SIZE_REACHED),
        (join("").with_group_id(text("other").into()), ErrorCode::POLICY_VIOLATION),
        (join("").with_group_id(long.clone().into()), ErrorCode::INVALID_GROUP_ID),
        (static_join(&long), ErrorCode::INVALID_REQUEST),
    ] {
        assert_eq!(ErrorCode(rig.ask(9, request).error_code), error);
    }
}

#[test]
fn a_rebalancing_group_is_described_with_its_last_assignments() {
    let mut rig = Rig::new();
    let first = rig.form(join(""), SHARE);
    rig.send(3, join(""));
    let described = rig.ask(5, DescribeGroupsRequest::default().with_groups(vec![g()])).groups.remove(0);
    let old = described.members.iter().find(|it| it.member_id == first.member_id).unwrap();
    assert_eq!((&old.member_assignment, old.member_metadata.len()), (&SHARE, 0));
}

#[test]
fn a_pending_member_that_leaves_starts_a_rebalance() {
    let mut rig = Rig::new();
    rig.form(join(""), SHARE);
    let pending = rig.pending_member();
    rig.ask(5, leave(&pending));
    assert_eq!(rig.state(), "PreparingRebalance 1 of 1");
}

#[test]
fn a_pending_member_keeps_a_group_without_members_rebalancing() {
    let mut rig = Rig::new();
    let (leader, follower) = pair(&mut rig);
    rig.pending_member();
    rig.ask(5, leave(&leader.member_id));
    rig.ask(5, leave(&follower.member_id));
    assert_eq!(rig.commit(ANONYMOUS, 5), ErrorCode::UNKNOWN_MEMBER_ID);
    rig.advance(10 * SECOND);
    assert_eq!(rig.state(), "Empty 3 of 0");
}

#[test]
fn a_group_whose_only_member_never_returns_with_its_id_is_deleted() {
    let mut rig = Rig::new();
    rig.pending_member();
    assert_eq!(rig.state(), "Empty 0 of 0");
    rig.advance(600 * SECOND);
    assert_eq!(rig.state(), "Dead");
}

#[test]
fn offsets_are_in_use_for_the_topics_of_the_present_generation() {
    for (present, next, error) in [("x", "y", ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC), ("y", "x", NONE)] {
        let mut rig = Rig::new();
        let first = rig.form(join_reading("", present), SHARE);
        rig.pending_member();
        rig.send(9, join_reading(&first.member_id, next));
        assert_eq!(rig.delete_offset(), error);
    }
}

#[test]
fn a_parked_call_is_never_answered_once_its_member_sends_another() {
    let mut rig = Rig::new();
    let (leader, follower) = pair(&mut rig);
    let syncs = [(); 2].map(|()| rig.send(5, sync(member(&follower), &[])));
    rig.ask(5, sync(member(&leader), &[]));
    assert_eq!(syncs.map(|call| rig.reply::<SyncGroupRequest>(call).is_some()), [false, true]);
    let joins = [(); 2].map(|()| rig.send(9, join(&leader.member_id)));
    rig.ask(9, join(&follower.member_id));
    assert_eq!(joins.map(|call| rig.reply::<JoinGroupRequest>(call).is_some()), [false, true]);
}

#[test]
fn a_parked_member_that_is_removed_is_refused_without_its_id() {
    let mut rig = Rig::new();
    let (leader, follower) = pair(&mut rig);
    rig.ask(5, sync(member(&leader), &[]));
    let parked = rig.send(9, join(&leader.member_id));
    rig.ask(5, leave(&leader.member_id));
    let reply = rig.reply::<JoinGroupRequest>(parked).unwrap();
    assert_eq!((ErrorCode(reply.error_code), reply.member_id.as_str()), (ErrorCode::UNKNOWN_MEMBER_ID, ""));
    assert_eq!(rig.refused_join(join(&leader.member_id)), (ErrorCode::UNKNOWN_MEMBER_ID, leader.member_id));

    rig.send(3, join(""));
    assert_eq!(rig.ask(9, join(&follower.member_id)).leader, follower.member_id, "a newcomer does not lead");
}

#[test]
fn a_pending_member_cannot_turn_static() {
    let mut rig = Rig::new();
    let request = static_join("i").with_member_id(rig.pending_member());
    assert_eq!(rig.refused_join(request), (ErrorCode::UNKNOWN_SERVER_ERROR, "".into()));
}

#[test]
fn a_sync_without_its_protocol_is_refused_for_that_before_its_group_id() {
    let request = SyncGroupRequest::default();
    assert_eq!(ErrorCode(Rig::new().ask(5, request).error_code), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
}

#[test]
fn a_split_vote_ends_as_in_kafka() {
    let offering = |id: &str, names: [&'static str; 2]| {
        let request = join(id);
        let protocols = names.map(|name| request.protocols[0].clone().with_name(name.into()));
        request.with_protocols(protocols.into())
    };
    let mut rig = Rig::new();
    let first = rig.form(offering("", ["range", "sticky"]), SHARE);
    rig.send(3, offering("", ["sticky", "range"]));
    let joined = rig.ask(9, offering(&first.member_id, ["range", "sticky"]));
    assert_eq!(joined.protocol_name.as_deref(), Some("sticky"));
}

#[test]
fn a_full_group_has_no_room_for_a_static_members_successor() {
    let mut rig = Rig::with(&[("group.max.size", "1")]);
    rig.form(static_join("i"), SHARE);
    assert_eq!(rig.refused_join(static_join("i")).0, ErrorCode::GROUP_MAX_SIZE_REACHED);
}
