//! What takes faults, time or settings that the conformance cases cannot stage.

use mootlog_world::CommandReply;

use super::*;

const DEAD_LETTERS: &str = "errors.deadletterqueue.topic.name=dlq.orders";
const CREATE_DEAD: &str =
    "create-topic dlq.orders replicas=3 errors.deadletterqueue.group.enable=true; settle";

/// The offset that each dead letter is about.
fn dead_letters(rig: &mut Rig) -> Vec<String> {
    let CommandReply::Records(page) = rig.ctl("records dlq.orders") else { panic!("those are no records") };
    let offsets =
        page.records.iter().flat_map(|it| &it.headers).filter(|it| &it.0[..] == b"__dlq.errors.offset");
    offsets.map(|it| String::from_utf8_lossy(it.1.as_ref().unwrap()).into()).collect()
}

#[test]
fn advance_expires_locks_until_a_record_reaches_its_limit() {
    let (mut rig, mut a) = (queue(1, &[]), Member::new("a"));
    for count in 1..=5 {
        assert_eq!(a.take(&mut rig), format!("0-0#{count}"));
        rig.ctl("advance 29s");
        assert_eq!(a.take(&mut rig), "");
        rig.ctl("advance 1s");
    }
    rig.write(ALL, 1..2);
    assert_eq!(a.take(&mut rig), "1-1#1");
}

#[test]
fn a_renewal_keeps_a_lock_and_nothing_else_does() {
    let (mut rig, mut a, mut b) = (queue(2, &[]), Member::new("a"), Member::new("b"));
    a.take(&mut rig);
    rig.ctl("advance 20s");
    assert_eq!(a.mark(&mut rig, 0, 0, RENEW), ErrorCode::NONE);
    rig.ctl("advance 20s");
    assert_eq!(b.take(&mut rig), "1-1#2");
    rig.ctl("advance 10s");
    assert_eq!(b.take(&mut rig), "0-0#2");
}

#[test]
fn a_waiting_fetch_is_woken_by_a_release_and_by_the_end_of_a_connection() {
    let (mut rig, mut a, mut b) = (queue(2, &[]), Member::new("a"), Member::new("b"));
    a.take(&mut rig);
    for expected in ["0-0#2", "1-1#2"] {
        let request = b.fetch_request(&rig).with_max_wait_ms(60_000);
        b.speak(&mut rig).post(1, &request, 2);
        assert!(rig.collect::<ShareFetchRequest>(1, 2).is_none());
        match b.epoch {
            0 => assert_eq!(a.mark(&mut rig, 0, 0, RELEASE), ErrorCode::NONE),
            _ => a.exit(&mut rig),
        }
        assert_eq!(acquired(&b.speak(&mut rig).collect::<ShareFetchRequest>(1, 2).unwrap()), expected);
        b.epoch += 1;
    }
}

#[test]
fn a_fetch_waits_for_its_minimum_of_bytes() {
    let (mut rig, mut a) = (queue(1, &[]), Member::new("a"));
    let request = a.fetch_request(&rig).with_max_wait_ms(60_000).with_min_bytes(200);
    a.speak(&mut rig).post(1, &request, 2);
    assert!(rig.collect::<ShareFetchRequest>(1, 2).is_none());
    Member::new("writer").speak(&mut rig).write(ALL, 1..20);
    assert_eq!(acquired(&a.speak(&mut rig).collect::<ShareFetchRequest>(1, 2).unwrap()), "0-19#1");
    a.epoch += 1;
    rig.write(ALL, 20..21);
    let request = a.fetch_request(&rig).with_min_bytes(200);
    assert_eq!(acquired(&a.send(&mut rig, &request).unwrap()), "20-20#1");
}

#[test]
fn an_acknowledgement_that_cannot_be_stored_fails_and_is_undone() {
    let (mut rig, mut a) = (queue(2, &["share.record.lock.duration.ms=60000"]), Member::new("a"));
    a.take(&mut rig);
    rig.ctl("configure __share_group_state min.insync.replicas=3");
    rig.ctl(&format!("stop {}; settle", if state_coordinator(&rig) == 2 { 3 } else { 2 }));
    let request = a.acknowledge_request(&rig, 0, 1, ACCEPT);
    rig.post(1, &request, 2);
    a.epoch += 1;
    assert!(rig.collect::<ShareAcknowledgeRequest>(1, 2).is_none());
    rig.ctl("advance 35s");
    let reply = rig.collect::<ShareAcknowledgeRequest>(1, 2).unwrap();
    assert_eq!(ErrorCode(reply.responses[0].partitions[0].error_code), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    rig.ctl("configure __share_group_state min.insync.replicas=2; settle");
    assert_eq!(a.take(&mut rig), "");
    a.accept(&mut rig, 0, 0);
    rig.ctl("advance 30s");
    assert_eq!(a.take(&mut rig), "1-1#2");
}

#[test]
fn a_leader_that_never_heard_of_its_successor_reads_the_state_again() {
    let (mut rig, mut a, mut b) = (queue(2, &[]), Member::new("a"), Member::new("b"));
    a.take(&mut rig);
    assert_ne!(state_coordinator(&rig), 1);
    rig.ctl("hold-metadata 1; elect orders-0 2");
    assert_eq!(b.follow(&rig).take(&mut rig), "0-1#1");
    b.accept(&mut rig, 0, 0);
    assert_eq!(a.mark(&mut rig, 0, 1, REJECT), ErrorCode::NOT_LEADER_OR_FOLLOWER);
    rig.ctl("release 1; settle; elect orders-0 1; settle");
    assert_eq!(a.take(&mut rig), "1-1#1");
}

#[test]
fn an_error_from_a_rule_leaves_what_kafka_would() {
    let (mut rig, mut a) = (queue(1, &[]), Member::new("a"));
    a.take(&mut rig);
    rig.ctl("rule error NOT_LEADER_OR_FOLLOWER api=ShareFetch topic=orders group=billing times=1");
    let incremental = a.fetch_request(&rig).with_topics(Vec::new());
    assert_eq!(acquired(&a.send(&mut rig, &incremental).unwrap()), "NOT_LEADER_OR_FOLLOWER");
    assert_eq!(a.take(&mut rig), "0-0#1");
    rig.ctl("rule error SHARE_SESSION_NOT_FOUND api=ShareAcknowledge times=1");
    assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::SHARE_SESSION_NOT_FOUND);
    assert_eq!(a.take(&mut rig), "SHARE_SESSION_NOT_FOUND");
    assert_eq!(a.follow(&rig).take(&mut rig), "0-0#2");
    rig.ctl("rule error INVALID_SHARE_SESSION_EPOCH api=ShareAcknowledge times=1");
    assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::INVALID_SHARE_SESSION_EPOCH);
    a.accept(&mut rig, 0, 0);
}

#[test]
fn a_group_that_reads_what_is_committed_catches_up_past_an_abort() {
    let (mut rig, mut a) = (queue(1, &["share.isolation.level=read_committed"]), Member::new("a"));
    let mut producer = rig.producer(true);
    rig.write_in_transaction(&mut producer, 1..3);
    rig.end_transaction(&mut producer, false);
    assert_eq!(a.take(&mut rig), "0-0#1 3-3#1");
    assert!(rig.world.check_caught_up("billing", &"orders".into()).is_err());
    a.accept(&mut rig, 0, 0);
    assert!(rig.world.check_caught_up("billing", &"orders".into()).is_ok());
    assert_eq!(rig.report().seen.records_read, 1);
}

#[test]
fn a_session_beyond_the_limit_waits_for_another_to_end() {
    let few = |config: &mut WorldConfig| {
        _ = config.settings.set("group.share.max.size", "1").unwrap();
        _ = config.settings.set("group.share.max.share.sessions", "1").unwrap();
    };
    let (mut rig, mut a, mut b) = (queue_with(few, 1, &[]), Member::new("a"), Member::new("b"));
    a.take(&mut rig);
    assert_eq!(b.take(&mut rig), "SHARE_SESSION_LIMIT_REACHED");
    a.exit(&mut rig);
    assert_eq!(b.take(&mut rig), "0-0#2");
}

#[test]
fn a_member_needs_to_read_the_group_and_the_topic() {
    let guarded = |config: &mut WorldConfig| {
        _ = config
            .settings
            .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
            .unwrap();
        _ = config.settings.set("allow.everyone.if.no.acl.found", "true").unwrap();
    };
    let (mut rig, mut a) = (queue_with(guarded, 1, &[]), Member::new("a"));
    assert_eq!(a.take(&mut rig), "0-0#1");
    rig.ctl("grant alice read topic=orders; settle");
    assert_eq!(a.take(&mut rig), "TOPIC_AUTHORIZATION_FAILED");
    assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    rig.ctl("grant ANONYMOUS read topic=orders; grant alice read group=billing; settle");
    assert_eq!(a.take(&mut rig), "GROUP_AUTHORIZATION_FAILED");
    assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::GROUP_AUTHORIZATION_FAILED);
    rig.ctl("grant ANONYMOUS read group=billing; settle");
    a.accept(&mut rig, 0, 0);
}

#[test]
fn a_fetch_counts_against_the_quota_of_consumers() {
    let (mut rig, mut a) = (queue(100, &[]), Member::new("a"));
    rig.ctl("quota client=a consumer_byte_rate=100; settle");
    let request = a.fetch_request(&rig);
    let reply = a.send(&mut rig, &request).unwrap();
    assert!(reply.throttle_time_ms > 0);
    assert_eq!(acquired(&reply), "");
}

#[test]
fn dead_letters_wait_for_their_topic_and_outlast_a_leader() {
    let (mut rig, mut a) = (queue(3, &[DEAD_LETTERS]), Member::new("a"));
    rig.ctl(CREATE_DEAD);
    a.take(&mut rig);
    assert_eq!(a.mark(&mut rig, 0, 0, REJECT), ErrorCode::NONE);
    assert_eq!(dead_letters(&mut rig), ["0"]);
    rig.ctl("stop 3; settle");
    assert_eq!(a.mark(&mut rig, 1, 2, REJECT), ErrorCode::NONE);
    rig.ctl("elect orders-0 2; start 3; settle");
    assert_eq!(a.follow(&rig).take(&mut rig), "");
    rig.ctl("advance 1m");
    assert_eq!(dead_letters(&mut rig), ["0", "1", "2"]);
}

#[test]
fn many_dead_letters_are_split_to_fit_their_topic() {
    let settings = [DEAD_LETTERS, "errors.deadletterqueue.copy.record.enable=true"];
    let (mut rig, mut a) = (queue(20, &settings), Member::new("a"));
    rig.ctl(&format!("{CREATE_DEAD}; configure dlq.orders max.message.bytes=1000; settle"));
    a.take(&mut rig);
    assert_eq!(a.mark(&mut rig, 0, 19, REJECT), ErrorCode::NONE);
    assert_eq!(dead_letters(&mut rig), Vec::from_iter((0..20).map(|it| it.to_string())));
}

#[test]
fn the_topic_for_dead_letters_is_created_if_the_brokers_may() {
    let creating = |config: &mut WorldConfig| {
        _ = config.settings.set("errors.deadletterqueue.auto.create.topics.enable", "true").unwrap();
    };
    let (mut rig, mut a) = (queue_with(creating, 1, &[DEAD_LETTERS]), Member::new("a"));
    a.take(&mut rig);
    assert_eq!(a.mark(&mut rig, 0, 0, REJECT), ErrorCode::NONE);
    rig.ctl("advance 100ms");
    assert_eq!(dead_letters(&mut rig), ["0"]);
}
