//! `advance` and `skip`.

use std::time::Duration;

use kafka_protocol::messages::ListTransactionsRequest;
use mootlog::{Cluster, ErrorCode, RecordQuery, SeedRecords, Wait};
use mootlog_base::{ProducerEpoch, ProducerId};
use mootlog_storage::BatchBuilder;

use crate::common::{Outcome, batch, orders, write};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Long enough for a round of retention and compaction.
const UPKEEP: Duration = Duration::from_secs(301);

fn values(cluster: &Cluster, broker: i32) -> Vec<String> {
    cluster.records(RecordQuery::new("orders").broker(broker)).unwrap().values()
}

#[test]
fn a_minute_ends_sessions_and_transactions_and_fences_no_broker() -> Outcome {
    let (cluster, mut client) = orders();
    client.join("billing")?;
    client.begin("payments", "tea")?;
    cluster.wait(Wait::members("billing", 1).within(Duration::ZERO))?;
    let metadata_end = || cluster.state().unwrap().controllers[0].metadata_offset;
    let before = metadata_end();
    cluster.advance(Duration::from_secs(60))?;
    cluster.wait(Wait::members("billing", 0).within(Duration::ZERO))?;
    assert!(cluster.records("orders")?.records[0].aborted);
    assert_eq!(metadata_end(), before, "the controller had nothing to say");
    Ok(())
}

#[test]
fn a_week_takes_old_records_and_leaves_later_ones_fresh() -> Outcome {
    let (cluster, mut client) = orders();
    client.produce(1, -1, "old")?;
    cluster.skip(7 * DAY)?;
    assert_eq!([values(&cluster, 1), values(&cluster, 2)], [[""; 0]; 2]);
    cluster.command("configure orders message.timestamp.before.max.ms=3600000".parse()?)?;
    assert_eq!(client.produce(1, -1, "new"), Ok(1));
    cluster.advance(UPKEEP)?;
    assert_eq!([values(&cluster, 1), values(&cluster, 2)], [["new"]; 2]);
    Ok(())
}

#[test]
fn skips_add_up_for_each_record_from_when_it_was_written() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.command("configure orders segment.ms=86400000".parse()?)?;
    client.produce(1, -1, "first")?;
    cluster.skip(4 * DAY)?;
    client.produce(1, -1, "second")?;
    assert_eq!(values(&cluster, 1), ["first", "second"]);
    cluster.skip(4 * DAY)?;
    assert_eq!(values(&cluster, 1), ["second"]);
    cluster.skip(4 * DAY)?;
    assert_eq!(values(&cluster, 1), [""; 0]);
    Ok(())
}

#[test]
fn a_week_compacts_and_the_next_removes_tombstones() -> Outcome {
    let (cluster, _) = orders();
    cluster.command("configure orders cleanup.policy=compact min.cleanable.dirty.ratio=0".parse()?)?;
    cluster.seed_records(
        SeedRecords::to("orders", 0).keyed("a", "1").keyed("b", "2").keyed("a", "3").tombstone("b"),
    )?;
    cluster.skip(7 * DAY)?;
    assert_eq!(values(&cluster, 2), ["3", ""]);
    cluster.seed_records(SeedRecords::to("orders", 0).keyed("c", "4"))?;
    cluster.skip(7 * DAY)?;
    assert_eq!(values(&cluster, 2), ["3", "4"]);
    Ok(())
}

#[test]
fn a_day_forgets_an_idle_producer_but_not_one_that_writes_afterwards() -> Outcome {
    let (cluster, mut client) = orders();
    let request = |sequence| {
        write(
            &["orders"],
            -1,
            batch(BatchBuilder::new().producer(ProducerId(7), ProducerEpoch(0), sequence), "tea"),
        )
    };
    client.offset_of(1, &request(0))?;
    assert_eq!(client.offset_of(1, &request(5)), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    cluster.skip(DAY)?;
    assert_eq!(client.offset_of(1, &request(5)), Ok(1));
    cluster.advance(2 * UPKEEP)?;
    assert_eq!(client.offset_of(1, &request(5)), Ok(1), "the retry is known for what it is");
    Ok(())
}

#[test]
fn a_week_expires_offsets_and_transactional_ids_even_across_a_change_of_coordinator() -> Outcome {
    let (cluster, mut client) = orders();
    let coordinator = client.commit("billing", 7)?;
    let transaction = client.begin("payments", "tea")?;
    client.end(transaction)?;
    cluster.skip(4 * DAY)?;
    client.commit("shipping", 8)?;
    cluster.stop(coordinator)?;
    cluster.start(coordinator)?;
    cluster.settle()?;
    let mut client = crate::common::Client::new(cluster.bootstrap(), "app");
    assert_eq!(client.committed("billing"), Ok(Some(7)));
    let broker = client.coordinator(1, "payments")?;
    assert_eq!(client.call(broker, 0, &ListTransactionsRequest::default())?.transaction_states.len(), 1);
    cluster.skip(3 * DAY)?;
    assert_eq!([client.committed("billing")?, client.committed("shipping")?], [None, Some(8)]);
    assert_eq!(client.call(broker, 0, &ListTransactionsRequest::default())?.transaction_states, []);
    Ok(())
}
