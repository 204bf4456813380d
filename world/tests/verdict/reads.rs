use mootlog_report::verdict::FindingKind::*;

use crate::rig::{ALL, LEAVE_BEHIND, Rig, UNCLEAN};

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
    assert_eq!(rig.findings(), [Lost, Skipped, ReadTruncated].map(|kind| (kind, vec![(2, 3)])));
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

/// The group `billing` starts at offset 4 of 10.
fn skip_four(rig: &mut Rig) {
    assert!(rig.fetch(4, false));
    assert_eq!(rig.commit(10), 0);
    assert_eq!(rig.findings(), [(Skipped, vec![(0, 3)])]);
}

#[test]
fn a_skip_stays_whoever_reads_the_records_later_and_whatever_becomes_of_them() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..10);
    skip_four(&mut rig);
    let found = rig.report().findings;
    assert!(found[0].prevention.starts_with("auto.offset.reset=earliest"));
    for (instance, client_id) in [(1, "app"), (2, "other")] {
        (rig.instance, rig.client_id, rig.group) = (instance, client_id, "audit");
        assert!(rig.fetch(0, false));
        assert_eq!(rig.commit(10), 0);
        assert_eq!(rig.report().findings, found);
    }
    for commands in ["skip 30d; settle", "delete-topic orders; settle"] {
        rig.ctl(commands);
        assert_eq!(rig.report().findings, found);
    }
}

#[test]
fn what_another_group_read_earlier_does_not_hide_a_skip() {
    for (client_id, joins) in [("other", false), ("app", true)] {
        let mut rig = Rig::start();
        rig.write(ALL, 0..10);
        (rig.instance, rig.client_id, rig.group) = (1, client_id, "audit");
        assert!(rig.fetch(0, false));
        assert_eq!(rig.commit(10), 0);
        (rig.instance, rig.client_id, rig.group) = (0, "app", "billing");
        if joins {
            let member = rig.join();
            rig.leave(&member);
        }
        skip_four(&mut rig);
    }
}

#[test]
fn a_group_that_comes_back_for_the_records_has_not_skipped_them() {
    for commits_back in [false, true] {
        let mut rig = Rig::start();
        rig.write(ALL, 0..10);
        skip_four(&mut rig);
        assert!(if commits_back { rig.commit(0) == 0 } else { rig.fetch(0, false) });
        assert_eq!(rig.findings(), []);
    }
}

#[test]
fn one_client_may_commit_what_another_has_fetched_for_it() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..4);
    assert!(rig.fetch(0, false));
    (rig.instance, rig.client_id) = (1, "committer");
    assert_eq!(rig.commit(4), 0);
    assert_eq!(rig.findings(), []);

    rig.write(ALL, 4..6);
    assert_eq!(rig.commit(6), 0);
    assert_eq!(rig.findings(), [(Skipped, vec![(4, 5)])]);
    assert!(!rig.only(Skipped).prevention.contains("auto.offset.reset"), "the group had an offset");
}

#[test]
fn a_commit_beyond_the_end_skips_the_records_that_come_later() {
    let mut rig = Rig::start();
    assert_eq!(rig.commit(2), 0);
    assert_eq!(rig.findings(), []);
    rig.write(ALL, 0..4);
    assert_eq!(rig.findings(), [(Skipped, vec![(0, 1)])]);
}

#[test]
fn a_transactions_offsets_skip_records_only_if_it_commits() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    let mut producer = rig.producer(true);
    for (committed, expected) in [(false, vec![]), (true, vec![(Skipped, vec![(0, 1)])])] {
        rig.commit_in_transaction(&producer, 2);
        rig.end_transaction(&mut producer, committed);
        assert_eq!(rig.findings(), expected);
    }
}

#[test]
fn records_that_are_read_again_are_counted_and_no_finding() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..4);
    assert!(rig.fetch(0, false) && rig.fetch(3, false));
    rig.client_id = "other";
    assert!(rig.fetch(0, false));
    let report = rig.report();
    assert_eq!((report.seen.records_read, report.seen.records_read_again, report.findings), (9, 1, vec![]));
}

#[test]
fn a_group_that_never_fetches_may_store_anyones_offset_unless_it_has_had_members() {
    for (joins, expected) in [(false, vec![]), (true, vec![(Skipped, vec![(0, 3)])])] {
        let mut rig = Rig::start();
        rig.write(ALL, 0..4);
        (rig.instance, rig.client_id, rig.group) = (1, "other", "audit");
        assert!(rig.fetch(0, false) && rig.commit(4) == 0);
        (rig.instance, rig.client_id, rig.group) = (0, "app", "billing");
        assert_eq!(rig.commit(0), 0);
        if joins {
            let member = rig.join();
            rig.leave(&member);
        }
        assert_eq!(rig.commit(4), 0);
        assert_eq!(rig.findings(), expected);
    }
}
