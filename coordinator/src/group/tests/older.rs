//! Where the coordinator of Kafka 3.9 differs from the later one.

use bytes::Bytes;

use super::*;

/// What `act` returns under the older coordinator, and under the newer.
fn under_both<T>(act: impl Fn(&mut Rig) -> T) -> [T; 2] {
    [Release::V3_9, Release::V4_0].map(|release| act(&mut Rig::of(release, &[])))
}

#[test]
fn an_empty_group_goes_with_its_last_offset() {
    let states = under_both(|rig| {
        rig.commit(ANONYMOUS, 5);
        rig.delete_offset();
        rig.state()
    });
    assert_eq!(states, ["Dead", "Empty 0 of 0"]);
}

#[test]
fn the_deletion_of_any_topic_takes_the_unused_groups_with_it() {
    let exists = |has_offset| {
        under_both(move |rig| {
            rig.create_topic("other", 1);
            rig.pending_member();
            if has_offset {
                rig.commit(ANONYMOUS, 5);
            }
            rig.delete_topic("other");
            rig.summary().is_some()
        })
    };
    assert_eq!([false, true].map(exists), [[false, true], [true, true]]);
}

#[test]
fn a_pending_member_leaves_without_a_rebalance() {
    let answers = under_both(|rig| {
        let joined = rig.form(join(""), Bytes::new());
        let pending = rig.pending_member();
        rig.ask(5, leave(&pending));
        rig.heartbeat(member(&joined))
    });
    assert_eq!(answers, [NONE, ErrorCode::REBALANCE_IN_PROGRESS]);
}

#[test]
fn a_group_without_a_generation_is_not_written() {
    let survives = under_both(|rig| {
        rig.pending_member();
        rig.fail_over();
        rig.summary().is_some()
    });
    assert_eq!(survives, [false, true]);
}

#[test]
fn a_transactions_commit_creates_the_group_before_it_is_judged() {
    let codes = under_both(|rig| {
        rig.coordinator.expect_txn_offsets(&mut rig.host, "g");
        ErrorCode(rig.ask(3, txn_commit(7, ("m", 1), 5)).topics[0].partitions[0].error_code)
    });
    assert_eq!(codes, [ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::ILLEGAL_GENERATION]);
}
