//! The consumer protocol.

use mootlog_metadata::ConfigResource;
use mootlog_metadata::record::ConfigRecord;

use super::*;

/// A member that owns all of `x` and has been told to give up half, and the one that waits for that half.
fn handover(rig: &mut Rig) -> (Consumer, Consumer) {
    let (mut a, mut b) = (Consumer::new("a"), Consumer::new("b"));
    assert_eq!([a.heartbeat(rig), b.heartbeat(rig), a.heartbeat(rig)], [NONE; 3]);
    assert_eq!([a.epoch_and_size(), b.epoch_and_size()], [(1, 2), (2, 0)]);
    (a, b)
}

#[test]
fn a_partition_moves_only_after_its_owner_has_let_go_even_across_a_fail_over() {
    let mut rig = Rig::new();
    let (mut a, mut b) = handover(&mut rig);
    rig.compact();
    rig.fail_over();
    a.ping(&mut rig);
    b.heartbeat(&mut rig);
    assert_eq!((b.epoch_and_size(), rig.state().as_str()), ((2, 0), "Reconciling 2 of 2"));
    a.heartbeat(&mut rig);
    b.heartbeat(&mut rig);
    assert_eq!(
        (a.epoch_and_size(), b.epoch_and_size(), rig.state().as_str()),
        ((2, 2), (2, 2), "Stable 2 of 2")
    );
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
    assert_eq!([a.ping(&mut rig), b.heartbeat(&mut rig)], [ErrorCode::UNKNOWN_MEMBER_ID, NONE]);
    assert_eq!(b.epoch_and_size(), (3, 4));
}

#[test]
fn a_refused_heartbeat_changes_nothing() {
    let mut rig = Rig::new();
    Consumer::new("a").heartbeat(&mut rig);
    let before = rig.summary();
    let mut unbalanced = Consumer(Consumer::new("b").0.with_subscribed_topic_regex(Some("(".into())));
    assert_eq!(unbalanced.heartbeat(&mut rig), ErrorCode::INVALID_REGULAR_EXPRESSION);
    rig.host.refuse_appends = Some(ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(Consumer::new("b").heartbeat(&mut rig), ErrorCode::NOT_COORDINATOR);
    assert_eq!(rig.summary(), before);
}

#[test]
fn the_previous_epoch_passes_only_after_a_lost_reply() {
    let mut rig = Rig::new();
    let (a, _) = handover(&mut rig);
    a.clone().heartbeat(&mut rig);
    assert_eq!(a.clone().ping(&mut rig), ErrorCode::FENCED_MEMBER_EPOCH);
    assert_eq!(a.clone().heartbeat(&mut rig), NONE);
    assert_eq!(rig.commit(("a", 1), 5), ErrorCode::STALE_MEMBER_EPOCH);
}

#[test]
fn a_static_member_hands_its_partitions_to_its_successor() {
    let mut rig = Rig::new();
    let (mut old, mut new) = (Consumer::new("old").of_instance("i"), Consumer::new("new").of_instance("i"));
    old.heartbeat(&mut rig);
    assert_eq!(new.heartbeat(&mut rig), ErrorCode::UNRELEASED_INSTANCE_ID);
    assert_eq!([old.at(-2).heartbeat(&mut rig), new.heartbeat(&mut rig)], [NONE; 2]);
    assert_eq!((new.epoch_and_size(), old.heartbeat(&mut rig)), ((1, 4), ErrorCode::FENCED_INSTANCE_ID));
}

#[test]
fn a_regular_expression_follows_the_topics() {
    let mut rig = Rig::new();
    let request = Consumer::new("a").0.with_subscribed_topic_names(None);
    let mut a = Consumer(request.with_subscribed_topic_regex(Some(r"x\d?".into())));
    let mut after = |change: fn(&mut Rig)| {
        change(&mut rig);
        assert_eq!([a.heartbeat(&mut rig), a.heartbeat(&mut rig)], [NONE; 2]);
        a.epoch_and_size()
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
fn a_static_member_cannot_repeat_its_join() {
    let (mut rig, a) = (Rig::new(), Consumer::new("a").of_instance("i"));
    assert_eq!([(); 2].map(|()| a.clone().heartbeat(&mut rig)), [NONE, ErrorCode::UNRELEASED_INSTANCE_ID]);
    assert_eq!([a.at(-2).heartbeat(&mut rig), a.clone().heartbeat(&mut rig)], [NONE; 2]);
}

#[test]
fn a_member_can_repeat_its_join_only_while_its_previous_epoch_is_0() {
    let (mut rig, mut a) = (Rig::new(), Consumer::new("a"));
    assert_eq!([a.heartbeat(&mut rig), Consumer::new("a").heartbeat(&mut rig)], [NONE; 2]);
    Consumer::new("b").heartbeat(&mut rig);
    a.heartbeat(&mut rig);
    assert_eq!(Consumer::new("a").heartbeat(&mut rig), ErrorCode::FENCED_MEMBER_EPOCH);
}

#[test]
fn a_member_that_must_give_up_more_moves_on_by_one_epoch() {
    let mut rig = Rig::new();
    let (mut a, _) = handover(&mut rig);
    for id in ["c", "d"] {
        Consumer::new(id).heartbeat(&mut rig);
    }
    a.heartbeat(&mut rig);
    assert_eq!(a.epoch_and_size(), (2, 1));
    a.heartbeat(&mut rig);
    assert_eq!(a.epoch_and_size(), (4, 1));
}

#[test]
fn a_member_that_reads_nothing_starts_no_epoch_unless_it_is_the_first() {
    let mut rig = Rig::new();
    let idle = |id| Consumer::new(id).0.with_subscribed_topic_names(Some(Vec::new()));
    for request in [idle("a"), idle("b"), idle("c").with_subscribed_topic_regex(Some("none".into()))] {
        assert_eq!(rig.ask(1, request).member_epoch, 1);
    }
    assert_eq!(rig.state(), "Stable 1 of 3");
}

#[test]
fn a_member_may_be_named_twice_in_one_leave() {
    let mut rig = Rig::new();
    Consumer::new("a").heartbeat(&mut rig);
    let twice = leave("a").with_members([leave("a").members, leave("a").members].concat());
    assert_eq!(Vec::from_iter(rig.ask(5, twice).members.iter().map(|it| it.error_code)), [0, 0]);
    assert_eq!(rig.state(), "Empty 2 of 0");
}

#[test]
fn only_generation_minus_1_lets_a_producer_commit_without_a_member() {
    let mut rig = Rig::new();
    Consumer::new("a").heartbeat(&mut rig);
    let errors = [-1, -2].map(|it| rig.ask(3, txn_commit(1, ("", it), 5)).topics[0].partitions[0].error_code);
    assert_eq!(errors.map(ErrorCode), [NONE, ErrorCode::UNKNOWN_MEMBER_ID]);
}
