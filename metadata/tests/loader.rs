//! The loader's promises, over generated logs.

use std::collections::BTreeMap;

use mootlog_base::{BrokerEpoch, NodeId, Offset, PartitionId, Rng, TopicId, Uuid};
use mootlog_metadata::record::*;
use mootlog_metadata::{
    ConfigResource, FastForward, LoadError, Loader, LocalRole, MetadataBatch, MetadataDelta, MetadataImage,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn partition(topic: u128, index: i32) -> PartitionId {
    PartitionId::new(TopicId(Uuid::from_u128(topic)), index)
}

fn create(name: &str, id: PartitionId) -> Vec<MetadataRecord> {
    vec![TopicRecord::new(name, id.topic).into(), PartitionRecord::new(id, [1, 2].map(NodeId)).into()]
}

fn load(loader: &mut Loader, records: Vec<MetadataRecord>) -> MetadataDelta {
    loader.load([&MetadataBatch::new(loader.next_offset(), records)]).unwrap()
}

/// One change that is legal after `image`.
fn draw_change(rng: &mut Rng, image: &MetadataImage) -> Vec<MetadataRecord> {
    let name = format!("t{}", rng.below(3));
    let node = NodeId(rng.range(1..=3) as i32);
    let Some(topic) = image.topic_named(&name) else {
        return create(&name, PartitionId::new(TopicId(rng.uuid()), 0));
    };
    let change =
        PartitionChangeRecord::new(PartitionId::new(topic.id(), rng.index(topic.partition_count()) as i32));
    let value = rng.one_in(2).then(|| node.to_string());
    vec![match rng.below(10) {
        0 => RemoveTopicRecord::new(topic.id()).into(),
        1 => {
            PartitionRecord::new(PartitionId::new(topic.id(), topic.partition_count() as i32), [node]).into()
        }
        2 => ConfigRecord::new(&ConfigResource::Topic(topic.name().clone()), "retention.ms", value).into(),
        3 => RegisterBrokerRecord::new(node, BrokerEpoch(image.end_offset().0)).into(),
        4 => change.with_leader(node).into(),
        5 => change.with_replicas([node]).with_leader(node).into(),
        6 => PartitionRecord::new(change.id, [node]).into(),
        _ => change.with_isr([node]).into(),
    }]
}

/// A log with committed and aborted transactions, and the image that each of its prefixes must give.
///
/// The images come from a loader that never sees a transaction, so they owe nothing to the code under test.
fn draw_log(rng: &mut Rng) -> (Vec<MetadataRecord>, Vec<Vec<MetadataRecord>>) {
    let (mut log, mut images, mut plain) = (Vec::new(), Vec::new(), Loader::new());
    let content = |loader: &Loader| loader.image().snapshot().records;
    images.push(content(&plain));
    for _ in 0..20 {
        let before = plain.clone();
        let transactional = rng.one_in(3);
        if transactional {
            log.push(BeginTransactionRecord::default().into());
            images.push(content(&before));
        }
        for _ in 0..rng.range(1..=4) {
            for record in draw_change(rng, plain.image()) {
                load(&mut plain, vec![record.clone()]);
                log.push(record);
                images.push(content(if transactional { &before } else { &plain }));
            }
        }
        if transactional {
            if rng.one_in(2) {
                log.push(EndTransactionRecord::default().into());
            } else {
                log.push(AbortTransactionRecord::default().into());
                plain = before;
            }
            images.push(content(&plain));
        }
    }
    (log, images)
}

fn partitions(image: &MetadataImage) -> BTreeMap<PartitionId, mootlog_metadata::PartitionState> {
    image.topics().flat_map(|topic| topic.partitions()).map(|(id, state)| (id, (**state).clone())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_image_does_not_depend_on_how_the_log_is_split(seed: u64) {
        let mut rng = Rng::new(seed, "log");
        let (log, images) = draw_log(&mut rng);
        let (mut loader, mut from_deltas, mut end) = (Loader::new(), BTreeMap::new(), 0);
        while end < log.len() {
            let mut delivery = Vec::new();
            for _ in 0..rng.range(1..=3) {
                let start = end;
                end = log.len().min(start + 1 + rng.index(6));
                delivery.push(MetadataBatch::new(Offset(start as i64), log[start..end].to_vec()));
            }
            for change in loader.load(&delivery).unwrap().partitions() {
                prop_assert_eq!(from_deltas.remove(&change.id), change.before.as_deref().cloned());
                from_deltas.extend(change.after.as_deref().map(|state| (change.id, state.clone())));
            }
            prop_assert_eq!(&loader.image().snapshot().records, &images[end]);
            prop_assert_eq!(&from_deltas, &partitions(loader.image()));
        }
    }

    #[test]
    fn fast_forwarding_gives_the_same_images_and_keeps_what_precedes_a_bad_record(seed: u64) {
        let mut rng = Rng::new(seed, "log");
        let (log, images) = draw_log(&mut rng);
        let (mut fast, mut end) = (FastForward::default(), 0usize);
        while end < log.len() {
            // Some records come twice.
            let start = end.saturating_sub(rng.index(2));
            end = log.len().min(end + 1 + rng.index(12));
            let bad = [PartitionChangeRecord::new(partition(7, 0)).into()];
            fast.pass(&MetadataBatch::new(Offset(start as i64), log[start..end].to_vec())).unwrap();
            if fast.held_records() == 0 {
                prop_assert!(fast.pass(&MetadataBatch::new(Offset(end as i64), bad.into())).is_err());
            }
            prop_assert_eq!(fast.next_offset(), Offset(end as i64));
            if rng.one_in(4) || end == log.len() {
                prop_assert_eq!(&fast.loader().image().snapshot().records, &images[end]);
            }
        }
    }

    #[test]
    fn a_delivery_that_fails_leaves_no_trace(seed: u64) {
        let mut rng = Rng::new(seed, "log");
        let (log, images) = draw_log(&mut rng);
        let (mut loader, mut start) = (Loader::new(), 0);
        while start < log.len() {
            let (before, end) = (loader.clone(), log.len().min(start + 1 + rng.index(12)));
            // The orphan fails at once, or at the end of the transaction that holds it.
            let bad = [PartitionChangeRecord::new(partition(7, 0)).into(), EndTransactionRecord::default().into()];
            let delivery = MetadataBatch::new(Offset(start as i64), [&log[start..end], &bad].concat());
            prop_assert!(loader.load([&delivery]).is_err());
            prop_assert_eq!((loader.image(), loader.next_offset()), (before.image(), before.next_offset()));
            let records = log[start..end].to_vec();
            prop_assert_eq!(load(&mut loader, records.clone()), load(&mut before.clone(), records));
            prop_assert_eq!(&loader.image().snapshot().records, &images[end]);
            start = end;
        }
    }

    #[test]
    fn a_crash_at_any_record_applies_a_transaction_whole_or_not_at_all(seed: u64) {
        let (log, images) = draw_log(&mut Rng::new(seed, "log"));
        let whole = MetadataBatch::new(Offset::ZERO, log.clone());
        let mut crashing = Loader::new();
        for (crash_after, record) in log.iter().enumerate() {
            load(&mut crashing, vec![record.clone()]);
            let saved = crashing.image().snapshot();
            prop_assert_eq!(&saved.records, &images[crash_after + 1]);
            let mut restarted = Loader::new();
            restarted.load_snapshot(&saved).unwrap();
            restarted.load([&whole]).unwrap();
            prop_assert_eq!(&restarted.image().snapshot().records, &images[log.len()]);
        }
    }
}

#[test]
fn naming_the_current_leader_starts_a_leader_epoch_and_an_isr_change_does_not() {
    let (mut loader, id) = (Loader::new(), partition(7, 0));
    load(&mut loader, create("orders", id));
    let mut step = |change: PartitionChangeRecord| {
        let delta = load(&mut loader, vec![change.into()]);
        let change = delta.local_changes(NodeId(1)).next().unwrap();
        (change.role, change.state.leader_epoch.0, change.state.partition_epoch.0)
    };
    let change = PartitionChangeRecord::new(id);
    assert_eq!(step(change.clone().with_isr([NodeId(1)])), (LocalRole::Leader { elected: false }, 0, 1));
    assert_eq!(step(change.clone().with_leader(NodeId(1))), (LocalRole::Leader { elected: true }, 1, 2));
    assert_eq!(step(change.with_leader(NodeId::NONE)), (LocalRole::Follower, 2, 3));
}

#[test]
fn fast_forwarding_clears_an_elr_that_the_image_has_yet_to_get() {
    let mut change = PartitionChangeRecord::new(partition(1, 0));
    change.elr = Some(NodeList(vec![NodeId(2)]));
    let records = [create("t", change.id), vec![change.into(), ClearElrRecord::default().into()]].concat();
    let (mut fast, mut loader) = (FastForward::default(), Loader::new());
    fast.pass(&MetadataBatch::new(Offset(0), records.clone())).unwrap();
    load(&mut loader, records);
    assert_eq!(fast.loader().image(), loader.image());
}

#[test]
fn partitions_in_the_same_state_share_it_until_one_changes() {
    let (mut loader, ids) = (Loader::new(), (1..100).map(|index| partition(1, index)));
    let more = ids.map(|id| PartitionRecord::new(id, [1, 2].map(NodeId)).into());
    load(&mut loader, create("t", partition(1, 0)).into_iter().chain(more).collect());
    load(&mut loader, vec![PartitionChangeRecord::new(partition(1, 50)).with_leader(NodeId(2)).into()]);
    let [changed, one, another] =
        [50, 51, 99].map(|index| loader.image().partition(partition(1, index)).unwrap());
    assert!(std::sync::Arc::ptr_eq(one, another));
    assert_eq!((changed.leader, one.leader), (Some(NodeId(2)), Some(NodeId(1))));
}

#[test]
fn a_recreated_topic_is_removed_before_it_is_added() {
    let (mut loader, old, new) = (Loader::new(), partition(9, 0), partition(3, 0));
    load(&mut loader, create("orders", old));
    let delta =
        load(&mut loader, [vec![RemoveTopicRecord::new(old.topic).into()], create("orders", new)].concat());
    let changes: Vec<_> = delta.local_changes(NodeId(2)).map(|change| (change.id, change.role)).collect();
    assert_eq!(changes, [(old, LocalRole::Removed), (new, LocalRole::Follower)]);
}

#[test]
fn a_snapshot_removes_a_replica_that_moved_away_and_leaves_the_others_alone() {
    let (mut ahead, moved) = (Loader::new(), partition(7, 0));
    load(&mut ahead, [create("moved", moved), create("still", partition(8, 0))].concat());
    let mut behind = ahead.clone();
    load(&mut ahead, vec![PartitionChangeRecord::new(moved).with_replicas([1, 3].map(NodeId)).into()]);
    let delta = behind.load_snapshot(&ahead.image().snapshot()).unwrap();
    let changes: Vec<_> = delta.local_changes(NodeId(2)).map(|change| (change.id, change.role)).collect();
    assert_eq!(changes, [(moved, LocalRole::Removed)]);
    assert_eq!(behind.image(), ahead.image());
}

#[test]
fn a_log_that_makes_no_sense_is_an_error_with_its_offset() {
    let error = |base, records| Loader::new().load([&MetadataBatch::new(Offset(base), records)]).unwrap_err();
    let begin = || MetadataRecord::from(BeginTransactionRecord::default());
    assert!(matches!(error(4, vec![begin()]), LoadError::Gap { expected: Offset(0), found: Offset(4), .. }));
    assert_eq!(error(0, vec![begin(), begin()]), LoadError::NestedTransaction(Offset(1)));
    assert_eq!(error(0, vec![EndTransactionRecord::default().into()]), LoadError::NoTransaction(Offset(0)));
    let orphan = PartitionChangeRecord::new(partition(7, 0));
    assert!(matches!(error(0, vec![orphan.into()]), LoadError::Record(Offset(0), _)));
}
