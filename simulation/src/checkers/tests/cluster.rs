//! The checkers of the nodes' inner state.

use mootlog_metadata::record::BeginTransactionRecord;

use super::*;
use crate::checkers::committed_truncated::CommittedTruncated;
use crate::checkers::diverged_replicas::DivergedReplicas;
use crate::checkers::early_deletion::EarlyDeletion;
use crate::checkers::epoch_order::EpochOrder;
use crate::checkers::isr_complete::IsrComplete;
use crate::checkers::leader_epoch::LeaderEpochs;
use crate::checkers::log_integrity::LogIntegrity;
use crate::checkers::metadata_image::{MetadataImages, true_image};
use crate::checkers::partition_state::PartitionStates;
use crate::checkers::producer_state::ProducerStates;
use crate::checkers::stalled_watermark::StalledWatermark;
use crate::checkers::unjustified_loss::UnjustifiedLoss;
use crate::checkers::watermarks::Watermarks;

#[test]
fn only_a_new_leader_epoch_moves_its_start_or_resets_the_followers() {
    tells_apart(
        || LeaderEpochs,
        |rig, bad| {
            rig.append(1, "tea");
            rig.lead(1, (!bad).into());
        },
    );
    tells_apart(
        || LeaderEpochs,
        |rig, bad| {
            rig.touch_leader(1, |leading| leading.followers[0].1 = Offset::ZERO);
            rig.lead(1, (!bad).into());
        },
    );
}

#[test]
fn a_partition_epoch_may_repeat_and_may_not_fall() {
    tells_apart(
        || EpochOrder,
        |rig, bad| {
            rig.touch(1, |view| view.partition_epoch = PartitionEpoch(2));
            rig.touch(1, |view| view.partition_epoch = PartitionEpoch(2 - i32::from(bad)));
        },
    );
}

#[test]
fn a_leader_caches_its_epoch_and_a_follower_fetches_in_its_own() {
    tells_apart(
        || EpochOrder,
        |rig, bad| rig.touch(if bad { 1 } else { 2 }, |view| view.cached_epoch = None),
    );
    tells_apart(
        || EpochOrder,
        |rig, bad| {
            rig.touch(2, |view| {
                (view.leader_epoch, view.fetcher) = (LeaderEpoch(1), view.fetcher.filter(|_| bad))
            });
        },
    );
}

#[test]
fn a_replica_may_lack_committed_records_only_outside_the_isr() {
    tells_apart(
        || IsrComplete,
        |rig, bad| {
            (!bad).then(|| rig.commit(change().with_isr([NodeId(1)])));
            rig.commit_alone("tea");
        },
    );
    tells_apart(
        || IsrComplete,
        |rig, bad| {
            rig.commit(change().with_isr([NodeId(1)]));
            rig.commit_alone("tea");
            (!bad).then(|| rig.append(2, "tea"));
            rig.commit(change().with_isr([1, 2].map(NodeId)));
        },
    );
}

#[test]
fn a_follower_may_cut_off_only_what_is_not_committed() {
    tells_apart(
        || CommittedTruncated,
        |rig, bad| {
            rig.replicate("tea");
            rig.append(1, "milk");
            rig.append(2, "milk");
            rig.truncate(2, (!bad).into());
        },
    );
}

#[test]
fn replicas_may_differ_only_above_the_high_watermark() {
    tells_apart(
        || DivergedReplicas,
        |rig, bad| {
            rig.append(1, "tea");
            rig.lead(2, 1);
            rig.append(2, "milk");
            rig.raise(2, 1);
            rig.touch(1, |view| (view.leading, view.high_watermark) = (None, Offset(bad.into())));
        },
    );
    tells_apart(
        || DivergedReplicas,
        |rig, bad| {
            if bad {
                rig.commit_alone("tea")
            } else {
                rig.replicate("tea")
            }
            rig.end();
        },
    );
}

#[test]
fn a_high_watermark_stays_in_the_log_and_falls_only_on_a_follower() {
    tells_apart(Watermarks::default, |rig, bad| {
        rig.replicate("tea");
        rig.touch(2, |view| (view.log_start, view.high_watermark) = (Offset(1), Offset((!bad).into())));
    });
    tells_apart(Watermarks::default, |rig, bad| {
        rig.replicate("tea");
        rig.raise(2, 1);
        rig.raise(if bad { 1 } else { 2 }, 0);
    });
}

#[test]
fn nothing_commits_below_the_minimum_isr() {
    tells_apart(Watermarks::default, |rig, bad| {
        rig.touch_leader(1, |leading| leading.min_isr = 2 + usize::from(bad));
        rig.replicate("tea");
    });
}

#[test]
fn a_leader_waits_for_a_follower_outside_the_isr_only_if_it_could_join() {
    let applied_up_to_fencing = || StalledWatermark { applied: [(NodeId(1), Offset(7))].into() };
    tells_apart(applied_up_to_fencing, |rig, bad| {
        rig.commit(BrokerChangeRecord::fencing(NodeId(2), BrokerEpoch::ZERO, bad));
        rig.append(1, "tea");
        rig.touch_leader(1, |leading| {
            [&mut leading.isr, &mut leading.maximal_isr].into_iter().for_each(|isr| isr.truncate(1))
        });
    });
}

#[test]
fn only_an_active_broker_joins_an_isr() {
    tells_apart(
        || PartitionStates,
        |rig, bad| {
            rig.commit(change().with_isr([NodeId(1)]));
            rig.commit(BrokerChangeRecord::fencing(NodeId(2), BrokerEpoch::ZERO, bad));
            rig.commit(change().with_isr([1, 2].map(NodeId)));
        },
    );
    tells_apart(
        || PartitionStates,
        |rig, bad| rig.commit(change().with_isr([NodeId(if bad { 2 } else { 1 })])),
    );
}

#[test]
fn a_broker_publishes_the_logs_image_and_has_its_replicas() {
    rejects(MetadataImages::default(), |rig| {
        let (broker, old) = (NodeId(1), rig.ledger.image().clone());
        rig.commit(change().with_isr([broker]));
        let new = rig.ledger.image().clone();
        let compare =
            |image, has_replica| MetadataImages::default().compare(broker, &new, image, |_| has_replica);
        assert_eq!(
            [(&new, true), (&old, true), (&new, false)].map(|it| compare(it.0, it.1).is_ok()),
            [true, false, false]
        );

        rig.commit(BeginTransactionRecord::default());
        rig.commit(change().with_isr([1, 2].map(NodeId)));
        assert!(true_image(&rig.ledger, broker, new.end_offset()).is_ok());
        assert!(true_image(&rig.ledger, broker, new.end_offset() + 2).is_err());
    });
}

#[test]
fn a_follower_holds_only_what_its_leader_wrote() {
    tells_apart(
        || LogIntegrity,
        |rig, bad| {
            rig.append(1, "tea");
            rig.append(2, if bad { "milk" } else { "tea" });
        },
    );
    tells_apart(|| LogIntegrity, |rig, bad| rig.append(if bad { 2 } else { 1 }, "tea"));
}

#[test]
fn a_restart_forgets_only_the_producers_that_have_expired() {
    tells_apart(
        || ProducerStates,
        |rig, bad| {
            rig.replicate("tea");
            rig.ledger.broker_ended(NodeId(2));
            rig.hints.expiry.producers = WallTime(WRITTEN_AT.0 - i64::from(bad));
            rig.touch(2, |_| {});
        },
    );
}

#[test]
fn no_batch_with_a_bad_checksum_is_stored() {
    tells_apart(
        || LogIntegrity,
        |rig, bad| {
            let mut bytes = rig.batch(1, "tea").bytes().to_vec();
            bytes[34] ^= u8::from(bad);
            rig.store(1, Batch::parse(bytes.into()).unwrap());
        },
    );
}

#[test]
fn a_record_is_deleted_only_once_it_has_expired() {
    tells_apart(
        || EarlyDeletion,
        |rig, bad| {
            rig.replicate("tea");
            rig.hints.expiry.records = WallTime(WRITTEN_AT.0 - i64::from(bad));
            rig.touch(1, |view| view.log_start = Offset(1));
        },
    );
}

#[test]
fn an_unasked_unclean_election_loses_records_only_on_a_hurt_disk() {
    tells_apart(UnjustifiedLoss::default, |rig, bad| {
        rig.ledger.hurt.insert(NodeId(if bad { 1 } else { 2 }));
        rig.commit_alone("tea");
        rig.elect_uncleanly();
    });
}

#[test]
fn without_elr_the_last_replica_in_sync_lacks_records_only_on_a_hurt_disk() {
    tells_apart(
        || IsrComplete,
        |rig, bad| {
            rig.ledger.hurt.insert(NodeId(if bad { 2 } else { 1 }));
            rig.replicate("tea");
            rig.commit(change().with_leader(NodeId::NONE).with_isr([NodeId(1)]));
            rig.truncate(1, 0);
            rig.commit(change().with_leader(NodeId(1)));
            rig.lead(1, 2);
        },
    );
}

#[test]
fn a_hurt_disk_excuses_no_member_of_an_isr_that_has_a_leader() {
    assert!(rejects(IsrComplete, |rig| {
        rig.ledger.hurt.insert(NodeId(2));
        rig.commit_alone("tea");
    }));
}

#[test]
fn only_a_leader_of_an_old_release_commits_below_the_minimum_isr() {
    for (old_broker, is_rejected) in [(1, false), (2, true)] {
        let checker = Watermarks { old_brokers: [NodeId(old_broker)].into() };
        let history = |rig: &mut Rig| {
            rig.touch_leader(1, |leading| leading.min_isr = 3);
            rig.replicate("tea");
        };
        assert_eq!(rejects(checker, history), is_rejected);
    }
}
