//! Each excuse of the coordinators' checkers covers the group, commit or producer that lost something, and no other.

use mootlog_base::TopicName;
use mootlog_metadata::record::RemoveTopicRecord;

use super::*;
use crate::checkers::coordinators::losses::*;
use crate::checkers::coordinators::lost_offset::is_deposed;
use crate::checkers::poll_skip::PollSkip;
use crate::checkers::share_losses;
use crate::ledger::{Intent, Tag, TransactionFact};

/// A partition of `topic` from which an unclean election has taken `lost`, and left `kept`.
fn after_loss(topic: &str, kept: BatchBuilder, lost: BatchBuilder) -> Rig {
    let mut rig = rig_of(topic, PollSkip);
    rig.commit_batch(kept, true);
    rig.commit_batch(lost, false);
    rig.elect_uncleanly();
    rig
}

/// A coordinator's record about a group or a transactional id.
fn state(id: &str, value: &str) -> BatchBuilder {
    record(&[&[0, 0, 0, id.len() as u8], id.as_bytes()].concat(), Some(value))
}

fn of_producer(id: i64) -> BatchBuilder {
    BatchBuilder::new().producer(ProducerId(id), ProducerEpoch::ZERO, 0).record(
        WRITTEN_AT,
        None,
        Some(b"tea"),
    )
}

fn intent(id: &str, producer: i64, group: &str) -> Intent {
    Intent { id: id.into(), producer: ProducerId(producer), group: group.into(), inputs: Vec::new() }
}

#[test]
fn a_group_and_a_commit_are_excused_by_the_loss_of_their_own_records() {
    let mut rig = after_loss(TopicName::CONSUMER_OFFSETS, state("kept", "<1>"), state("lost", "<12>"));
    assert_eq!(["lost", "los", "kept"].map(|group| of_group(&rig.ledger, group)), [true, false, false]);
    assert_eq!([12, 1, 2].map(|tag| of_commit(&rig.ledger, Tag(tag))), [true, false, false]);
    assert!(!of_commit_after_compaction(&rig.ledger, Tag(12)));
    rig.compact();
    assert_eq!([12, 1].map(|tag| of_commit_after_compaction(&rig.ledger, Tag(tag))), [true, false]);
    assert!(!of_group(&after_loss("orders", state("kept", ""), state("lost", "")).ledger, "lost"));
}

#[test]
fn a_transaction_is_excused_by_the_loss_of_its_producers_state_or_batches() {
    let rig = after_loss(TopicName::TRANSACTION_STATE, state("kept", ""), state("lost", ""));
    assert_eq!(
        ["lost", "kept"].map(|id| of_transaction(&rig.ledger, &intent(id, 1, "group"))),
        [true, false]
    );
    let mut rig = after_loss("orders", of_producer(1), of_producer(2));
    assert_eq!(
        [2, 1].map(|producer| of_transaction(&rig.ledger, &intent("id", producer, "group"))),
        [true, false]
    );
    rig.fact(Fact::Transaction(TransactionFact::Began(Tag(1), intent("a", 1, "kept"))));
    rig.fact(Fact::Transaction(TransactionFact::Began(Tag(2), intent("b", 2, "lost"))));
    assert_eq!(["lost", "kept"].map(|group| of_copiers(&rig.ledger, group)), [true, false]);
}

#[test]
fn a_false_retry_is_excused_only_where_a_producer_that_lost_its_epoch_has_a_twin() {
    let is_excused = |id: &str, offset| {
        let mut rig = after_loss(TopicName::TRANSACTION_STATE, of_producer(PRODUCER.0), state("lost", ""));
        rig.fact(Fact::Transaction(TransactionFact::Began(Tag(1), intent(id, PRODUCER.0, "group"))));
        let write = rig.send("milk", Acks::All, Some(PRODUCER));
        of_epoch(&rig.ledger, write, ORDERS, Offset(offset))
    };
    assert_eq!([is_excused("lost", 0), is_excused("kept", 0), is_excused("lost", 1)], [true, false, false]);
}

#[test]
fn a_partition_is_excused_by_a_loss_or_its_deletion_and_not_by_a_harmless_election() {
    assert!(of_partition(&after_loss("orders", of_producer(1), of_producer(2)).ledger, ORDERS));
    let mut rig = rig_of("orders", PollSkip);
    rig.replicate("tea");
    rig.elect_uncleanly();
    assert!(!of_partition(&rig.ledger, ORDERS) && !is_deleted(&rig.ledger, ORDERS));
    rig.commit(RemoveTopicRecord::new(ORDERS.topic));
    assert!(of_partition(&rig.ledger, ORDERS) && is_deleted(&rig.ledger, ORDERS));
}

#[test]
fn only_a_coordinator_that_has_not_heard_of_its_successor_may_give_old_offsets() {
    let mut rig = rig_of(TopicName::CONSUMER_OFFSETS, PollSkip);
    rig.elect_uncleanly();
    assert_eq!([1, 2].map(|broker| is_deposed(&rig.ledger, "group", NodeId(broker))), [true, false]);
}

#[test]
fn a_share_group_is_excused_by_the_loss_of_its_own_outcomes_or_records() {
    for (topic, is_state) in
        [(TopicName::SHARE_GROUP_STATE, true), (TopicName::CONSUMER_OFFSETS, true), ("orders", false)]
    {
        let rig = after_loss(topic, state("kept", ""), state("lost", ""));
        assert_eq!(
            ["lost", "kept"].map(|group| share_losses::has_lost_state(&rig.ledger, group)),
            [is_state, false]
        );
    }
}

#[test]
fn a_share_group_is_owed_every_record_but_those_at_offsets_that_were_lost() {
    let owed =
        |rig: &Rig| Vec::from_iter(share_losses::owed(rig.ledger.partition(ORDERS).unwrap()).map(|it| it.0));
    let mut rig = rig_of("orders", PollSkip);
    rig.replicate("tea");
    rig.elect_uncleanly();
    assert_eq!(owed(&rig), [0]);
    assert!(owed(&after_loss("orders", of_producer(1), of_producer(2))).is_empty());
}
