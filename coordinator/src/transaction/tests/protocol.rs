//! What clients and leaders are told by a healthy coordinator.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, ListTransactionsRequest};
use mootlog_base::{ErrorCode as E, TopicPartition};

use super::super::state::LAST_EPOCH;
use super::Outcome::{Abort, Commit};
use super::*;

#[test]
fn init_raises_the_epoch_and_recognises_a_retry() {
    let mut rig = Rig::new();
    for version in 0..=5 {
        assert_eq!(rig.init(version, Producer::NONE), Ok(at(version)));
    }
    assert_eq!(rig.init(5, at(4)), Err(E::PRODUCER_FENCED));
    assert_eq!(rig.init(5, at(5)), Ok(at(6)));
    assert_eq!(rig.init(5, at(5)), Ok(at(6)));
    assert_eq!(rig.init(3, at(9)), Err(E::INVALID_PRODUCER_EPOCH));
    assert_eq!(rig.init(4, Producer::new(7, 6)), Err(E::PRODUCER_FENCED));
}

#[test]
fn a_bad_init_stores_nothing() {
    let mut rig = Rig::new();
    let request = || init_request(Producer::NONE);
    for (request, error) in [
        (request().with_transaction_timeout_ms(-1), E::INVALID_TRANSACTION_TIMEOUT),
        (request().with_transaction_timeout_ms(900_001), E::INVALID_TRANSACTION_TIMEOUT),
        (request().with_producer_epoch(1), E::INVALID_REQUEST),
        (request().with_transactional_id(Some(text("").into())), E::INVALID_REQUEST),
        (request().with_transactional_id(Some(text("x".repeat(40_000)).into())), E::INVALID_REQUEST),
    ] {
        assert_eq!(rig.init_with(5, &request), Err(error));
    }
    rig.host.next_producer_id = None;
    assert_eq!(rig.init(5, Producer::NONE), Err(E::COORDINATOR_LOAD_IN_PROGRESS));
    assert_eq!((rig.host.log.len(), rig.state().as_str()), (0, "TRANSACTIONAL_ID_NOT_FOUND"));
}

#[test]
fn a_new_instance_aborts_the_open_transaction_and_fences_the_old_one() {
    let (mut rig, old) = Rig::with_transaction();
    assert_eq!(rig.init(5, Producer::NONE), Err(E::CONCURRENT_TRANSACTIONS));
    let marker = Marker { producer: at(1), outcome: Abort, coordinator_epoch: LeaderEpoch(0) };
    assert_eq!(rig.finish(), [marker; 2]);
    assert_eq!(rig.init(5, Producer::NONE), Ok(at(2)));
    for version in 0..=5 {
        let fenced = if version < 2 { E::INVALID_PRODUCER_EPOCH } else { E::PRODUCER_FENCED };
        assert_eq!(rig.end(version, old, Commit), Err(fenced));
        assert_eq!(rig.add(version.min(3), old, &[("t", 0)]), [fenced]);
        assert_eq!(add_offsets(&mut rig, version.min(4), old), fenced);
    }
}

fn add_offsets(rig: &mut Rig, version: i16, producer: Producer) -> ErrorCode {
    let request = AddOffsetsToTxnRequest::default()
        .with_transactional_id(text("id").into())
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch.0)
        .with_group_id(text("group").into());
    let call = rig.host.call(version);
    rig.coordinator.add_offsets_to_txn(&mut rig.host, &call, &request);
    let Response::AddOffsetsToTxn(response) = rig.reply() else { panic!("wrong reply") };
    ErrorCode(response.error_code)
}

#[test]
fn partitions_are_added_all_or_none_and_once() {
    let mut rig = Rig::new();
    let producer = rig.init(5, Producer::NONE).unwrap();
    assert_eq!(
        rig.add(3, producer, &[("t", 0), ("t", 7), (TopicName::CONSUMER_OFFSETS, 0)]),
        [E::OPERATION_NOT_ATTEMPTED, E::UNKNOWN_TOPIC_OR_PARTITION, E::TOPIC_AUTHORIZATION_FAILED]
    );
    assert_eq!(rig.state(), "Empty 100/0 []");
    for version in 0..=4 {
        assert_eq!(rig.add(version.min(3), producer, &[("t", 1)]), [E::NONE]);
        assert_eq!(add_offsets(&mut rig, version, producer), E::NONE);
    }
    assert_eq!((rig.host.log.len(), rig.state().as_str()), (3, "Ongoing 100/0 [0, 1]"));
}

#[test]
fn a_batched_add_answers_for_each_transaction() {
    for version in [4, 5] {
        let mut rig = Rig::new();
        rig.init(5, Producer::NONE).unwrap();
        let transaction = |id: &str, verify_only| {
            AddPartitionsToTxnTransaction::default()
                .with_transactional_id(text(id).into())
                .with_producer_id(100.into())
                .with_verify_only(verify_only)
                .with_topics(topics(&[("t", 0)]))
        };
        let batch = vec![transaction("id", false), transaction("id", true), transaction("other", false)];
        let call = rig.host.call(version);
        let request = AddPartitionsToTxnRequest::default().with_transactions(batch);
        rig.coordinator.add_partitions_to_txn(&mut rig.host, &call, request);
        let Response::AddPartitionsToTxn(response) = rig.reply() else { panic!("wrong reply") };
        let results = response.results_by_transaction.iter();
        let errors: Vec<_> =
            results.map(|it| E(it.topic_results[0].results_by_partition[0].partition_error_code)).collect();
        assert_eq!(errors, [E::NONE, E::TRANSACTION_ABORTABLE, E::INVALID_PRODUCER_ID_MAPPING]);
    }
}

#[test]
fn a_leader_verifies_under_the_first_protocol_and_adds_under_the_second() {
    let mut rig = Rig::new();
    let producer = rig.init(5, Producer::NONE).unwrap();
    let request = RequestId::first(&mut rig.host.rng);
    let mut enlist = |protocol, indexes: &[i32]| {
        let partitions = indexes.iter().map(|index| TopicPartition::new("t", *index)).collect();
        let enlistment = Enlistment { id: "id".into(), producer, partitions, protocol };
        rig.coordinator.enlist(&mut rig.host, NodeId(2), request, &enlistment);
        rig.commit();
        match rig.coordinator.poll_message() {
            Some((NodeId(2), TxnMessage::Enlisted { results, .. })) => results,
            other => panic!("unexpected {other:?}"),
        }
    };
    assert_eq!(enlist(Protocol::V2, &[1, 7]), [E::UNKNOWN_TOPIC_OR_PARTITION; 2]);
    assert_eq!(enlist(Protocol::V2, &[0]), [E::NONE]);
    assert_eq!(enlist(Protocol::V1, &[0, 1]), [E::NONE, E::TRANSACTION_ABORTABLE]);
}

#[test]
fn the_first_protocol_ends_at_the_same_epoch() {
    for version in 0..=4 {
        let (mut rig, producer) = Rig::with_transaction();
        assert_eq!(rig.end(version, producer, Commit), Ok(producer));
        assert_eq!(rig.end(version, producer, Commit), Err(E::CONCURRENT_TRANSACTIONS));
        assert_eq!(rig.add(3, producer, &[("t", 0)]), [E::CONCURRENT_TRANSACTIONS]);
        assert_eq!(rig.finish()[0].producer, producer);
        assert_eq!(rig.end(version, producer, Commit), Ok(producer));
        assert_eq!(rig.end(version, producer, Abort), Err(E::INVALID_TXN_STATE));
        assert_eq!((rig.host.log.len(), rig.state().as_str()), (4, "CompleteCommit 100/0 []"));
    }
}

#[test]
fn the_second_protocol_raises_the_epoch_at_every_end() {
    let (mut rig, _) = Rig::with_transaction();
    assert_eq!(rig.end(5, at(0), Commit), Ok(at(1)));
    assert_eq!(rig.end(5, at(0), Commit), Err(E::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.end(5, at(1), Abort), Err(E::PRODUCER_FENCED));
    assert_eq!(rig.finish()[0].producer, at(1));
    assert_eq!(rig.end(5, at(0), Commit), Ok(at(1)));
    assert_eq!(rig.end(5, at(0), Abort), Err(E::INVALID_TXN_STATE));
    assert_eq!(rig.end(5, at(1), Commit), Err(E::INVALID_TXN_STATE));
    assert_eq!(rig.end(5, at(1), Abort), Ok(at(2)));
    assert_eq!(rig.finish(), []);
    assert_eq!(rig.state(), "CompleteAbort 100/2 []");
    assert_eq!(rig.end(5, at(0), Abort), Err(E::PRODUCER_FENCED));
    assert_eq!(rig.end(5, at(i16::MAX), Abort), Err(E::PRODUCER_FENCED));
}

fn at_the_last_epoch() -> Rig {
    let mut rig = Rig::new();
    let worn =
        Transaction { producer: at(LAST_EPOCH.0), ..Transaction::new(at(0).id, TIMEOUT, rig.host.now.wall) };
    let stored =
        StateRecord { key: record::encode_key("id"), value: Some(record::encode_value(&worn, true)) };
    rig.host.append(STATE, vec![stored], None).unwrap();
    rig.host.next_producer_id = Some(ProducerId(200));
    rig.elect(1);
    rig.commit();
    rig
}

#[test]
fn an_init_at_the_last_epoch_gives_a_fresh_producer_id() {
    let mut rig = at_the_last_epoch();
    assert_eq!(rig.init(5, at(LAST_EPOCH.0)), Ok(Producer::new(200, 0)));
    assert_eq!(rig.init(5, at(LAST_EPOCH.0)), Ok(Producer::new(200, 0)));
    assert_eq!(rig.init(5, at(0)), Err(E::PRODUCER_FENCED));
}

#[test]
fn an_end_at_the_last_epoch_gives_a_fresh_producer_id_that_survives_a_move() {
    let (mut rig, worn) = (at_the_last_epoch(), at(LAST_EPOCH.0));
    rig.add(3, worn, &[("t", 0)]);
    assert_eq!(rig.end(5, worn, Commit), Ok(Producer::new(200, 0)));
    rig.sent();
    rig.elect(2);
    assert_eq!(rig.finish()[0].producer, at(i16::MAX));
    assert_eq!(rig.state(), "CompleteCommit 200/0 []");
    assert_eq!(rig.end(5, worn, Commit), Ok(Producer::new(200, 0)));
}

#[test]
fn a_listing_meets_every_filter() {
    let (mut rig, _) = Rig::with_transaction();
    rig.init_with(5, &init_request(Producer::NONE).with_transactional_id(Some(text("idle").into()))).unwrap();
    rig.pass(Duration::from_secs(2));
    let list = |request: ListTransactionsRequest| {
        let response = rig.coordinator.list_transactions(&rig.host, &request);
        (0..=2).for_each(|version| {
            Response::from(response.clone()).encode(version, &mut BytesMut::new()).unwrap();
        });
        let ids = response.transaction_states.iter().map(|state| state.transactional_id.as_str());
        let unknown = response.unknown_state_filters.iter().map(|name| name.as_str());
        format!("{} {:?} {:?}", E(response.error_code), Vec::from_iter(ids), Vec::from_iter(unknown))
    };
    let all = ListTransactionsRequest::default;
    let matching = |pattern| all().with_transactional_id_pattern(Some(text(pattern)));
    assert_eq!(list(all()), r#"NONE ["id", "idle"] []"#);
    assert_eq!(
        list(all().with_state_filters(["Empty", "Dead", "X"].map(text).into())),
        r#"NONE ["idle"] ["X"]"#
    );
    assert_eq!(list(all().with_producer_id_filters(vec![100.into()])), r#"NONE ["id"] []"#);
    assert_eq!(list(matching("i.|x").with_duration_filter(1999)), r#"NONE ["id"] []"#);
    assert_eq!(list(matching("i.|x").with_duration_filter(2000)), "NONE [] []");
    assert_eq!(list(matching("a)(b")), "INVALID_REGULAR_EXPRESSION [] []");
}

#[test]
fn a_partition_that_is_named_twice_is_answered_once_only_in_a_refusal() {
    let (mut rig, producer) = Rig::with_transaction();
    assert_eq!(rig.add(3, producer, &[("t", 0), ("t", 0)]), [E::NONE; 2]);
    assert_eq!(rig.add(3, producer, &[("t", 9), ("t", 9)]), [E::UNKNOWN_TOPIC_OR_PARTITION]);
}
