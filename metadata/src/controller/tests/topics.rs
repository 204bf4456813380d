use std::collections::BTreeSet;

use mootlog_base::{PartitionIndex, TopicId};

use super::*;
use crate::controller::request::{NewPartitions, TopicRef};

fn layouts(fixture: &Fixture) -> Vec<Arc<PartitionState>> {
    fixture.image().topic_named("t").unwrap().partitions().map(|(_, state)| state.clone()).collect()
}

#[test]
fn a_bad_topic_gets_the_error_that_kafka_gives() {
    let mut fixture = Fixture::new();
    fixture.create(NewTopic::new("a.b", 1, 1));
    let assigned = |replicas: &[&[i32]]| NewTopic::assigned("t", replicas.iter().map(|ids| nodes(ids)));
    let numbered = |second| NewTopic {
        assignment: [0, second].map(|index| (PartitionIndex(index), nodes(&[1]))).into(),
        ..NewTopic::new("t", -1, -1)
    };
    for (topic, expected) in [
        (NewTopic::new("a b", 0, 0), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (NewTopic::new("a_b", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (NewTopic::new("a.b", 0, 0), ErrorCode::TOPIC_ALREADY_EXISTS),
        (NewTopic::new("__cluster_metadata", 1, 1), ErrorCode::INVALID_REQUEST),
        (NewTopic::new("t", 0, 0).with_config("unknown", "1"), ErrorCode::INVALID_CONFIG),
        (
            NewTopic { configs: vec![("a".into(), None)], ..NewTopic::new("t", 1, 1) },
            ErrorCode::INVALID_CONFIG,
        ),
        (NewTopic::new("t", 0, 0), ErrorCode::INVALID_REPLICATION_FACTOR),
        (NewTopic::new("t", 1, 4), ErrorCode::INVALID_REPLICATION_FACTOR),
        (NewTopic::new("t", -2, 1), ErrorCode::INVALID_PARTITIONS),
        (NewTopic::new("t", i32::MAX, 1), ErrorCode::POLICY_VIOLATION),
        (NewTopic { partitions: 1, ..assigned(&[&[1]]) }, ErrorCode::INVALID_REQUEST),
        (assigned(&[&[1, 9]]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[&[1, 1]]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[&[]]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[&[1, 2], &[3]]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (numbered(0), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (numbered(2), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
    ] {
        assert_eq!(fixture.create(topic.clone()), expected, "{topic:?}");
    }
    assert_eq!(fixture.image().partition_count(), 1);
}

#[test]
fn each_topic_is_judged_alone_and_validating_creates_none() {
    let mut fixture =
        Fixture::configured(|config| (config.num_partitions, config.default_replication_factor) = (4, 2));
    let topics = [NewTopic::new("twice", 1, 1), NewTopic::new("t", -1, -1), NewTopic::new("twice", 1, 1)];
    for (validate_only, partitions) in [(true, 0), (false, 4)] {
        let outcomes = fixture.run(|controller| controller.create_topics(&topics, validate_only));
        assert_eq!(codes(&outcomes), [ErrorCode::INVALID_REQUEST, ErrorCode::NONE]);
        assert_eq!(
            outcomes[1].1.as_ref().map(|topic| (topic.partitions, topic.replication_factor)),
            Ok((4, 2))
        );
        assert_eq!(fixture.image().partition_count(), partitions);
    }
}

#[test]
fn leaders_are_spread_evenly_and_replicas_over_racks() {
    let mut fixture = Fixture::new();
    for broker in 4..=6 {
        let registration = Registration { rack: Some("east".into()), ..fixture.new_process(broker, false) };
        fixture.run(|controller| controller.register(NodeId(broker), &registration)).unwrap();
        fixture.beat(broker);
    }
    fixture.create(NewTopic::new("t", 60, 2));
    let layouts = layouts(&fixture);
    assert!(layouts.iter().all(|state| (state.replicas[0].0 > 3) != (state.replicas[1].0 > 3)));
    for broker in (1..=6).map(NodeId) {
        let led = || layouts.iter().filter(|state| state.leader == Some(broker));
        assert_eq!(led().count(), 10);
        assert!(
            BTreeSet::from_iter(led().map(|state| state.replicas[1])).len() > 1,
            "it has several successors"
        );
        assert!((19..=21).contains(&layouts.iter().filter(|state| state.replicas.contains(&broker)).count()));
    }
}

#[test]
fn a_fenced_broker_gets_a_replica_only_if_it_must_and_starts_out_of_sync() {
    for replication_factor in [2, 3] {
        let mut fixture = Fixture::new();
        fixture.fence(3);
        assert_eq!(
            fixture.create(NewTopic::assigned("t", [nodes(&[3])])),
            ErrorCode::INVALID_REPLICA_ASSIGNMENT
        );
        fixture.create(NewTopic::new("t", 6, replication_factor));
        assert!(
            layouts(&fixture)
                .iter()
                .all(|state| state.isr[..] == state.replicas[..2] && !state.isr.contains(&NodeId(3)))
        );
    }
}

#[test]
fn a_topic_grows_with_its_replication_factor() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    let mut grow = |count, assignment: Option<&[i32]>| {
        let growth = [NewPartitions::new("t", count, assignment.map(|replicas| vec![nodes(replicas)]))];
        code(&fixture.run(|controller| controller.create_partitions(&growth, false))[0].1)
    };
    assert_eq!(grow(1, None), ErrorCode::INVALID_PARTITIONS);
    assert_eq!(grow(i32::MAX, None), ErrorCode::POLICY_VIOLATION);
    assert_eq!(grow(3, Some(&[1, 2])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(grow(2, Some(&[1])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(grow(2, Some(&[3, 1])), ErrorCode::NONE);
    assert_eq!(grow(3, None), ErrorCode::NONE);
    let layouts = layouts(&fixture);
    assert_eq!((layouts[1].replicas.to_vec(), layouts[2].replicas.len()), (nodes(&[3, 1]), 2));
}

#[test]
fn a_topic_is_deleted_only_if_it_is_named_once() {
    let mut fixture = Fixture::with_partition(&[1], &[]);
    let (name, id) = (TopicRef::Name("t".into()), fixture.partition().0.topic);
    let mut delete = |topics: &[TopicRef]| fixture.run(|controller| controller.delete_topics(topics));
    assert_eq!(codes(&delete(&[name.clone(), TopicRef::Id(id)])), [ErrorCode::INVALID_REQUEST]);
    let (deleted, result) = delete(&[TopicRef::Id(id)]).remove(0);
    assert_eq!((deleted.name, deleted.id, result), (Some("t".into()), id, Ok(())));
    let gone = delete(&[name, TopicRef::Id(id)]);
    assert_eq!(codes(&gone), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID]);
    assert_eq!((gone[0].0.id, &gone[1].0.name), (TopicId::ZERO, &None));
    assert_eq!(fixture.create(NewTopic::new("t", 1, 1)), ErrorCode::NONE);
}

#[test]
fn deletion_can_be_switched_off() {
    let mut fixture = Fixture::configured(|config| config.delete_topic_enable = false);
    fixture.create(NewTopic::new("t", 1, 1));
    let outcomes = fixture.run(|controller| controller.delete_topics(&[TopicRef::Name("t".into())]));
    assert_eq!(codes(&outcomes), [ErrorCode::TOPIC_DELETION_DISABLED]);
}

#[test]
fn a_change_too_large_for_one_batch_is_a_transaction() {
    let topics = [NewTopic::new("t", 10_000, 1)];
    let (_, batches) = Fixture::new().record(|controller| controller.create_topics(&topics, false));
    assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.records.len())), [10_000, 3]);
    assert!(matches!(batches[0].records[0], MetadataRecord::BeginTransaction(_)));
    assert!(matches!(batches[1].records[2], MetadataRecord::EndTransaction(_)));
}
