//! Wherever a crash falls inside a metadata transaction, all of it applies or none.

use std::time::Duration;

use mootlog_base::{Mark, RarePath};
use mootlog_storage::{BatchBuilder, Batches};

use crate::files::{FIRST_SEGMENT, copy_with, read, start};
use crate::network::{BROKERS, Network, SECOND, VOTERS, create};

const PARTITIONS: usize = 8;

/// A cluster whose controller has just begun to write a topic in several batches.
fn inside_a_transaction(voters: usize) -> Network {
    let begin = |seed| {
        let mut network = Network::new(seed, voters);
        network.probes.enable(RarePath::SplitMetadataChange, &mut network.rng);
        network.send(BROKERS[0], create("orders", PARTITIONS as i32));
        network.run(Duration::ZERO);
        network.probes.disable_rare_paths();
        network
    };
    (0..).map(begin).find(|network| network.voters[&VOTERS[0]].has_pending_work()).unwrap()
}

#[test]
fn a_log_that_ends_at_any_record_starts_with_all_of_a_transaction_or_none() {
    let mut network = inside_a_transaction(1);
    network.run(SECOND);
    let (disk, end_offset) = (&network.disks[&VOTERS[0]], network.image().end_offset());
    let mut segment = Vec::new();
    for batch in Batches::new(read(disk, FIRST_SEGMENT)).map(Result::unwrap) {
        for record in batch.records().unwrap() {
            let mut alone = BatchBuilder::new().stamped(record.offset, batch.leader_epoch());
            alone.push_record(&record);
            segment.extend(alone.build());

            let crashed = copy_with(disk, FIRST_SEGMENT, &segment);
            let expected = if record.offset.next() == end_offset { PARTITIONS } else { 0 };
            // The second start replays the abort that the first one wrote.
            for node in [(); 2].map(|()| start(&crashed).unwrap()) {
                assert!(!node.has_pending_work());
                assert_eq!(node.image().features().count(), 4, "an interrupted bootstrap is done again");
                assert_eq!(
                    (node.image().topics().count() * PARTITIONS, node.image().partition_count()),
                    (expected, expected)
                );
            }
        }
    }
}

#[test]
fn any_node_may_crash_between_any_two_batches() {
    for (voters, victim) in [(1, VOTERS[0]), (3, VOTERS[0]), (3, VOTERS[1]), (1, BROKERS[1])] {
        for millis in (0..60).step_by(5) {
            let mut network = inside_a_transaction(voters);
            network.run(Duration::from_millis(millis));
            let interrupted = victim == VOTERS[0] && network.voters[&victim].has_pending_work();
            network.kill(victim);
            network.start(victim);
            network.run_until(|network| {
                let sizes = network.brokers.values().map(|broker| broker.client.image().partition_count());
                assert!(sizes.clone().all(|size| size == 0 || size == PARTITIONS));
                sizes.min() == Some(PARTITIONS)
            });
            assert_eq!(network.probes.hits(Mark::InheritedTransactionAborted), u64::from(interrupted));
            network.run(3 * SECOND);
            network.assert_settled();
        }
    }
}
