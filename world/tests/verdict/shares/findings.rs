//! The findings about share groups, and their near misses.

use mootlog_report::verdict::FindingKind::{Archived, Unacknowledged};

use super::*;

const TWO_DELIVERIES: &str = "share.delivery.count.limit=2";

fn release_twice(rig: &mut Rig, member: &mut Member) {
    for _ in 0..2 {
        member.take(rig);
        assert_eq!(member.mark(rig, 0, 0, RELEASE), ErrorCode::NONE);
    }
}

#[test]
fn a_record_at_its_limit_is_a_finding_and_a_rejected_one_is_not() {
    let (mut rig, mut a) = (queue(3, &[TWO_DELIVERIES]), Member::new("a"));
    release_twice(&mut rig, &mut a);
    assert_eq!(a.mark(&mut rig, 1, 1, REJECT), ErrorCode::NONE);
    a.accept(&mut rig, 2, 2);
    assert_eq!(rig.findings(), [(Archived, vec![(0, 0)])]);
    let (finding, seen) = (rig.only(Archived), rig.report().seen);
    assert_eq!((finding.client_id.as_str(), finding.unavoidable), ("a", false));
    assert_eq!((seen.records_read, seen.redeliveries, seen.records_accepted), (4, 1, 1));
}

#[test]
fn only_a_dead_letter_that_was_written_excuses_it() {
    for (takes_them, expected) in [(true, &[][..]), (false, &[Archived])] {
        let settings = [TWO_DELIVERIES, "errors.deadletterqueue.topic.name=dlq.orders"];
        let (mut rig, mut a) = (queue(1, &settings), Member::new("a"));
        rig.ctl(&format!("create-topic dlq.orders errors.deadletterqueue.group.enable={takes_them}; settle"));
        release_twice(&mut rig, &mut a);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_consumer_that_crashes_at_each_delivery_is_told_so() {
    let (mut rig, mut a) = (queue(1, &[TWO_DELIVERIES]), Member::new("a"));
    rig.ctl("reset-report");
    for _ in 0..2 {
        a.take(&mut rig);
        a.exit(&mut rig);
    }
    assert!(rig.only(Archived).evidence.contains("session ended"));
}

#[test]
fn leaving_after_a_failed_acknowledgement_is_a_finding_until_the_records_are_finished() {
    let (mut rig, mut a, mut b) = (queue(3, &[]), Member::new("a"), Member::new("b"));
    a.take(&mut rig);
    rig.ctl("elect orders-0 2; settle");
    assert_eq!(a.mark(&mut rig, 0, 1, ACCEPT), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(rig.kinds(), [], "it may yet poll again");
    a.exit(&mut rig);
    assert_eq!(rig.findings(), [(Unacknowledged, vec![(0, 1)])]);
    assert_eq!(rig.report().seen.failed_acknowledgements, 1);
    b.follow(&rig).take(&mut rig);
    b.accept(&mut rig, 0, 2);
    assert_eq!(rig.kinds(), []);
}

#[test]
fn a_dropped_acknowledgement_counts_and_one_whose_reply_was_lost_does_not() {
    for (action, expected) in [("drop", &[Unacknowledged][..]), ("lose-reply", &[])] {
        let (mut rig, mut a) = (queue(1, &[]), Member::new("a"));
        a.take(&mut rig);
        rig.ctl(&format!("rule {action} api=ShareAcknowledge times=1"));
        assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::NETWORK_EXCEPTION);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_refused_retry_is_no_finding_if_the_first_attempt_outlived_its_leader() {
    let (mut rig, mut a) = (queue(1, &[]), Member::new("a"));
    a.take(&mut rig);
    assert_eq!(state_coordinator(&rig), 3);
    rig.ctl("hold-replication 2");
    rig.post(1, &a.acknowledge_request(&rig, 0, 0, ACCEPT), 2);
    rig.ctl("kill 1; release 2; settle");
    a.broker = rig.leader();
    assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::SHARE_SESSION_NOT_FOUND);
    a.exit(&mut rig);
    assert_eq!(rig.kinds(), []);
}

#[test]
fn an_acceptance_after_the_lock_expired_is_a_finding_unless_a_command_moved_the_clock() {
    for is_own_fault in [true, false] {
        let (mut rig, mut a, mut b) = (queue(1, &[]), Member::new("a"), Member::new("b"));
        a.take(&mut rig);
        if is_own_fault {
            rig.wait_secs(31)
        } else {
            _ = rig.ctl("advance 31s")
        }
        assert_eq!(a.mark(&mut rig, 0, 0, ACCEPT), ErrorCode::INVALID_RECORD_STATE);
        assert_eq!(b.take(&mut rig), "0-0#2");
        b.accept(&mut rig, 0, 0);
        assert_eq!(rig.kinds(), Vec::from_iter(is_own_fault.then_some(Unacknowledged)));
    }
}

#[test]
fn a_member_that_polls_on_through_faults_is_accused_of_nothing() {
    let (mut rig, mut a) = (queue(0, &[]), Member::new("a"));
    let faults = [
        "elect orders-0 2",
        "kill 2",
        "start 2; settle; disconnect",
        "rule drop api=ShareAcknowledge times=1",
    ];
    for (offset, fault) in (0..).zip(faults) {
        Member::new("writer").speak(&mut rig).write(ALL, offset..offset + 1);
        a.follow(&rig).take(&mut rig);
        rig.ctl(&format!("{fault}; settle"));
        assert_ne!(a.mark(&mut rig, offset, offset, ACCEPT), ErrorCode::NONE);
        assert!(a.follow(&rig).take(&mut rig).starts_with(&format!("{offset}-{offset}#")));
        a.accept(&mut rig, offset, offset);
        rig.wait_secs(40);
    }
    assert_eq!(rig.kinds(), []);
    a.exit(&mut rig);
    assert_eq!(rig.kinds(), []);
}
