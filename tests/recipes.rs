//! Seven failures that a Kafka client must be ready for, each staged through the Rust API.

// Tests run on the host.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod common;

use std::time::Duration;

use common::{Outcome, orders};
use mootlog::{ErrorCode, Rule};

#[test]
fn a_write_with_acks_1_is_lost_with_its_leader() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.hold_replication(2)?;
    assert_eq!(client.produce(1, 1, "tea"), Ok(0));
    cluster.kill(1)?;
    cluster.settle()?;
    assert_eq!(cluster.records("orders")?.values(), [""; 0]);
    Ok(())
}

#[test]
fn too_few_in_sync_replicas_refuse_a_write() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.command("configure orders min.insync.replicas=2".parse()?)?;
    cluster.stop(2)?;
    assert_eq!(client.produce(1, -1, "tea"), Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    Ok(())
}

#[test]
fn an_unclean_election_truncates_what_a_consumer_has_read() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.hold_replication(2)?;
    client.produce(1, 1, "tea")?;
    cluster.settle()?;
    assert_eq!(client.fetch(1, 0, -1)?.high_watermark, 1);
    cluster.elect_unclean("orders", 0, 2)?;
    assert_eq!(client.fetch(2, 1, 0)?.diverging_epoch.end_offset, 0);
    Ok(())
}

#[test]
fn a_broker_with_stale_metadata_names_the_old_leader() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.hold_metadata(3)?;
    cluster.elect("orders", 0, 2)?;
    assert_eq!(client.leader_known_to(3), Ok(1));
    assert_eq!(client.produce(1, -1, "tea"), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    Ok(())
}

#[test]
fn a_coordinator_moves_and_its_offsets_with_it() -> Outcome {
    let (cluster, mut client) = orders();
    let coordinator = client.commit("billing", 7)?;
    cluster.kill(coordinator)?;
    cluster.settle()?;
    assert_ne!(client.coordinator(0, "billing")?, coordinator);
    assert_eq!(client.committed("billing"), Ok(Some(7)));
    Ok(())
}

#[test]
fn a_retry_after_a_lost_reply_writes_a_duplicate() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.add_rule(Rule::lose_reply().api("Produce").times(1))?;
    assert_eq!(client.produce(1, -1, "tea"), Err(ErrorCode::NETWORK_EXCEPTION));
    assert_eq!(client.produce(1, -1, "tea"), Ok(1));
    assert_eq!(cluster.records("orders")?.values(), ["tea", "tea"]);
    Ok(())
}

#[test]
fn a_transaction_that_outlasts_its_timeout_is_aborted() -> Outcome {
    let (cluster, mut client) = orders();
    let transaction = client.begin("payments", "tea")?;
    cluster.advance(Duration::from_secs(60))?;
    assert_eq!(client.end(transaction), Err(ErrorCode::INVALID_TXN_STATE));
    assert!(cluster.records("orders")?.records[0].aborted);
    Ok(())
}
