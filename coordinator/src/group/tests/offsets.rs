//! Commits, transactions and expiry.

use bytes::Bytes;

use super::*;

#[test]
fn neither_a_commit_nor_a_read_of_it_is_answered_before_it_has_committed() {
    let mut rig = Rig::new();
    let (write, read) = (rig.send(9, commit(ANONYMOUS, 5)), rig.send(7, fetch()));
    assert!(rig.host.replies.is_empty());
    rig.end_waits(Err(ErrorCode::REQUEST_TIMED_OUT));
    let written = rig.reply::<OffsetCommitRequest>(write).unwrap().topics[0].partitions[0].error_code;
    let read = rig.reply::<OffsetFetchRequest>(read).unwrap().error_code;
    assert_eq!([written, read].map(ErrorCode), [ErrorCode::COORDINATOR_NOT_AVAILABLE; 2]);

    assert_eq!(rig.fetch(false), Ok(5));
    let settled = rig.send(7, fetch());
    assert!(rig.reply::<OffsetFetchRequest>(settled).is_some());
    rig.fail_over();
    let just_loaded = rig.send(7, fetch());
    assert!(rig.reply::<OffsetFetchRequest>(just_loaded).is_none());
}

#[test]
fn only_the_present_generation_commits() {
    let mut rig = Rig::new();
    let joined = rig.form(join(""), Bytes::new());
    assert_eq!(rig.commit(member(&joined), 1), NONE);
    assert_eq!(rig.commit((&joined.member_id, 0), 2), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(rig.commit(ANONYMOUS, 3), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(rig.fetch(false), Ok(1));
}

#[test]
fn offsets_in_a_transaction_share_its_fate_across_a_fail_over() {
    for (committed, expected) in [(true, 5), (false, 2)] {
        let mut rig = Rig::new();
        rig.commit(ANONYMOUS, 2);
        rig.ask(5, txn_commit(7, ANONYMOUS, 5));
        rig.fail_over();
        assert_eq!((rig.fetch(false), rig.fetch(true)), (Ok(2), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT)));
        rig.end_transaction(7, committed);
        assert_eq!(rig.fetch(true), Ok(expected));
        rig.fail_over();
        assert_eq!(rig.fetch(true), Ok(expected));
    }
}

#[test]
fn a_transaction_does_not_overwrite_a_later_commit() {
    let mut rig = Rig::new();
    rig.ask(5, txn_commit(7, ANONYMOUS, 5));
    rig.commit(ANONYMOUS, 3);
    rig.end_transaction(7, true);
    assert_eq!(rig.fetch(true), Ok(3));
}

#[test]
fn retention_counts_from_when_the_last_member_left_and_follows_the_wall_clock() {
    let mut rig = Rig::new();
    let joined = rig.form(join(""), Bytes::new());
    rig.commit(member(&joined), 5);
    rig.jump_wall_clock(30 * DAY);
    assert_eq!(rig.heartbeat(member(&joined)), NONE);
    rig.ask(5, leave(&joined.member_id));
    rig.jump_wall_clock(6 * DAY);
    rig.fail_over();
    assert_eq!(rig.fetch(false), Ok(5));
    rig.jump_wall_clock(DAY);
    assert_eq!((rig.fetch(false), rig.state().as_str()), (Ok(-1), "Dead"));
    rig.compact();
    assert_eq!((rig.host.log.len(), rig.coordinator.next_deadline()), (0, None));
}

#[test]
fn a_commit_can_bring_its_own_retention_but_a_pending_one_holds_it_up() {
    let mut rig = Rig::new();
    rig.ask(2, commit(ANONYMOUS, 5).with_retention_time_ms(1000));
    rig.ask(5, txn_commit(7, ANONYMOUS, 6));
    rig.advance(600 * SECOND);
    assert_eq!(rig.fetch(false), Ok(5));
    rig.end_transaction(7, false);
    rig.advance(600 * SECOND);
    assert_eq!(rig.fetch(false), Ok(-1));
}

#[test]
fn a_re_created_topic_inherits_no_offsets() {
    let mut rig = Rig::new();
    rig.commit(ANONYMOUS, 5);
    rig.ask(5, txn_commit(7, ANONYMOUS, 6));
    rig.delete_topic("x");
    rig.create_topic("x", 1);
    rig.end_transaction(7, true);
    assert_eq!(rig.fetch(true), Ok(-1));
    rig.fail_over();
    assert_eq!(rig.fetch(true), Ok(-1));
}

#[test]
fn a_topic_deleted_while_nobody_could_write_takes_its_offsets_all_the_same() {
    let mut rig = Rig::new();
    rig.commit(ANONYMOUS, 5);
    rig.host.refuse_appends = Some(ErrorCode::NOT_ENOUGH_REPLICAS);
    rig.delete_topic("x");
    rig.create_topic("x", 1);
    assert_eq!(rig.fetch(false), Ok(-1));
    rig.host.refuse_appends = None;
    rig.fail_over();
    assert_eq!(rig.summary().unwrap().offsets, []);
}

#[test]
fn deleting_a_group_leaves_nothing_for_compaction_to_keep() {
    let mut rig = Rig::new();
    let mut a = Consumer(Consumer::new("a").0.with_subscribed_topic_regex(Some(".*".into())));
    a.heartbeat(&mut rig);
    rig.commit(("a", 1), 5);
    let refused = ErrorCode(rig.ask(0, delete_offset()).topics[0].partitions[0].error_code);
    assert_eq!(refused, ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC);
    assert_eq!(ErrorCode(rig.ask(2, delete_group()).results[0].error_code), ErrorCode::NON_EMPTY_GROUP);
    a.at(-1).heartbeat(&mut rig);
    assert_eq!(rig.ask(2, delete_group()).results[0].error_code, 0);
    rig.compact();
    assert_eq!(rig.host.log, []);
}

#[test]
fn a_reply_has_a_limit_however_often_a_request_repeats_itself() {
    let mut rig = Rig::new();
    let mut request = commit(ANONYMOUS, 5);
    request.topics[0].partitions[0].committed_metadata = Some(text("m".repeat(4096)));
    rig.ask(9, request);
    let mut request = fetch();
    request.topics.as_mut().unwrap()[0].partition_indexes = vec![0; 30_000];
    assert_eq!(ErrorCode(rig.ask(7, request).error_code), ErrorCode::INVALID_REQUEST);
}

#[test]
fn metadata_is_limited_in_characters_and_even_a_refused_commit_creates_the_group() {
    let mut rig = Rig::new();
    for (metadata, error) in
        [("é".repeat(4097), ErrorCode::OFFSET_METADATA_TOO_LARGE), ("é".repeat(4096), NONE)]
    {
        let mut request = commit(ANONYMOUS, 5);
        request.topics[0].partitions[0].committed_metadata = Some(text(metadata));
        assert_eq!(ErrorCode(rig.ask(9, request).topics[0].partitions[0].error_code), error);
        assert_eq!(rig.state(), "Empty 0 of 0");
    }
}

#[test]
fn a_commit_of_unknown_partitions_reaches_neither_the_group_nor_the_transaction() {
    let mut rig = Rig::new();
    let mut request = txn_commit(1, ANONYMOUS, 5);
    let partition = |rig: &Rig, request: &_| rig.coordinator.txn_offsets_partition(rig.host.image(), request);
    assert_eq!(partition(&rig, &request), Ok(SHARD));
    request.group_id = text("").into();
    assert_eq!(partition(&rig, &request), Err(ErrorCode::INVALID_GROUP_ID));
    rig.delete_topic("x");
    assert_eq!(partition(&rig, &request), Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!((rig.commit(ANONYMOUS, 5), rig.summary()), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None));
}

#[test]
fn a_fetch_of_stable_offsets_that_times_out_is_sent_to_find_the_coordinator() {
    let mut rig = Rig::new();
    rig.send(9, commit(ANONYMOUS, 5));
    let read = rig.send(7, fetch().with_require_stable(true));
    rig.end_waits(Err(ErrorCode::REQUEST_TIMED_OUT));
    assert_eq!(
        ErrorCode(rig.reply::<OffsetFetchRequest>(read).unwrap().error_code),
        ErrorCode::NOT_COORDINATOR
    );
}

#[test]
fn a_producer_without_an_id_leaves_no_offsets_pending_even_if_nothing_verifies_it() {
    let mut rig = Rig::new();
    let reply = rig.ask(3, txn_commit(-1, ANONYMOUS, 5));
    assert_eq!(reply.topics[0].partitions[0].error_code, ErrorCode::INVALID_PRODUCER_ID_MAPPING.0);
    assert_eq!(rig.fetch(true), Ok(-1));
}
