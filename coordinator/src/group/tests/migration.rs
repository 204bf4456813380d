//! Groups with members of both protocols, and the conversions between the two kinds.

use bytes::Bytes;
use mootlog_base::TopicPartition;

use super::*;
use crate::group::embedded::Assignment;

fn all_of_x() -> Bytes {
    Assignment::encode(0, &(0..4).map(|index| TopicPartition::new("x", index)).collect())
}

#[test]
fn a_live_group_is_upgraded_and_downgraded_again() {
    let mut rig = Rig::new();
    let old = rig.form(join(""), all_of_x());
    let mut new = Consumer::new("new");
    new.heartbeat(&mut rig);
    assert_eq!(
        (new.epoch_and_size(), rig.heartbeat(member(&old))),
        ((2, 0), ErrorCode::REBALANCE_IN_PROGRESS)
    );

    rig.compact();
    rig.fail_over();
    let old = rig.ask(9, join(&old.member_id));
    let assignment = Assignment::decode(&rig.ask(5, sync(member(&old), &[])).assignment).unwrap();
    new.heartbeat(&mut rig);
    assert_eq!(
        (assignment.partitions.len(), new.epoch_and_size(), rig.heartbeat(member(&old))),
        (2, (2, 2), NONE)
    );

    new.at(-1).heartbeat(&mut rig);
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
        rig.form(join(""), Bytes::new());
        assert_eq!((Consumer::new("a").heartbeat(&mut rig), rig.state().as_str()), (error, "Stable 1 of 1"));
    }
}

#[test]
fn a_classic_member_must_rejoin_if_another_has_left_before_it_syncs() {
    let mut rig = Rig::new();
    let [_, b] = ["a", "b"].map(|id| (Consumer::new(id).heartbeat(&mut rig), Consumer::new(id)).1);
    let joined = rig.ask(3, join(""));
    b.at(-1).heartbeat(&mut rig);
    assert_eq!(
        ErrorCode(rig.ask(5, sync(member(&joined), &[])).error_code),
        ErrorCode::REBALANCE_IN_PROGRESS
    );
}

#[test]
fn replacing_the_last_consumer_rebalances_only_if_the_subscription_differs() {
    for (topic, state) in [("x", "Stable 1 of 1"), ("y", "PreparingRebalance 1 of 1")] {
        let mut rig = Rig::new();
        Consumer::new("a").of_instance("i").heartbeat(&mut rig);
        let joined = rig.ask(9, join_reading("", topic).with_group_instance_id(Some("i".into())));
        assert_eq!(rig.state(), state);
        rig.fail_over();
        assert_eq!((rig.summary().unwrap().kind.as_str(), rig.state().as_str()), ("classic", state));
        assert_eq!(rig.ask(5, sync(member(&joined), &[])).assignment == all_of_x(), topic == "x");
    }
}

#[test]
fn a_consumer_replaces_a_static_classic_member_without_a_new_epoch() {
    let mut rig = Rig::new();
    rig.form(static_join("i"), all_of_x());
    let mut new = Consumer::new("new").of_instance("i");
    assert_eq!((new.heartbeat(&mut rig), new.epoch_and_size()), (NONE, (1, 4)));
}

#[test]
fn a_classic_member_rejoins_only_once_all_that_it_waits_for_is_free() {
    let mut rig = Rig::new();
    rig.create_topic("y", 2);
    let reading = |id, topics: &[&str]| {
        let topics = topics.iter().map(|topic| mootlog_protocol::wire::topic_name(topic));
        Consumer(Consumer::new(id).0.with_subscribed_topic_names(Some(topics.collect())))
    };
    let mut owners = [reading("a", &["x"]), reading("b", &["x"])];
    for place in [0, 1, 0, 0, 1] {
        owners[place].heartbeat(&mut rig);
    }
    for owner in &mut owners {
        owner.0.subscribed_topic_names = reading("", &["y"]).0.subscribed_topic_names;
        owner.heartbeat(&mut rig);
    }
    let joined = rig.ask(3, join(""));
    let errors = owners.map(|mut owner| (owner.heartbeat(&mut rig), rig.heartbeat(member(&joined))).1);
    assert_eq!(errors, [NONE, ErrorCode::REBALANCE_IN_PROGRESS]);
}

#[test]
fn a_consumer_group_refuses_a_join_without_naming_the_member() {
    let mut rig = Rig::new();
    Consumer::new("a").heartbeat(&mut rig);
    let other_type = join("b").with_protocol_type("connect".into());
    assert_eq!(rig.refused_join(other_type), (ErrorCode::INCONSISTENT_GROUP_PROTOCOL, "".into()));

    let mut unreadable = join("");
    unreadable.protocols[0].metadata = Bytes::new();
    let (error, id) = rig.refused_join(unreadable.clone());
    assert_eq!(error, ErrorCode::MEMBER_ID_REQUIRED);
    assert_eq!(rig.refused_join(unreadable.with_member_id(id)), (ErrorCode::UNKNOWN_SERVER_ERROR, "".into()));
}

#[test]
fn a_conversion_that_fails_still_sends_parked_members_back() {
    let mut rig = Rig::new();
    let with_user_data = Bytes::from_static(b"\0\0\0\0\0\0\0\0\0\x01u");
    rig.form(join(""), with_user_data);
    let parked = rig.send(3, join(""));
    assert_eq!(Consumer::new("a").heartbeat(&mut rig), ErrorCode::GROUP_ID_NOT_FOUND);
    let error = ErrorCode(rig.reply::<JoinGroupRequest>(parked).unwrap().error_code);
    assert_eq!(
        (error, rig.state().as_str()),
        (ErrorCode::REBALANCE_IN_PROGRESS, "PreparingRebalance 1 of 2")
    );
}

#[test]
fn a_group_is_not_converted_while_a_member_lacks_its_protocol() {
    let mut rig = Rig::new();
    let first = rig.form(join(""), all_of_x());
    let range = join("").protocols.remove(0);
    let sticky = range.clone().with_name("sticky".into());
    let first = rig.ask(9, join(&first.member_id).with_protocols(vec![range, sticky.clone()]));
    assert_eq!(first.protocol_name.as_deref(), Some("range"));
    rig.send(3, join("").with_protocols(vec![sticky]));
    assert_eq!(Consumer::new("a").heartbeat(&mut rig), ErrorCode::UNKNOWN_SERVER_ERROR);
}

#[test]
fn a_group_is_not_downgraded_to_a_protocol_for_which_a_member_has_no_metadata() {
    let (mut rig, mut consumer) = (Rig::new(), Consumer::new("a"));
    consumer.heartbeat(&mut rig);
    rig.ask(3, join(""));
    let range = join("").protocols.remove(0);
    let protocols = vec![range.clone().with_name("sticky".into()), range.with_metadata(Bytes::new())];
    rig.ask(3, join("").with_protocols(protocols));
    assert_eq!(consumer.at(-1).heartbeat(&mut rig), ErrorCode::GROUP_ID_NOT_FOUND);
    assert_eq!(rig.summary().unwrap().members.len(), 3);
}
