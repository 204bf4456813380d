//! Each excuse of a partition's checkers covers its own case, and not the one beside it.

use mootlog_base::TopicPartition;
use mootlog_metadata::ConfigResource;
use mootlog_metadata::record::{ConfigRecord, RemoveTopicRecord};
use mootlog_storage::Marker;

use super::*;
use crate::checkers::committed_truncated::CommittedTruncated;
use crate::checkers::diverged_replicas::DivergedReplicas;
use crate::checkers::duplicate::Duplicate;
use crate::checkers::early_deletion::EarlyDeletion;
use crate::checkers::inconsistent_offsets::InconsistentOffsets;
use crate::checkers::isr_complete::IsrComplete;
use crate::checkers::latest_offset::LatestOffset;
use crate::checkers::log_integrity::LogIntegrity;
use crate::checkers::lost_write::LostWrite;
use crate::checkers::nonmonotonic_send::NonmonotonicSend;
use crate::checkers::poll_skip::PollSkip;
use crate::checkers::premature_ack::PrematureAck;
use crate::checkers::producer_state::ProducerStates;
use crate::checkers::unjustified_loss::UnjustifiedLoss;
use crate::checkers::unseen::Unseen;
use crate::checkers::watermarks::Watermarks;

fn start_at(rig: &mut Rig, broker: i32, start: i64) {
    rig.touch(broker, |view| view.log_start = Offset(start));
}

#[test]
fn a_deletion_outlasts_the_leaders_replica_but_not_the_records_that_an_unclean_election_takes() {
    let mut rig = rig_of("orders", PrematureAck);
    let deleted_end = |rig: &Rig| rig.ledger.partition(ORDERS).unwrap().deleted_end();
    rig.replicate("tea");
    rig.commit_alone("milk");
    start_at(&mut rig, 1, 2);
    rig.logs.remove(&1);
    rig.touch(1, |view| (view.leading, view.log_start, view.log_end) = (None, Offset::ZERO, Offset::ZERO));
    assert_eq!(deleted_end(&rig), Offset(2));
    rig.elect_uncleanly();
    assert_eq!(deleted_end(&rig), Offset(1));
}

#[test]
fn an_unclean_leader_commits_its_own_history_even_if_another_has_been_elected_since() {
    tells_apart(
        || PrematureAck,
        |rig, bad| {
            rig.commit_alone("tea");
            for leader in [2, 1].map(NodeId) {
                let mut record = change().with_leader(leader).with_isr([leader]);
                record.recovering = Some(true);
                rig.commit(record);
            }
            rig.lead(2, 1);
            rig.append(2, "milk");
            rig.raise(2, (!bad).into());
            rig.ack("milk", Acks::All, 0);
        },
    );
}

#[test]
fn an_unclean_election_excuses_deleting_only_what_had_expired_before_it() {
    tells_apart(
        || EarlyDeletion,
        |rig, bad| {
            rig.commit_alone("tea");
            rig.elect_uncleanly();
            rig.hints.expiry.records = WallTime(WRITTEN_AT.0 - i64::from(bad));
            start_at(rig, 1, 1);
        },
    );
    // What the unclean leader writes is judged as if there had been no such election.
    tells_apart(
        || EarlyDeletion,
        |rig, bad| {
            rig.elect_uncleanly();
            rig.append(2, "milk");
            rig.raise(2, 1);
            rig.hints.expiry.records = WallTime(WRITTEN_AT.0 - i64::from(bad));
            start_at(rig, 2, 1);
        },
    );
}

#[test]
fn a_record_that_has_not_expired_goes_only_by_request_or_by_compaction() {
    tells_apart(
        || EarlyDeletion,
        |rig, bad| {
            rig.replicate("tea");
            rig.fact(Fact::Trimming(TopicPartition::new("orders", i32::from(bad))));
            start_at(rig, 1, 1);
        },
    );
    tells_apart(
        || EarlyDeletion,
        |rig, bad| {
            rig.replicate("tea");
            rig.commit_batch(record(if bad { b"other" } else { b"k" }, Some("milk")), true);
            rig.compact();
            start_at(rig, 1, 1);
        },
    );
}

#[test]
fn a_batch_is_as_old_as_the_records_that_compaction_must_keep() {
    tells_apart(
        || EarlyDeletion,
        |rig, bad| {
            let young = WallTime(WRITTEN_AT.0 + 1);
            rig.commit_batch(record(b"old", Some("tea")).record(young, Some(b"k"), Some(b"milk")), true);
            rig.commit_batch(record(if bad { b"other" } else { b"k" }, Some("sugar")), true);
            rig.compact();
            rig.hints.expiry.records = WRITTEN_AT;
            start_at(rig, 1, 2);
        },
    );
}

#[test]
fn an_unclean_election_excuses_skipping_only_a_record_whose_successor_it_lost() {
    tells_apart(
        || PollSkip,
        |rig, bad| {
            rig.replicate("tea");
            rig.commit_batch(record(if bad { b"other" } else { b"k" }, Some("milk")), false);
            rig.compact();
            rig.elect_uncleanly();
            rig.poll(1, &[]);
        },
    );
}

#[test]
fn compaction_excuses_skipping_a_tombstone_and_an_aborted_record_but_no_committed_one() {
    tells_apart(
        || PollSkip,
        |rig, bad| {
            rig.commit_batch(record(b"k", bad.then_some("tea")), true);
            rig.compact();
            rig.poll(1, &[]);
        },
    );
    tells_apart(
        || PollSkip,
        |rig, bad| {
            let (marker, epoch) = (if bad { Marker::Commit } else { Marker::Abort }, ProducerEpoch::ZERO);
            let batch = BatchBuilder::new().producer(PRODUCER, epoch, 0).transactional();
            rig.commit_batch(batch.record(WRITTEN_AT, Some(b"k"), Some(b"tea")), true);
            rig.commit_batch(
                BatchBuilder::marker(marker, PRODUCER, epoch, LeaderEpoch::ZERO, WRITTEN_AT),
                true,
            );
            rig.compact();
            rig.poll(2, &[]);
        },
    );
}

#[test]
fn a_poll_is_excused_only_if_a_leader_from_before_the_unclean_election_served_it() {
    tells_apart(
        || PollSkip,
        |rig, bad| {
            rig.replicate("tea");
            rig.elect_uncleanly();
            rig.fact(Fact::Polled(
                Poll::new(ORDERS, Offset(0), Offset(1), Vec::new()).in_epoch(LeaderEpoch(bad.into())),
            ));
        },
    );
}

#[test]
fn compaction_excuses_a_gap_and_a_rewritten_batch_but_not_another_value() {
    tells_apart(LostWrite::default, |rig, bad| {
        rig.ack("tea", Acks::All, 0);
        rig.compact();
        rig.poll(1, if bad { &[(0, "milk")] } else { &[] });
    });
    tells_apart(
        || LogIntegrity,
        |rig, bad| {
            rig.append(1, "tea");
            (!bad).then(|| rig.compact());
            rig.append(2, "");
        },
    );
}

#[test]
fn an_unclean_election_excuses_only_the_very_value_that_it_lost() {
    let history = |rig: &mut Rig, bad| {
        rig.commit_alone("tea");
        rig.elect_uncleanly();
        if bad { "milk" } else { "tea" }
    };
    tells_apart(
        || InconsistentOffsets,
        |rig, bad| {
            let value = history(rig, bad);
            rig.poll(1, &[(0, value)]);
        },
    );
    let acknowledge = |rig: &mut Rig, bad| {
        let value = history(rig, bad);
        rig.ack(value, Acks::All, 0);
        rig.end();
    };
    tells_apart(|| PrematureAck, acknowledge);
    tells_apart(Unseen::default, acknowledge);
}

#[test]
fn only_a_history_from_before_an_unclean_election_may_be_truncated_or_differ() {
    tells_apart(
        || CommittedTruncated,
        |rig, bad| {
            rig.commit_alone("tea");
            rig.elect_uncleanly();
            rig.append(2, "milk");
            rig.raise(2, 1);
            rig.truncate(if bad { 2 } else { 1 }, 0);
        },
    );
    tells_apart(
        || DivergedReplicas,
        |rig, bad| {
            rig.commit_alone("tea");
            rig.elect_uncleanly();
            rig.touch(1, |view| (view.leading, view.leader_epoch) = (None, LeaderEpoch(1)));
            bad.then(|| rig.append(1, "milk"));
        },
    );
}

#[test]
fn a_follower_in_an_old_epoch_may_cut_off_only_what_a_later_leader_has_committed() {
    let commit_in_epoch_1 = |rig: &mut Rig| {
        rig.commit(change().with_leader(NodeId(1)));
        rig.lead(1, 1);
        rig.raise(1, 2);
    };
    let begin = |rig: &mut Rig| {
        rig.replicate("tea");
        [1, 2].into_iter().for_each(|broker| rig.append(broker, "milk"));
        commit_in_epoch_1(rig);
    };
    tells_apart(
        || CommittedTruncated,
        |rig, bad| {
            begin(rig);
            rig.truncate(2, (!bad).into());
        },
    );
    tells_apart(
        || CommittedTruncated,
        |rig, bad| {
            begin(rig);
            rig.touch(2, |view| view.leader_epoch = LeaderEpoch(bad.into()));
            rig.truncate(2, 1);
        },
    );
}

#[test]
fn a_high_watermark_may_stand_over_missing_records_only_in_a_log_that_retention_has_emptied() {
    tells_apart(
        || CommittedTruncated,
        |rig, bad| {
            rig.elect_uncleanly();
            rig.append(2, "milk");
            rig.raise(2, 1);
            start_at(rig, 2, (!bad).into());
            rig.truncate(2, 0);
        },
    );
}

#[test]
fn a_high_watermark_may_lie_inside_a_batch_only_after_an_unclean_election() {
    tells_apart(
        || IsrComplete,
        |rig, bad| {
            let leader = if bad { 1 } else { 2 };
            if bad {
                rig.commit(change().with_isr([NodeId(1)]));
            } else {
                rig.elect_uncleanly();
            }
            rig.append(leader, "milk");
            let batch = BatchBuilder::new().stamped(Offset(1), rig.views[&leader].leader_epoch);
            let batch = (0..2).fold(batch, |batch, _| batch.record(WRITTEN_AT, None, Some(b"tea")));
            rig.store(leader, Batch::parse(batch.build()).unwrap());
            rig.raise(leader, 2);
        },
    );
}

#[test]
fn an_isr_may_lack_committed_records_only_after_an_unclean_election() {
    tells_apart(
        || IsrComplete,
        |rig, bad| {
            rig.commit(change().with_isr([NodeId(1)]));
            rig.commit_alone("tea");
            let mut election = change().with_leader(NodeId(2)).with_isr([NodeId(2)]);
            election.recovering = Some(!bad);
            rig.commit(election);
        },
    );
}

#[test]
fn only_a_new_topic_of_the_same_name_excuses_a_lower_latest_offset() {
    tells_apart(
        || LatestOffset,
        |rig, bad| {
            rig.replicate("tea");
            rig.commit(RemoveTopicRecord::new(ORDERS.topic));
            let new = PartitionId::new(TopicId(Uuid::from_u128(8)), 0);
            rig.commit(TopicRecord::new(if bad { "events" } else { "orders" }, new.topic));
            rig.commit(PartitionRecord::new(new, [NodeId(1)]));
            rig.fact(Fact::Latest(ORDERS, LeaderEpoch(1), Offset::ZERO));
        },
    );
}

#[test]
fn a_producer_is_forgotten_only_with_the_records_that_it_rested_on() {
    tells_apart(Duplicate::default, |rig, bad| {
        let write = rig.send("tea", Acks::All, Some(PRODUCER));
        rig.fact(Fact::Sent(write));
        rig.replicate("tea");
        start_at(rig, if bad { 2 } else { 1 }, 1);
        rig.replicate("tea");
    });
    tells_apart(NonmonotonicSend::default, |rig, bad| {
        ["tea", "milk"].into_iter().for_each(|value| _ = rig.send(value, Acks::All, Some(PRODUCER)));
        rig.replicate("milk");
        start_at(rig, if bad { 2 } else { 1 }, 1);
        rig.replicate("tea");
    });
    tells_apart(
        || ProducerStates,
        |rig, bad| {
            rig.replicate("tea");
            start_at(rig, if bad { 1 } else { 2 }, 1);
            rig.ledger.broker_ended(NodeId(2));
            start_at(rig, 2, 0);
        },
    );
}

#[test]
fn a_short_isr_may_commit_only_if_a_partition_epoch_was_missed() {
    tells_apart(Watermarks::default, |rig, bad| {
        rig.touch_leader(1, |leading| leading.min_isr = 3);
        rig.append(1, "tea");
        rig.touch(1, |view| {
            (view.high_watermark, view.partition_epoch) = (Offset(1), PartitionEpoch(2 - i32::from(bad)))
        });
    });
}

#[test]
fn only_its_own_topics_setting_allows_an_unclean_election_to_lose_records() {
    tells_apart(UnjustifiedLoss::default, |rig, bad| {
        let topic = ConfigResource::Topic(if bad { "events" } else { "orders" }.into());
        rig.commit(ConfigRecord::new(&topic, "unclean.leader.election.enable", Some("true".into())));
        rig.commit_alone("tea");
        rig.elect_uncleanly();
    });
}

#[test]
fn only_a_throttled_replica_that_catches_up_earns_the_recovery_more_time() {
    let has_shrunk = |throttled: &str, is_copied: bool| {
        let mut rig = rig_of("orders", PrematureAck);
        let topic = ConfigResource::Topic("orders".into());
        rig.commit(ConfigRecord::new(
            &topic,
            "leader.replication.throttled.replicas",
            Some(throttled.into()),
        ));
        rig.commit(change().with_isr([NodeId(1)]));
        rig.commit_alone("tea");
        let before = rig.ledger.throttled_backlog();
        if is_copied {
            rig.append(2, "tea");
        }
        rig.ledger.throttled_backlog() < before
    };
    assert_eq!([has_shrunk("*", true), has_shrunk("*", false), has_shrunk("", true)], [true, false, false]);
}
