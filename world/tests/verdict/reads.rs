use mootlog_world::FindingKind::*;

use crate::rig::{ALL, Rig};

const UNCLEAN: &str = "hold-replication 3; heal; settle; elect orders-0 3 --unclean; release 3; settle";
const LEAVE_BEHIND: &str = "isolate 3; settle";

#[test]
fn a_commit_past_unfetched_records_skips_them_until_anyone_fetches() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..10);
    rig.client_id = "biller";
    assert!(rig.fetch(4, false));
    assert_eq!(rig.commit(10), 0);
    assert_eq!(rig.findings(), [(Skipped, vec![(0, 3)])]);
    assert_eq!(rig.report().findings[0].client_id, "biller");
    rig.client_id = "other";
    assert!(rig.fetch(0, false));
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_reply_that_was_lost_fetched_nothing_and_a_refused_commit_skips_nothing() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..3);
    rig.ctl(
        "rule lose-reply api=Fetch times=1; rule error COORDINATOR_NOT_AVAILABLE api=OffsetCommit times=1",
    );
    assert!(!rig.fetch(0, false));
    assert_ne!(rig.commit(3), 0);
    assert_eq!(rig.findings(), []);
    assert_eq!(rig.commit(2), 0);
    assert_eq!(rig.findings(), [(Skipped, vec![(0, 1)])]);
}

#[test]
fn markers_and_aborted_records_are_not_skipped() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    for committed in [false, true] {
        rig.write_in_transaction(&mut producer, 0..2);
        rig.end_transaction(&mut producer, committed);
    }
    assert_eq!(rig.commit(6), 0);
    assert_eq!(rig.findings(), [(Skipped, vec![(3, 4)])]);
    assert!(rig.fetch(3, true));
    assert_eq!(rig.findings(), []);
}

#[test]
fn records_that_were_read_are_truncated_and_their_successors_skipped() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    rig.ctl(LEAVE_BEHIND);
    rig.write(ALL, 2..4);
    assert!(rig.fetch(0, true));
    rig.ctl(UNCLEAN);
    rig.write(ALL, 4..6);
    assert_eq!(rig.commit(4), 0);
    assert_eq!(rig.findings(), [Lost, ReadTruncated, Skipped].map(|kind| (kind, vec![(2, 3)])));
}

#[test]
fn only_a_consumer_of_uncommitted_records_reads_aborted_ones() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    for committed in [true, false] {
        rig.write_in_transaction(&mut producer, 0..2);
        rig.end_transaction(&mut producer, committed);
    }
    assert!(rig.fetch(0, true));
    assert_eq!(rig.findings(), []);
    assert!(rig.fetch(0, false));
    assert_eq!(rig.findings(), [(ReadAborted, vec![(3, 4)])]);
}

#[test]
fn aborted_records_that_are_truncated_are_neither_lost_nor_read() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    rig.ctl(LEAVE_BEHIND);
    rig.write_in_transaction(&mut producer, 0..2);
    rig.end_transaction(&mut producer, false);
    assert!(rig.fetch(0, true));
    rig.ctl(UNCLEAN);
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_transaction_is_left_open_until_it_ends_and_for_good_if_it_times_out() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    rig.write_in_transaction(&mut producer, 0..2);
    assert_eq!(rig.findings(), [(OpenTransaction, vec![(0, 1)])]);
    rig.end_transaction(&mut producer, true);
    assert_eq!(rig.findings(), []);

    rig.write_in_transaction(&mut producer, 2..4);
    rig.ctl("advance 2m");
    assert_eq!(rig.findings(), [(OpenTransaction, vec![(3, 4)])]);
    assert!(rig.report().findings[0].evidence.contains("the cluster aborted it"));
}

#[test]
fn a_transaction_that_a_successor_aborts_is_not_left_open() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    rig.write_in_transaction(&mut producer, 0..2);
    rig.producer(true);
    assert_eq!(rig.findings(), []);
}

#[test]
fn findings_outlast_the_records_that_retention_takes() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    rig.ctl("elect orders-0 2; settle");
    rig.ctl(LEAVE_BEHIND);
    rig.write(ALL, 2..4);
    rig.ctl(UNCLEAN);
    rig.write(ALL, 4..6);
    let found = rig.findings();
    assert_eq!(found, [(Lost, vec![(2, 3)])]);
    rig.ctl("elect orders-0 1; skip 30d; settle");
    assert_eq!(rig.ctl("records orders").to_string(), "");
    assert_eq!(rig.findings(), found);
}
