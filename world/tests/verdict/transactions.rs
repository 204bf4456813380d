use mootlog_base::ErrorCode;
use mootlog_report::verdict::FindingKind::*;

use crate::rig::{ALL, LEAVE_BEHIND, LOSE_REPLY, Producer, Rig, UNCLEAN};

/// A transaction with records at offsets 0 and 1, whose coordinator is not broker 3.
fn begin() -> (Rig, Producer) {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    assert_ne!(rig.coordinator("shop", 1), 3);
    rig.write_in_transaction(&mut producer, 0..2);
    (rig, producer)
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
fn a_transaction_with_only_offsets_is_left_open_too() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    rig.commit_in_transaction(&producer, 0);
    assert_eq!(rig.only(OpenTransaction).headline(), "offsets in a transaction left open");
    rig.end_transaction(&mut producer, true);
    assert_eq!(rig.findings(), []);
}

#[test]
fn an_end_that_was_refused_leaves_the_transaction_open() {
    let (mut rig, mut producer) = begin();
    rig.ctl("rule error COORDINATOR_NOT_AVAILABLE api=EndTxn times=1");
    assert_ne!(rig.ask_for_end(&mut producer, true), 0);
    rig.exit();
    let finding = rig.only(OpenTransaction);
    assert!(finding.evidence.ends_with("its EndTxn got COORDINATOR_NOT_AVAILABLE, and it left"), "{finding}");
    rig.end_transaction(&mut producer, true);
    assert_eq!(rig.findings(), []);
}

#[test]
fn the_advice_on_an_open_transaction_fits_what_its_producer_did() {
    let (mut rig, _) = begin();
    assert!(rig.only(OpenTransaction).prevention.starts_with("commit or abort sooner"));
    rig.exit();
    assert!(rig.only(OpenTransaction).prevention.starts_with("commit or abort before closing"));

    let (mut rig, _) = begin();
    rig.ctl("kill 1; start 1; settle");
    rig.connect(1);
    rig.wait_secs(15);
    rig.exit();
    let finding = rig.only(OpenTransaction);
    assert!(finding.prevention.starts_with("the producer hangs") && !finding.unavoidable, "{finding}");
    assert_eq!(finding.faults[0].command, "kill 1");
}

#[test]
fn a_transaction_that_the_cluster_ends_before_its_time_was_unavoidable() {
    for is_early in [true, false] {
        let (mut rig, _) = begin();
        if is_early {
            drop(rig.ctl("advance 2m"))
        } else {
            rig.wait_secs(120)
        }
        assert_eq!(rig.only(OpenTransaction).unavoidable, is_early);
    }
}

#[test]
fn a_marker_that_an_unclean_election_loses_leaves_its_records_undecided() {
    for (committed, word) in [(true, "was committed"), (false, "was aborted")] {
        let (mut rig, mut producer) = begin();
        rig.ctl(LEAVE_BEHIND);
        rig.end_transaction(&mut producer, committed);
        rig.ctl(UNCLEAN);
        assert_eq!(rig.findings(), [(LostMarker, vec![(0, 1)])]);
        let finding = rig.only(LostMarker);
        assert!(finding.evidence.contains(word), "{finding}");
        assert!(finding.faults.iter().any(|it| it.command == "elect orders-0 3 --unclean"), "{finding}");
    }
}

#[test]
fn the_next_marker_mends_a_lost_one_only_if_it_decides_the_same() {
    for (committed, expected) in [(true, vec![]), (false, vec![(LostMarker, vec![(0, 1)])])] {
        let (mut rig, mut producer) = begin();
        rig.ctl(LEAVE_BEHIND);
        rig.end_transaction(&mut producer, true);
        rig.ctl(UNCLEAN);
        rig.write_in_transaction(&mut producer, 2..4);
        rig.end_transaction(&mut producer, committed);
        assert_eq!(rig.findings(), expected);
    }
}

#[test]
fn a_marker_that_was_never_replicated_is_not_lost_since_its_coordinator_writes_it_again() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(true);
    rig.write_in_transaction(&mut producer, 0..2);
    // Only the link that carries the marker is cut, so that the coordinator's own log goes on.
    let others: Vec<_> = (1..=3).filter(|id| *id != rig.coordinator("shop", 1)).collect();
    let (leader, follower) = (others[0], others[1]);
    rig.ctl(&format!("elect orders-0 {leader}; settle; cut {leader} {follower}"));
    rig.end_transaction(&mut producer, true);
    rig.ctl(&format!("elect orders-0 {follower}"));
    assert_eq!(rig.findings(), []);
    rig.ctl("heal; advance 5s; settle");
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_transaction_that_is_done_again_after_an_abort_doubles_nothing() {
    for (committed, expected) in [(false, vec![]), (true, vec![(Doubled, vec![(5, 6)])])] {
        let (mut rig, mut producer) = begin();
        rig.ctl(LOSE_REPLY);
        assert_eq!(rig.produce_as(1, ALL, producer.batch(2..4), producer.transactional_id.clone()), None);
        rig.end_transaction(&mut producer, committed);
        rig.write_in_transaction(&mut producer, 2..4);
        rig.end_transaction(&mut producer, true);
        assert_eq!(rig.findings(), expected);
    }
}

#[test]
fn refused_records_are_given_up_only_if_their_transaction_commits_without_them() {
    for (committed, expected) in [(false, vec![]), (true, vec![GaveUp])] {
        let (mut rig, mut producer) = begin();
        rig.ctl("rule error NOT_ENOUGH_REPLICAS api=Produce times=1");
        let refusal = rig.produce_as(1, ALL, producer.batch(2..4), producer.transactional_id.clone());
        assert_eq!(refusal, Some(ErrorCode::NOT_ENOUGH_REPLICAS.0));
        rig.end_transaction(&mut producer, committed);
        rig.exit();
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_transaction_that_a_kill_leaves_open_was_unavoidable() {
    for (command, unavoidable) in [("kill-app", true), ("double-app", false)] {
        let (mut rig, _) = begin();
        rig.ctl(command);
        rig.exit();
        let finding = rig.only(OpenTransaction);
        assert_eq!((finding.unavoidable, finding.faults.len()), (unavoidable, usize::from(unavoidable)));
    }
}

#[test]
fn a_kill_excuses_no_transaction_of_another_process() {
    for (killed, unavoidable) in [(0, true), (1, false)] {
        for is_on_its_way in [false, true] {
            let mut rig = Rig::start();
            let mut producer = rig.producer(true);
            rig.connect(1);
            if !is_on_its_way {
                rig.write_in_transaction(&mut producer, 0..2);
            }
            rig.kill_instance(killed);
            rig.kill_instance(2);
            rig.write_in_transaction(&mut producer, 2..4);
            rig.exit();
            assert_eq!(rig.only(OpenTransaction).unavoidable, unavoidable, "{killed} {is_on_its_way}");
        }
    }
}

#[test]
fn a_write_that_was_on_its_way_at_the_kill_opens_a_transaction_unavoidably() {
    for (seconds, unavoidable) in [(0, true), (1, false)] {
        let mut rig = Rig::start();
        let mut producer = rig.producer(true);
        rig.ctl("kill-app");
        rig.wait_secs(seconds);
        rig.write_in_transaction(&mut producer, 0..2);
        rig.exit();
        assert_eq!(rig.only(OpenTransaction).unavoidable, unavoidable, "{seconds}");
    }
}

#[test]
fn a_timeout_is_unavoidable_while_the_producer_is_refused_but_not_long_after_it_left() {
    for (seconds, unavoidable) in [(0, true), (3, false)] {
        let (mut rig, mut producer) = begin();
        rig.ctl("rule error NOT_COORDINATOR api=EndTxn times=1");
        assert_ne!(rig.ask_for_end(&mut producer, true), 0);
        rig.exit();
        rig.wait_secs(seconds);
        let id = rig.transactional_id(&producer);
        rig.ctl(&format!("expire-transaction {id}; settle"));
        assert_eq!(rig.only(OpenTransaction).unavoidable, unavoidable, "{seconds}");
    }
}

#[test]
fn a_timeout_is_unavoidable_while_another_request_of_its_client_is_refused() {
    for (seconds, unavoidable) in [(0, true), (3, false)] {
        let (mut rig, producer) = begin();
        rig.ctl("rule error NOT_LEADER_OR_FOLLOWER api=Fetch times=1");
        rig.fetch_from(3, 0, true, 1 << 20);
        rig.exit();
        rig.wait_secs(seconds);
        let id = rig.transactional_id(&producer);
        rig.ctl(&format!("expire-transaction {id}; settle"));
        assert_eq!(rig.only(OpenTransaction).unavoidable, unavoidable, "{seconds}");
    }
}

#[test]
fn a_timeout_is_not_excused_by_a_refusal_that_its_producer_has_long_had_time_to_get_past() {
    let (mut rig, mut producer) = begin();
    rig.ctl("rule error NOT_COORDINATOR api=EndTxn times=1");
    assert_ne!(rig.ask_for_end(&mut producer, true), 0);
    rig.wait_secs(120);
    let finding = rig.only(OpenTransaction);
    assert!(finding.prevention.starts_with("the producer hangs") && !finding.unavoidable, "{finding}");
}
