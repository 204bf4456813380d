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

/// A record as a real client stamps it, whatever has been done to the cluster's clock.
fn stamped_now(builder: BatchBuilder, value: &str) -> bytes::Bytes {
    let now = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap();
    builder.record(mootlog::WallTime(0) + now, Some(b"key"), Some(value.as_bytes())).build()
}

#[test]
fn an_advance_ages_only_what_was_written_before_it() -> Outcome {
    let (cluster, mut client) = orders();
    cluster
        .command("configure orders retention.ms=1000000 message.timestamp.before.max.ms=60000".parse()?)?;
    client.offset_of(1, &write(&["orders"], -1, stamped_now(BatchBuilder::new(), "old")))?;
    cluster.advance(5 * UPKEEP)?;
    assert_eq!(values(&cluster, 1), [""; 0]);
    client.offset_of(1, &write(&["orders"], -1, stamped_now(BatchBuilder::new(), "new")))?;
    cluster.seed_records(SeedRecords::to("orders", 0).values(["seeded"]))?;
    cluster.advance(2 * UPKEEP)?;
    assert_eq!([values(&cluster, 1), values(&cluster, 2)], [["new", "seeded"]; 2]);
    let records = cluster.records("orders")?.records;
    assert!(records[1].timestamp - records[0].timestamp < UPKEEP, "the broker's time is the client's");
    cluster.advance(3 * UPKEEP)?;
    assert_eq!(values(&cluster, 1), [""; 0]);
    Ok(())
}

#[test]
fn an_advance_neither_expires_a_later_producer_nor_compacts_a_later_record_early() -> Outcome {
    let topic = "orders cleanup.policy=compact min.compaction.lag.ms=1000000 min.cleanable.dirty.ratio=0 segment.ms=1";
    let cluster = Cluster::builder().brokers(1).config("producer.id.expiration.ms", 1_000_000).start()?;
    cluster.command(format!("create-topic {topic}").parse()?)?;
    let mut client = crate::common::Client::new(cluster.bootstrap(), "app");
    let request = |sequence, value| {
        let builder = BatchBuilder::new().producer(ProducerId(7), ProducerEpoch(0), sequence);
        write(&["orders"], -1, stamped_now(builder, value))
    };
    cluster.advance(5 * UPKEEP)?;
    client.offset_of(1, &request(0, "first"))?;
    client.offset_of(1, &request(1, "second"))?;
    cluster.skip(UPKEEP)?;
    assert_eq!(values(&cluster, 1), ["first", "second"]);
    assert_eq!(client.offset_of(1, &request(1, "second")), Ok(1), "the retry is known for what it is");
    cluster.skip(3 * UPKEEP)?;
    assert_eq!(values(&cluster, 1), ["second"]);
    assert_eq!(client.offset_of(1, &request(9, "third")), Ok(2), "the producer has expired");
    Ok(())
}

#[test]
fn skips_add_up_across_restarts_downtime_and_a_new_disk() {
    for story in [
        "skip 4d; stop 1; stop 2; start 2; start 1; settle",
        "stop 1; kill 2; skip 4d; start 2; start 1; settle",
        "skip 4d; wipe 2; start 2; settle; stop 1",
    ] {
        let (cluster, _) = orders();
        let run =
            |lines: &str| lines.split(';').for_each(|it| _ = cluster.command(it.parse().unwrap()).expect(it));
        run("configure orders segment.ms=86400000; seed orders-0 old");
        run(story);
        assert_eq!(values(&cluster, 2), ["old"], "{story}");
        run("seed orders-0 new; skip 4d");
        assert_eq!(values(&cluster, 2), ["new"], "{story}");
        run("stop 1; stop 2; skip 4d; start 2; settle");
        assert_eq!(values(&cluster, 2), [""; 0], "{story}");
    }
}

#[test]
fn skips_add_up_across_starts_on_one_data_directory() -> Outcome {
    let folder = tempfile::tempdir()?;
    let start = || Cluster::builder().brokers(1).data_dir(folder.path()).topic("orders", 1, 1).start();
    let mut left = Vec::new();
    for value in ["first", "second", "third"] {
        let cluster = start()?;
        cluster.command("configure orders segment.ms=86400000".parse()?)?;
        cluster.seed_records(SeedRecords::to("orders", 0).values([value]))?;
        let mut client = crate::common::Client::new(cluster.bootstrap(), "app");
        client.commit(value, 1)?;
        cluster.skip(4 * DAY)?;
        left.push((values(&cluster, 1).concat(), client.committed("first")?));
    }
    assert_eq!(left, [("first".into(), Some(1)), ("second".into(), None), ("third".into(), None)]);
    Ok(())
}

#[test]
fn a_record_at_the_offset_of_a_lost_one_does_not_inherit_its_age() -> Outcome {
    let (cluster, _) = orders();
    let story = "stop 2; seed orders-0 lost; skip 4d; kill 1; start 2; advance 20s; elect orders-0 2 --unclean; \
                 settle; seed orders-0 new; skip 4d";
    for line in story.split(';') {
        cluster.command(line.parse()?)?;
    }
    assert_eq!(values(&cluster, 2), ["new"]);
    Ok(())
}
