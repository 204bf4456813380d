//! Request rules and disk faults.

use std::time::Duration;

use kafka_protocol::messages::{FetchResponse, ProduceRequest, ProduceResponse};
use mootlog::{Cluster, ErrorCode, ErrorKind, RecordQuery, Rule, TopicSpec, Wait};
use mootlog_base::{ProducerEpoch, ProducerId};
use mootlog_storage::BatchBuilder;

use crate::common::{Client, Outcome, batch, orders, read, write};

const HOUR: Duration = Duration::from_secs(3600);
const CODE: ErrorCode = ErrorCode::NOT_LEADER_OR_FOLLOWER;

fn two_topics() -> (Cluster, Client) {
    let (cluster, client) = orders();
    cluster.create_topic(TopicSpec::new("audit").partition_on([1])).unwrap();
    (cluster, client)
}

#[test]
fn a_rule_acts_only_where_every_filter_matches_and_counts_its_hits() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.add_rule(Rule::drop_connection().broker(2))?;
    cluster.add_rule(Rule::drop_connection().client_id("another"))?;
    cluster.add_rule(Rule::drop_connection().group("billing"))?;
    let rule = cluster.add_rule(Rule::error(CODE).api("produce").broker(1).client_id("app").times(2))?;
    assert_eq!(client.leader_known_to(1), Ok(1));
    assert_eq!([0; 3].map(|_| client.produce(1, -1, "tea")), [Err(CODE), Err(CODE), Ok(0)]);
    assert_eq!(client.leader_known_to(2), Err(ErrorCode::NETWORK_EXCEPTION));
    let hits = Vec::from_iter(cluster.rules()?.iter().map(|rule| (rule.hits, rule.spent)));
    assert_eq!(hits, [(1, false), (0, false), (0, false), (2, true)]);
    assert_eq!(cluster.requests()?[1].rule, Some(rule));
    cluster.clear_rules()?;
    assert_eq!(client.leader_known_to(2), Ok(1));
    assert_eq!(cluster.remove_rule(rule).unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn an_error_for_one_topic_spares_the_others_of_a_write() -> Outcome {
    let (cluster, mut client) = two_topics();
    cluster.add_rule(Rule::error(CODE).topic("orders"))?;
    let mut request = write(&["orders", "audit"], -1, batch(BatchBuilder::new(), "tea"));
    for topic in &mut request.topic_data {
        topic.topic_id = uuid::Uuid::from_u128(cluster.partition(&topic.name, 0)?.topic_id.0.as_u128());
    }
    for version in [3, 13] {
        let reply = client.call(1, version, &request)?.responses;
        assert_eq!(Vec::from_iter(reply.iter().map(|it| it.partition_responses[0].error_code)), [0, CODE.0]);
    }
    client.send(1, 9, &request.with_acks(0))?;
    assert_eq!(client.receive::<ProduceResponse>(1, 9), Err(ErrorCode::NETWORK_EXCEPTION));
    assert_eq!((cluster.records("audit")?.records.len(), cluster.records("orders")?.records.len()), (3, 0));
    assert_eq!(client.leader_known_to(1), Err(CODE));
    Ok(())
}

#[test]
fn an_error_reaches_a_topic_that_only_the_fetch_session_names() -> Outcome {
    let (cluster, mut client) = two_topics();
    let session = client.call(1, 12, &read(&["orders", "audit"], 0, -1).with_session_epoch(0))?.session_id;
    cluster.add_rule(Rule::error(CODE).api("Fetch").topic("audit").times(1))?;
    let next = read(&[], 0, -1).with_session_id(session).with_session_epoch(1);
    let FetchResponse { responses, .. } =
        client.call(1, 12, &next.with_min_bytes(1).with_max_wait_ms(i32::MAX))?;
    let errors = responses.iter().map(|topic| (topic.topic.as_str(), topic.partitions[0].error_code));
    assert_eq!(Vec::from_iter(errors), [("audit", CODE.0)]);
    Ok(())
}

#[test]
fn a_group_is_refused_and_another_is_not() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.add_rule(Rule::error(ErrorCode::NOT_COORDINATOR).api("OffsetCommit").group("billing"))?;
    assert_eq!(client.commit("billing", 1), Err(ErrorCode::NOT_COORDINATOR));
    client.commit("shipping", 2)?;
    assert_eq!([client.committed("billing")?, client.committed("shipping")?], [None, Some(2)]);
    Ok(())
}

#[test]
fn a_delayed_write_happens_after_its_client_has_left_but_not_after_a_crash_or_in_a_pause() -> Outcome {
    let (cluster, mut client) = orders();
    let rule = cluster.add_rule(Rule::delay(HOUR / 4).api("Produce"))?;
    let count = || cluster.records(RecordQuery::new("orders").broker(1)).unwrap().records.len();
    let request = write(&["orders"], 1, batch(BatchBuilder::new(), "tea"));
    Client::new(cluster.bootstrap(), "impatient").send(1, 9, &request)?;
    cluster.wait(Wait::hits(rule, 1))?;
    assert_eq!(count(), 0);
    cluster.advance(HOUR / 4)?;
    assert_eq!(count(), 1);

    client.send(1, 9, &request)?;
    cluster.wait(Wait::hits(rule, 2))?;
    cluster.pause(1)?;
    cluster.advance(HOUR / 4)?;
    assert_eq!(cluster.requests()?[1].answered_after_ms, None);
    cluster.resume(1)?;
    client.receive::<ProduceResponse>(1, 9)?;

    cluster.settle()?;
    client.send(2, 9, &request)?;
    cluster.wait(Wait::hits(rule, 3))?;
    cluster.kill(1)?;
    cluster.kill(2)?;
    cluster.start(2)?;
    cluster.start(1)?;
    cluster.advance(HOUR / 4)?;
    assert_eq!(count(), 1);
    Ok(())
}

fn idempotent(sequence: i32, value: &str) -> ProduceRequest {
    write(
        &["orders"],
        -1,
        batch(BatchBuilder::new().producer(ProducerId(7), ProducerEpoch(0), sequence), value),
    )
}

#[test]
fn a_rule_begins_at_its_nth_match_and_lasts_from_its_first_hit() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.add_rule(Rule::error(CODE).api("Produce").nth(2).lasts(HOUR / 4))?;
    cluster.advance(HOUR / 4)?;
    assert_eq!([0; 3].map(|_| client.produce(1, 1, "tea")), [Ok(0), Err(CODE), Err(CODE)]);
    cluster.advance(HOUR / 4)?;
    assert!(cluster.rules()?[0].spent);
    assert_eq!(Client::new(cluster.bootstrap(), "app").produce(1, 1, "tea"), Ok(1));
    Ok(())
}

#[test]
fn an_error_for_one_partition_spares_the_others_of_its_topic() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.create_topic(TopicSpec::new("wide").partition_on([1]).partition_on([1]))?;
    cluster.add_rule(Rule::error(CODE).topic("wide").partition(1))?;
    let mut request = write(&["wide"], -1, batch(BatchBuilder::new(), "tea"));
    let second = request.topic_data[0].partition_data[0].clone().with_index(1);
    request.topic_data[0].partition_data.push(second);
    let [topic] = &client.call(1, 9, &request)?.responses[..] else { panic!("a topic is answered once") };
    let errors = topic.partition_responses.iter().map(|it| (it.index, it.error_code));
    assert_eq!(Vec::from_iter(errors), [(0, 0), (1, CODE.0)]);
    assert_eq!(cluster.records("wide")?.records.len(), 1);
    Ok(())
}

#[test]
fn a_throttled_connection_is_answered_at_once_and_then_not_read() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.add_rule(Rule::throttle(HOUR / 8).times(1))?;
    assert_eq!(client.call(1, 9, &idempotent(0, "tea"))?.throttle_time_ms, 450_000);
    client.send(1, 9, &idempotent(1, "toast"))?;
    cluster.advance(HOUR / 16)?;
    assert_eq!(cluster.records("orders")?.values(), ["tea"]);
    cluster.advance(HOUR / 16)?;
    assert_eq!(client.receive::<ProduceResponse>(1, 9)?.throttle_time_ms, 0);
    Ok(())
}

#[test]
fn a_request_without_a_reply_is_carried_out_and_its_connection_stays_until_it_is_closed() -> Outcome {
    let (cluster, mut client) = orders();
    let mut other = Client::new(cluster.bootstrap(), "other");
    other.leader_known_to(1)?;
    cluster.add_rule(Rule::no_reply().api("Produce"))?;
    client.send(1, 9, &idempotent(0, "tea"))?;
    client.send(1, 9, &idempotent(1, "toast"))?;
    cluster.wait(Wait::records("orders", 1))?;
    cluster.advance(HOUR / 16)?;
    cluster.disconnect(Some("app"))?;
    assert_eq!(client.receive::<ProduceResponse>(1, 9), Err(ErrorCode::NETWORK_EXCEPTION));
    assert_eq!(cluster.records("orders")?.values(), ["tea"]);
    assert_eq!(other.leader_known_to(1), Ok(1));
    assert_eq!(cluster.disconnect(Some("app")).unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn removing_a_rule_ends_its_delays() -> Outcome {
    let (cluster, mut client) = orders();
    let rule = cluster.add_rule(Rule::delay(HOUR))?;
    client.send(1, 9, &idempotent(0, "tea"))?;
    cluster.wait(Wait::hits(rule, 1))?;
    cluster.remove_rule(rule)?;
    assert_eq!(cluster.records("orders")?.values(), ["tea"]);
    Ok(())
}

#[test]
fn a_batch_is_stored_only_after_the_errors_that_follow_its_append() -> Outcome {
    for (code, acks, stored) in [
        (ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND, -1, 1),
        (ErrorCode::REQUEST_TIMED_OUT, -1, 1),
        (ErrorCode::REQUEST_TIMED_OUT, 1, 0),
        (ErrorCode::NOT_ENOUGH_REPLICAS, -1, 0),
    ] {
        let (cluster, mut client) = orders();
        cluster.add_rule(Rule::error(code))?;
        assert_eq!(client.produce(1, acks, "tea"), Err(code));
        assert_eq!(cluster.records("orders")?.records.len(), stored, "{code}");
    }
    Ok(())
}

#[test]
fn no_batch_overtakes_a_refused_one() -> Outcome {
    let (cluster, mut client) = orders();
    let mut send = |sequence: i32| client.offset_of(1, &idempotent(sequence, "tea"));
    cluster.add_rule(Rule::error(CODE).times(1))?;
    assert_eq!([0, 1, 0, 1].map(&mut send), [Err(CODE), Err(CODE), Ok(0), Ok(1)]);
    cluster.add_rule(Rule::error(CODE).times(1))?;
    let out_of_order = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!([2, 3, 2, 3].map(send), [Err(CODE), out_of_order, Ok(2), Ok(3)]);
    Ok(())
}

#[test]
fn a_missing_leader_is_an_error_of_the_partition() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.add_rule(Rule::error(ErrorCode::LEADER_NOT_AVAILABLE).api("Metadata"))?;
    assert_eq!(client.leader_known_to(1), Ok(-1));
    Ok(())
}

#[test]
fn an_expired_producer_is_no_longer_deduplicated() -> Outcome {
    let (cluster, mut client) = orders();
    let request = idempotent(0, "tea");
    assert_eq!([0; 2].map(|_| client.offset_of(1, &request)), [Ok(0), Ok(0)]);
    cluster.expire_producers()?;
    assert_eq!(client.offset_of(1, &request), Ok(1));
    Ok(())
}

#[test]
fn compact_keeps_the_last_value_of_each_key_and_all_of_other_topics() -> Outcome {
    let (cluster, _) = orders();
    for line in [
        "create-topic prices cleanup.policy=compact",
        "seed orders-0 key=a 1 key=a 2",
        "seed prices-0 key=a 1 key=b 2 key=c 3 key=d 4 key=a 5",
        "compact",
        "seed prices-0 key=b 6",
    ] {
        cluster.command(line.parse()?)?;
    }
    cluster.compact()?;
    assert_eq!(cluster.records("prices")?.values(), ["3", "4", "5", "6"]);
    assert_eq!(cluster.records("orders")?.values(), ["1", "2"]);
    Ok(())
}

#[test]
fn a_rule_that_could_never_act_is_refused() {
    let (cluster, _) = orders();
    for (rule, reason) in [
        (Rule::error(CODE).api("Prodce"), "the nearest is Produce"),
        (Rule::error(CODE).api("Heartbeat").topic("orders"), "by topic"),
        (Rule::error(CODE).api("Fetch").group("billing"), "by group"),
        (Rule::error(ErrorCode::NONE), "not an error"),
        (Rule::error(CODE).api("Metadata").partition(0), "by partition"),
        (Rule::error(CODE).api("Fetch").transactional_id("checkout"), "by transactional id"),
        (Rule::error(CODE).api("FindCoordinator").group("billing").transactional_id("checkout"), "by both"),
        (Rule::error(CODE).partition(-1), "from 0"),
        (Rule::throttle(HOUR).api("DescribeQuorum"), "no throttle time"),
        (Rule::no_reply().nth(0), "from 1"),
        (Rule::no_reply().lasts(Duration::ZERO), "more than no time"),
        (Rule::lose_reply().times(0), "at least once"),
        (Rule::lose_reply().broker(9), "no node 9"),
        (Rule::lose_reply().broker(100), "not a broker"),
    ] {
        let error = cluster.add_rule(rule).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_follower_whose_disk_refuses_leaves_the_isr_and_returns_when_it_is_mended() -> Outcome {
    for fault in ["fill-disk 2", "fail-disk 2"] {
        let (cluster, mut client) = orders();
        client.produce(1, -1, "tea")?;
        cluster.command(fault.parse()?)?;
        client.produce(1, 1, "toast")?;
        cluster.settle()?;
        assert_eq!(cluster.partition("orders", 0)?.isr, [1.into()]);
        cluster.mend_disk(2)?;
        cluster.settle()?;
        assert_eq!(cluster.partition("orders", 0)?.isr.len(), 2);
        assert_eq!(cluster.records(RecordQuery::new("orders").broker(2))?.values(), ["tea", "toast"]);
    }
    Ok(())
}

#[test]
fn a_leader_reads_from_a_full_disk_but_not_from_a_failed_one() -> Outcome {
    let (cluster, mut client) = orders();
    client.produce(1, -1, "tea")?;
    cluster.fill_disk(1)?;
    assert_eq!(client.produce(1, -1, "toast"), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    client.fetch(1, 0, -1)?;
    cluster.fail_disk(1)?;
    assert_eq!(client.fetch(1, 0, -1), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    cluster.settle()?;
    cluster.kill(1)?;
    assert!(cluster.start(1).unwrap_err().to_string().contains("the disk is failing"));
    cluster.wipe(1)?;
    cluster.start(1)?;
    cluster.settle()?;
    assert_eq!(cluster.records(RecordQuery::new("orders").broker(1))?.values(), ["tea"]);
    assert_eq!(cluster.fill_disk(100).unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}
