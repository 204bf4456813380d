//! The consumer protocol, and groups that mix the two.

use mootlog_base::TopicPartition;
use mootlog_metadata::ConfigResource;
use mootlog_metadata::record::ConfigRecord;

use super::*;
use crate::group::embedded::Assignment;

/// A member that owns all of `x` and has been told to give up half, and the one that waits for that half.
fn handover(rig: &mut Rig) -> (Consumer, Consumer) {
    let (mut a, mut b) = (Consumer::new("a"), Consumer::new("b"));
    assert_eq!([a.beat(rig), b.beat(rig), a.beat(rig)], [NONE; 3]);
    assert_eq!([a.standing(), b.standing()], [(1, 2), (2, 0)]);
    (a, b)
}

#[test]
fn a_partition_moves_only_after_its_owner_has_let_go_even_across_a_fail_over() {
    let mut rig = Rig::new();
    let (mut a, mut b) = handover(&mut rig);
    rig.compact();
    rig.fail_over();
    a.ping(&mut rig);
    b.beat(&mut rig);
    assert_eq!((b.standing(), rig.state().as_str()), ((2, 0), "Reconciling 2 of 2"));
    a.beat(&mut rig);
    b.beat(&mut rig);
    assert_eq!((a.standing(), b.standing(), rig.state().as_str()), ((2, 2), (2, 2), "Stable 2 of 2"));
}

#[test]
fn a_member_that_does_not_let_go_in_time_is_removed_once_that_can_be_written() {
    let mut rig = Rig::new();
    let (mut a, mut b) = handover(&mut rig);
    rig.host.refuse_appends = Some(ErrorCode::NOT_ENOUGH_REPLICAS);
    rig.advance(31 * SECOND);
    assert_eq!(a.ping(&mut rig), NONE);
    rig.host.refuse_appends = None;
    rig.advance(SECOND);
    assert_eq!([a.ping(&mut rig), b.beat(&mut rig)], [ErrorCode::UNKNOWN_MEMBER_ID, NONE]);
    assert_eq!(b.standing(), (3, 4));
}

#[test]
fn a_refused_heartbeat_changes_nothing() {
    let mut rig = Rig::new();
    Consumer::new("a").beat(&mut rig);
    let before = rig.summary();
    let mut unbalanced = Consumer(Consumer::new("b").0.with_subscribed_topic_regex(Some("(".into())));
    assert_eq!(unbalanced.beat(&mut rig), ErrorCode::INVALID_REGULAR_EXPRESSION);
    rig.host.refuse_appends = Some(ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(Consumer::new("b").beat(&mut rig), ErrorCode::NOT_COORDINATOR);
    assert_eq!(rig.summary(), before);
}

#[test]
fn the_previous_epoch_passes_only_after_a_lost_reply() {
    let mut rig = Rig::new();
    let (a, _) = handover(&mut rig);
    a.clone().beat(&mut rig);
    assert_eq!(a.clone().ping(&mut rig), ErrorCode::FENCED_MEMBER_EPOCH);
    assert_eq!(a.clone().beat(&mut rig), NONE);
    assert_eq!(rig.commit(("a", 1), 5), ErrorCode::STALE_MEMBER_EPOCH);
}

#[test]
fn a_static_member_hands_its_partitions_to_its_successor() {
    let mut rig = Rig::new();
    let (mut old, mut new) = (Consumer::new("old").of_instance("i"), Consumer::new("new").of_instance("i"));
    old.beat(&mut rig);
    assert_eq!(new.beat(&mut rig), ErrorCode::UNRELEASED_INSTANCE_ID);
    assert_eq!([old.at(-2).beat(&mut rig), new.beat(&mut rig)], [NONE; 2]);
    assert_eq!((new.standing(), old.beat(&mut rig)), ((1, 4), ErrorCode::FENCED_INSTANCE_ID));
}

#[test]
fn a_regular_expression_follows_the_topics() {
    let mut rig = Rig::new();
    let request = Consumer::new("a").0.with_subscribed_topic_names(None);
    let mut a = Consumer(request.with_subscribed_topic_regex(Some(r"x\d?".into())));
    let mut after = |change: fn(&mut Rig)| {
        change(&mut rig);
        assert_eq!([a.beat(&mut rig), a.beat(&mut rig)], [NONE; 2]);
        a.standing()
    };
    assert_eq!(after(|_| {}), (1, 4));
    assert_eq!(after(|rig| rig.create_topic("x22", 1)), (1, 4));
    assert_eq!(after(|rig| rig.create_topic("x1", 2)), (2, 6));
    assert_eq!(after(Rig::fail_over), (2, 6));
    assert_eq!(after(|rig| rig.delete_topic("x")), (3, 2));
}

#[test]
fn a_groups_own_settings_come_before_the_brokers() {
    let mut rig = Rig::new();
    let set = |name, value: &str| {
        ConfigRecord::new(&ConfigResource::Group("g".into()), name, Some(value.into())).into()
    };
    rig.change_metadata(vec![
        set("consumer.heartbeat.interval.ms", "7000"),
        set("consumer.session.timeout.ms", "50000"),
    ]);
    assert_eq!(rig.ask(1, Consumer::new("a").0).heartbeat_interval_ms, 7000);
    rig.advance(49 * SECOND);
    assert_eq!(rig.state(), "Stable 1 of 1");
    rig.advance(SECOND);
    assert_eq!(rig.state(), "Empty 2 of 0");
}

#[test]
fn a_live_group_is_upgraded_and_downgraded_again() {
    let mut rig = Rig::new();
    let everything = (0..4).map(|index| TopicPartition::new("x", index)).collect();
    let old = rig.form(join(""), Assignment::encode(0, &everything));
    let mut new = Consumer::new("new");
    new.beat(&mut rig);
    assert_eq!((new.standing(), rig.heartbeat(member(&old))), ((2, 0), ErrorCode::REBALANCE_IN_PROGRESS));

    rig.compact();
    rig.fail_over();
    let old = rig.ask(9, join(&old.member_id));
    let assignment = Assignment::decode(&rig.ask(5, sync(member(&old), &[])).assignment).unwrap();
    new.beat(&mut rig);
    assert_eq!((assignment.partitions.len(), new.standing(), rig.heartbeat(member(&old))), (2, (2, 2), NONE));

    new.at(-1).beat(&mut rig);
    assert_eq!(rig.state(), "PreparingRebalance 2 of 1");
    rig.fail_over();
    assert_eq!(rig.heartbeat(member(&old)), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(rig.ask(9, join(&old.member_id)).leader, old.member_id);
}

#[test]
fn settings_can_forbid_the_protocol_or_the_upgrade() {
    for (setting, error) in [
        (("group.consumer.migration.policy", "downgrade"), ErrorCode::GROUP_ID_NOT_FOUND),
        (("group.coordinator.rebalance.protocols", "classic"), ErrorCode::UNSUPPORTED_VERSION),
    ] {
        let mut rig = Rig::with(&[setting]);
        rig.form(join(""), bytes::Bytes::new());
        assert_eq!((Consumer::new("a").beat(&mut rig), rig.state().as_str()), (error, "Stable 1 of 1"));
    }
}
