//! The checkers of what clients see.

use mootlog_base::ErrorCode;

use super::*;
use crate::checkers::aborted_read::AbortedRead;
use crate::checkers::coordinators::copied_once::CopiedOnce;
use crate::checkers::duplicate::Duplicate;
use crate::checkers::inconsistent_offsets::InconsistentOffsets;
use crate::checkers::latest_offset::LatestOffset;
use crate::checkers::lost_write::LostWrite;
use crate::checkers::nonmonotonic_poll::NonmonotonicPoll;
use crate::checkers::nonmonotonic_send::NonmonotonicSend;
use crate::checkers::poll_skip::PollSkip;
use crate::checkers::premature_ack::PrematureAck;
use crate::checkers::refused_producer::RefusedProducer;
use crate::checkers::unseen::Unseen;

#[test]
fn a_write_may_be_lost_under_acks_1_and_not_under_acks_all() {
    tells_apart(LostWrite::default, |rig, bad| {
        rig.ack("tea", if bad { Acks::All } else { Acks::Leader }, 0);
        rig.poll(2, &[(1, "milk")]);
    });
}

#[test]
fn an_unclean_election_excuses_only_the_writes_that_it_cost() {
    tells_apart(LostWrite::default, |rig, bad| {
        rig.replicate("tea");
        rig.ack("tea", Acks::All, 0);
        rig.commit_alone("milk");
        rig.ack("milk", Acks::All, 1);
        rig.elect_uncleanly();
        rig.poll(2, if bad { &[(1, "sugar")] } else { &[(0, "tea"), (1, "sugar")] });
    });
}

#[test]
fn a_retry_may_double_a_write_unless_it_is_idempotent() {
    tells_apart(Duplicate::default, |rig, bad| {
        let write = rig.send("tea", Acks::All, bad.then_some(PRODUCER));
        rig.fact(Fact::Sent(write));
        rig.replicate("tea");
        rig.replicate("tea");
    });
}

#[test]
fn a_write_is_not_committed_more_often_than_it_was_sent() {
    tells_apart(Duplicate::default, |rig, bad| {
        let write = rig.send("tea", Acks::All, None);
        (!bad).then(|| rig.fact(Fact::Sent(write)));
        rig.replicate("tea");
        rig.replicate("tea");
    });
}

#[test]
fn an_expired_producer_may_double_a_write() {
    tells_apart(Duplicate::default, |rig, bad| {
        let write = rig.send("tea", Acks::All, Some(PRODUCER));
        rig.fact(Fact::Sent(write));
        rig.replicate("tea");
        rig.hints.expiry.producers = WallTime(WRITTEN_AT.0 - i64::from(bad));
        rig.replicate("tea");
    });
}

#[test]
fn the_final_read_reaches_the_last_acknowledged_write() {
    tells_apart(Unseen::default, |rig, bad| {
        rig.ack("tea", Acks::All, 3);
        rig.fact(Fact::Audited(ORDERS, Offset::ZERO, Offset(if bad { 3 } else { 4 })));
        rig.end();
    });
}

#[test]
fn the_final_read_may_miss_only_what_is_acknowledged_after_it_began() {
    tells_apart(Unseen::default, |rig, bad| {
        let auditing = Fact::Auditing(mootlog_base::TopicPartition::new("orders", 0));
        if !bad {
            rig.fact(auditing.clone());
        }
        rig.ack("tea", Acks::All, 3);
        if bad {
            rig.fact(auditing);
        }
        rig.fact(Fact::Audited(ORDERS, Offset::ZERO, Offset(3)));
        rig.end();
    });
}

#[test]
fn a_write_in_doubt_may_be_committed_and_a_failed_one_may_not() {
    let fate = |bad| if bad { Fate::Failed } else { Fate::Unknown };
    tells_apart(AbortedRead::default, |rig, bad| {
        let write = rig.send("tea", Acks::All, None);
        rig.fact(Fact::Ended(write, fate(bad)));
        rig.replicate("tea");
    });
    tells_apart(AbortedRead::default, |rig, bad| {
        let write = rig.send("tea", Acks::All, None);
        rig.replicate("tea");
        rig.fact(Fact::Ended(write, fate(bad)));
    });
}

#[test]
fn a_consumer_is_shown_what_is_committed_and_nothing_else() {
    tells_apart(
        || InconsistentOffsets,
        |rig, bad| {
            rig.replicate("tea");
            rig.poll(1, &[(0, if bad { "milk" } else { "tea" })]);
        },
    );
    tells_apart(
        || InconsistentOffsets,
        |rig, bad| {
            if bad {
                rig.append(1, "tea")
            } else {
                rig.replicate("tea")
            }
            rig.poll(1, &[(0, "tea")]);
        },
    );
}

#[test]
fn a_poll_may_leave_gaps_and_may_not_go_back() {
    tells_apart(
        || NonmonotonicPoll,
        |rig, bad| rig.poll(9, &[(3, "tea"), (if bad { 3 } else { 8 }, "milk")]),
    );
}

#[test]
fn compaction_excuses_skipping_only_a_record_that_was_replaced() {
    tells_apart(
        || PollSkip,
        |rig, bad| {
            rig.replicate("tea");
            rig.hints.compacted = true;
            rig.replicate("milk");
            rig.poll(2, if bad { &[(0, "tea")] } else { &[(1, "milk")] });
        },
    );
}

#[test]
fn an_idempotent_producer_may_lose_a_write_and_may_not_reorder_two() {
    tells_apart(NonmonotonicSend::default, |rig, bad| {
        for value in ["tea", "milk", "sugar"] {
            rig.send(value, Acks::All, Some(PRODUCER));
        }
        rig.replicate("milk");
        rig.replicate(if bad { "tea" } else { "sugar" });
    });
}

#[test]
fn only_acks_all_must_wait_for_the_commit() {
    tells_apart(
        || PrematureAck,
        |rig, bad| {
            rig.append(1, "tea");
            rig.ack("tea", if bad { Acks::All } else { Acks::Leader }, 0);
        },
    );
}

#[test]
fn the_latest_offset_may_be_stale_only_from_a_stale_leader() {
    tells_apart(
        || LatestOffset,
        |rig, bad| {
            rig.replicate("tea");
            rig.fact(Fact::Latest(ORDERS, LeaderEpoch(bad.into()), Offset::ZERO));
        },
    );
}

#[test]
fn only_a_known_producer_is_refused_for_its_sequence() {
    tells_apart(
        || RefusedProducer,
        |rig, bad| {
            rig.append(1, "tea");
            let write = rig.send("milk", Acks::All, Some(if bad { PRODUCER.next() } else { PRODUCER }));
            rig.fact(Fact::Refused(write, ORDERS, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        },
    );
}

#[test]
fn a_copier_may_pass_over_only_what_was_deleted_when_it_came_to_it() {
    use crate::TransactionFact::{FoundDeleted, Reached};
    let history = |rig: &mut Rig, log_start, found: std::ops::Range<i64>| {
        ["tea", "toast"].into_iter().for_each(|value| rig.replicate(value));
        rig.touch(1, |view| view.log_start = Offset(log_start));
        rig.fact(Fact::Transaction(FoundDeleted(
            "group".into(),
            ORDERS,
            Offset(found.start)..Offset(found.end),
        )));
        rig.fact(Fact::Transaction(Reached("group".into(), ORDERS, Offset(2))));
        rig.end();
    };
    // It passes over a record that is still there.
    tells_apart(CopiedOnce::default, |rig, bad| history(rig, if bad { 1 } else { 2 }, 0..2));
    // It had already passed over a record, which has been deleted since.
    tells_apart(CopiedOnce::default, |rig, bad| history(rig, 2, i64::from(bad)..2));
}
