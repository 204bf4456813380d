//! KAFKA-13790 and its relatives: what an update may and may not disturb.

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionEpoch, Rng};
use mootlog_metadata::IsrAccepted;
use mootlog_metadata::record::PartitionChangeRecord;
use mootlog_replica::{FetcherAction, Outcome};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{ORDERS, Rig, elect, isr, nodes};

#[test]
fn an_update_in_the_same_leader_epoch_keeps_follower_progress() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.change(isr(&[0, 1]));
    rig.advance(1);
    rig.produce(0);
    let before = *rig.leadership(0).follower(NodeId(2)).unwrap();
    assert_eq!((before.log_end, before.caught_up_at), (Offset(1), Some(rig.now.mono)));

    let update = rig.commit(vec![isr(&[0]).into()]);
    let transition = rig.apply(0, &update).unwrap();
    assert!(!transition.followers_reset);
    assert_eq!(rig.replica(0).partition_epoch(), PartitionEpoch(2));
    assert_eq!(rig.leadership(0).follower(NodeId(2)), Some(&before));
}

#[test]
fn an_update_in_the_same_leader_epoch_keeps_the_epochs_start() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.produce(0);
    let [leader, ..] = rig.change(isr(&[0, 1]));
    assert!(!leader.unwrap().epoch_entry_written);
    assert_eq!(rig.leadership(0).epoch_start_offset(), Offset(0));
    assert_eq!(rig.epochs(0), [(0, 0)]);
}

#[test]
fn a_leader_ignores_an_older_partition_epoch() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.change(isr(&[0, 1]));
    assert_eq!(rig.apply(0, &rig.created.clone()).unwrap().outcome, Outcome::Stale);
    assert_eq!(rig.leadership(0).isr(), nodes(&[0, 1]));
    assert_eq!(rig.replica(0).partition_epoch(), PartitionEpoch(1));
}

#[test]
fn a_follower_is_not_restarted_by_an_older_or_an_equal_partition_epoch() {
    let mut rig = Rig::new(&[0, 1, 2]);
    let newest = rig.commit(vec![elect(2).into()]);
    rig.apply_everywhere(&newest);
    for update in [rig.created.clone(), newest] {
        assert_eq!(rig.apply(1, &update).unwrap().fetcher, FetcherAction::Kept);
        assert_eq!(rig.replica(1).fetcher(), Some((NodeId(2), LeaderEpoch(1))));
        assert_eq!(rig.replica(1).partition_epoch(), PartitionEpoch(1));
        assert_eq!(rig.deliver(), 0);
    }
}

#[test]
fn a_fetcher_outlives_an_isr_change_and_restarts_on_a_new_leader_epoch() {
    let mut rig = Rig::new(&[0, 1, 2]);
    let update = rig.commit(vec![isr(&[0, 1]).into()]);
    assert_eq!(rig.apply(1, &update).unwrap().fetcher, FetcherAction::Kept);
    assert_eq!(rig.deliver(), 0);

    let update = rig.commit(vec![elect(0).into()]);
    assert_eq!(rig.apply(1, &update).unwrap().fetcher, FetcherAction::Started);
    assert_eq!(rig.replica(1).fetcher(), Some((NodeId(0), LeaderEpoch(1))));
    assert_ne!(rig.deliver(), 0);
}

#[test]
fn a_new_leader_epoch_writes_an_entry_and_resets_the_followers() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.produce(0);
    let update = rig.commit(vec![elect(1).into()]);
    let transition = rig.apply(1, &update).unwrap();
    assert!(transition.epoch_entry_written && transition.followers_reset);
    assert_eq!(transition.fetcher, FetcherAction::Stopped);
    assert_eq!(rig.epochs(1), [(0, 0), (1, 1)]);
    assert!(rig.leadership(1).followers().iter().all(|follower| follower.log_end == Offset::NONE));
}

#[test]
fn a_leader_that_missed_an_epoch_forgets_its_followers_offsets() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.produce(0);
    let update = rig.commit(vec![elect(0).into()]);
    rig.apply(0, &update);
    assert_eq!(rig.leadership(0).follower(NodeId(1)).unwrap().log_end, Offset(1));
    let update = rig.commit(vec![elect(1).into(), elect(0).into()]);
    rig.apply(0, &update);
    assert_eq!(rig.leadership(0).follower(NodeId(1)).unwrap().log_end, Offset::NONE);
}

#[test]
fn a_pending_change_survives_the_record_of_the_state_that_it_started_from() {
    let mut rig = Rig::new(&[0, 1, 2]);
    rig.change(isr(&[0]));
    // The reply to the first addition overtakes its record, and the second addition is proposed.
    let first = rig.proposals.pop().unwrap();
    let accepted = IsrAccepted::new(LeaderEpoch(0), PartitionEpoch(2), &nodes(&[0, 1]));
    rig.managers[0].isr_answered(first, Ok(accepted), rig.now);
    rig.deliver();
    rig.change(isr(&[0, 1]));
    assert!(rig.leadership(0).may_be_in_sync(NodeId(2)));
    assert_eq!(rig.proposals.len(), 1);
}

/// Everything about the partition that an update could disturb, on every broker.
fn observe(rig: &Rig) -> impl PartialEq + std::fmt::Debug + use<> {
    [0, 1, 2].map(|broker| {
        let replica = rig.replica(broker);
        let epochs = (replica.leader_epoch(), replica.partition_epoch(), rig.epochs(broker));
        let role = (replica.leadership().cloned(), replica.fetcher());
        (epochs, role, rig.high_watermark(broker), rig.disks[broker].digest())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn applying_any_earlier_state_again_changes_writes_and_restarts_nothing(seed: u64) {
        let (mut rng, mut rig) = (Rng::new(seed, "updates"), Rig::new(&[0, 1, 2]));
        let (mut seen, mut leader) = (vec![rig.created.clone()], 0);
        for _ in 0..20 {
            let mut change = PartitionChangeRecord::new(ORDERS);
            if rng.one_in(3) {
                leader = rng.range(0..=3) as i32 - 1;
                change = change.with_leader(NodeId(leader));
            }
            let members: Vec<i32> = (0..3).filter(|id| *id == leader || rng.one_in(2)).collect();
            seen.push(rig.commit(vec![change.with_isr(nodes(&members)).into()]));
            rig.apply_everywhere(seen.last().unwrap());
            if leader >= 0 && rng.one_in(2) {
                rig.produce(leader as usize);
            }
            rig.advance(rng.below(2));

            let (before, again) = (observe(&rig), rng.pick(&seen).unwrap());
            for broker in 0..3 {
                let transition = rig.apply(broker, again).unwrap();
                prop_assert!(!transition.epoch_entry_written && !transition.followers_reset);
                prop_assert!(matches!(transition.fetcher, FetcherAction::Kept | FetcherAction::None));
            }
            prop_assert_eq!(rig.deliver(), 0);
            prop_assert_eq!(observe(&rig), before);
        }
    }
}
