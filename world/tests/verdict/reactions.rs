//! What a client did after a fault. Each test has the clients that are right to behave almost the same.

use std::time::Duration;

use mootlog_base::ErrorCode;
use mootlog_report::verdict::FindingKind::*;

use crate::rig::{ALL, LAG, LOSE_REPLY, Rig, batch, later};

const REFUSE: &str = "rule error NOT_ENOUGH_REPLICAS api=Produce times=1";

/// A client whose records 0 and 1 have just failed, after these commands.
fn refused(commands: &str) -> Rig {
    let mut rig = Rig::start();
    rig.ctl(commands);
    assert_ne!(rig.produce(1, ALL, batch(0..2).build()), Some(0));
    rig
}

#[test]
fn a_client_that_leaves_refused_records_behind_has_given_up() {
    for (commands, cause) in [
        (REFUSE, "rule error NOT_ENOUGH_REPLICAS api=Produce"),
        ("elect orders-0 2; advance 1s", "elect orders-0 2"),
    ] {
        let mut rig = refused(commands);
        rig.write(ALL, 1..4);
        assert_eq!(rig.findings(), [], "it may yet retry");
        rig.exit();
        let finding = rig.only(GaveUp);
        assert_eq!(
            (finding.count, finding.faults[0].command.as_str(), finding.unavoidable),
            (1, cause, false)
        );
    }
}

#[test]
fn records_that_anyone_sends_again_in_any_form_were_not_given_up() {
    let mut rig = refused(REFUSE);
    rig.exit();
    assert_eq!(rig.kinds(), [GaveUp]);
    rig.client_id = "restarted";
    assert_eq!(rig.produce(1, ALL, later(0..2).build()), Some(0));
    assert_eq!(rig.findings(), []);
}

#[test]
fn records_that_were_stored_without_a_reply_are_given_up_only_if_they_are_lost() {
    for (lag, expected) in [("settle", vec![]), (LAG, vec![GaveUp])] {
        let mut rig = refused(&format!("{lag}; {LOSE_REPLY}"));
        rig.ctl("elect orders-0 2; release 2; release 3; settle");
        rig.write(ALL, 2..4);
        rig.exit();
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_client_may_leave_a_cluster_that_still_refuses_it() {
    for (repair, expected) in [("settle", vec![]), ("start 2; settle", vec![GaveUp])] {
        let mut rig = refused("stop 2; stop 3; settle");
        rig.ctl(repair);
        rig.exit();
        rig.ctl("start 2; start 3; settle");
        rig.wait_secs(60);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn giving_up_is_unavoidable_where_no_retry_could_help_and_no_finding_without_a_fault() {
    for rule in
        ["rule error MESSAGE_TOO_LARGE api=Produce times=1", "rule error NOT_ENOUGH_REPLICAS api=Produce"]
    {
        let mut rig = refused(rule);
        rig.exit();
        assert!(rig.only(GaveUp).unavoidable);
    }
    let mut rig = refused("configure orders max.message.bytes=10");
    assert_eq!(rig.produce(2, ALL, batch(2..4).build()), Some(ErrorCode::NOT_LEADER_OR_FOLLOWER.0));
    rig.exit();
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_producer_that_falls_silent_after_a_refusal_has_stalled() {
    let mut rig = refused(REFUSE);
    rig.ctl("advance 1h");
    rig.wait_secs(9);
    assert_eq!(rig.findings(), [], "only the cluster's clock has moved far");
    rig.wait_secs(2);
    assert_eq!(rig.kinds(), [GaveUp, Stalled]);
    rig.write(ALL, 0..2);
    assert_eq!(rig.findings(), []);
}

/// A consumer that had read all, and that is still connected after its leader's restart.
fn interrupted() -> Rig {
    let mut rig = Rig::start();
    rig.ctl("seed orders-0 tea");
    assert!(rig.fetch(0, false));
    rig.ctl("kill 1; start 1; settle");
    rig.connect(1);
    rig
}

#[test]
fn a_consumer_that_does_not_come_back_for_waiting_records_has_stalled() {
    let mut rig = interrupted();
    rig.wait_secs(60);
    assert_eq!(rig.findings(), [], "there is nothing to fetch");
    rig.ctl("seed orders-0 toast");
    rig.wait_secs(9);
    assert_eq!(rig.findings(), [], "it may be backing off");
    rig.wait_secs(2);
    let finding = rig.only(Stalled);
    assert!(
        finding.evidence.contains("stopped fetching, although records waited from offset 1"),
        "{finding}"
    );
    assert_eq!(finding.faults[0].command, "kill 1");
    rig.exit();
    assert_eq!(rig.kinds(), [Stalled], "it left without them");
}

#[test]
fn a_consumer_has_not_stalled_if_it_resumes_or_leaves_or_cannot_fetch() {
    let excuses: [fn(&mut Rig); 3] =
        [|rig| assert!(rig.fetch(1, false)), |rig| rig.exit(), |rig| drop(rig.ctl("pause leader:orders-0"))];
    for excuse in excuses {
        let mut rig = interrupted();
        rig.ctl("seed orders-0 toast");
        excuse(&mut rig);
        // Another client has the same id.
        rig.instance = 1;
        rig.connect(3);
        rig.wait_secs(60);
        assert_eq!(rig.findings(), []);
    }
}

#[test]
fn a_consumer_that_had_stopped_before_the_fault_has_not_stalled() {
    let mut rig = Rig::start();
    assert!(rig.fetch(0, false));
    rig.wait_secs(3);
    rig.ctl("seed orders-0 tea; kill 1; start 1; settle");
    rig.connect(1);
    rig.wait_secs(60);
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_consumer_that_fetches_on_after_a_failed_commit_and_commits_no_more_has_stalled() {
    let mut rig = Rig::start();
    rig.ctl("seed orders-0 tea; rule error COORDINATOR_NOT_AVAILABLE api=OffsetCommit times=1");
    assert!(rig.fetch(0, false));
    assert_ne!(rig.commit(1), 0);
    rig.wait_secs(60);
    assert_eq!(rig.findings(), [], "it has fetched nothing since");
    rig.ctl("seed orders-0 toast");
    assert!(rig.fetch(1, false));
    rig.wait_secs(11);
    assert!(rig.only(Stalled).evidence.contains("stopped committing"));
    assert_eq!(rig.commit(2), 0);
    assert_eq!(rig.findings(), []);
}

/// Sends a request twice a second.
fn repeat(rig: &mut Rig, seconds: u32, mut request: impl FnMut(&mut Rig)) {
    for _ in 0..=2 * seconds {
        request(rig);
        rig.wait(Duration::from_millis(500));
    }
}

#[test]
fn a_client_that_keeps_asking_the_old_leader_makes_no_progress() {
    for (seconds, expected) in [(9, vec![]), (10, vec![NoProgress])] {
        let mut rig = Rig::start();
        rig.write(ALL, 0..1);
        rig.ctl("elect orders-0 2; settle");
        repeat(&mut rig, seconds, |rig| assert_ne!(rig.produce(1, ALL, batch(1..2).build()), Some(0)));
        rig.write(ALL, 1..2);
        assert_eq!(rig.kinds(), expected);
        for finding in rig.report().findings {
            assert!(finding.evidence.contains("Produce got NOT_LEADER_OR_FOLLOWER 21 times"), "{finding}");
            assert_eq!(finding.faults[0].command, "elect orders-0 2");
        }
    }
}

#[test]
fn a_client_may_repeat_a_request_for_as_long_as_a_fault_lasts() {
    for commands in [
        "rule error NOT_LEADER_OR_FOLLOWER api=Produce",
        "stop 2; stop 3",
        "hold-metadata 2; elect orders-0 2",
    ] {
        let mut rig = Rig::start();
        rig.ctl(commands);
        repeat(&mut rig, 30, |rig| assert_ne!(rig.produce(1, ALL, batch(0..1).build()), Some(0)));
        assert_eq!(rig.findings(), [], "{commands}");
    }
}

#[test]
fn a_consumer_that_never_gets_past_a_record_makes_no_progress_and_one_that_waits_for_more_does() {
    for (max_bytes, expected) in [(1, vec![NoProgress]), (1 << 20, vec![])] {
        let mut rig = Rig::start();
        (0..2).for_each(|number| rig.write(ALL, number..number + 1));
        repeat(&mut rig, 11, |rig| assert_eq!(rig.fetch_from(1, 0, false, max_bytes), Some(0)));
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_member_whose_session_keeps_running_out_is_evicted_unless_faults_explain_it() {
    let silences: [(fn(&mut Rig), _); 3] = [
        (|rig| rig.wait_secs(7), vec![Evicted]),
        (|rig| drop(rig.ctl("advance 7s")), vec![]),
        (|rig| (rig.ctl("rule error UNKNOWN_MEMBER_ID api=Heartbeat times=1"), rig.wait_secs(7)).1, vec![]),
    ];
    for (silence, expected) in silences {
        let mut rig = Rig::start();
        let mut member = rig.join();
        for _ in 0..3 {
            assert_eq!(rig.findings(), []);
            silence(&mut rig);
            assert_eq!(rig.heartbeat(&member), ErrorCode::UNKNOWN_MEMBER_ID.0);
            member = rig.join();
        }
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn members_that_share_a_client_id_and_are_each_evicted_once_are_no_finding() {
    let mut rig = Rig::start();
    for instance in 0..4 {
        rig.instance = instance;
        let member = rig.join();
        rig.wait_secs(7);
        assert_eq!(rig.heartbeat(&member), ErrorCode::UNKNOWN_MEMBER_ID.0);
        let member = rig.join();
        rig.leave(&member);
    }
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_member_that_keeps_leaving_is_evicted_only_if_it_outstayed_its_poll_interval() {
    for (seconds, expected) in [(7, vec![Evicted]), (2, vec![])] {
        let mut rig = Rig::start();
        for _ in 0..4 {
            let member = rig.join();
            repeat(&mut rig, seconds, |rig| assert_eq!(rig.heartbeat(&member), 0));
            rig.leave(&member);
        }
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_member_that_stops_fetching_after_its_groups_error_has_stalled_unless_a_colleague_takes_over() {
    let reactions: [(fn(&mut Rig), _); 3] = [
        (|_| {}, vec![Stalled]),
        (|rig| assert!(rig.fetch(0, false)), vec![]),
        (
            |rig| {
                (rig.instance, rig.client_id) = (1, "colleague");
                assert!(rig.commit(0) != 0 && rig.fetch(0, false));
            },
            vec![],
        ),
    ];
    for (reaction, expected) in reactions {
        let mut rig = Rig::start();
        let member = rig.join();
        assert!(rig.fetch(0, false));
        rig.ctl("seed orders-0 tea; rule error REBALANCE_IN_PROGRESS api=Heartbeat times=1");
        assert_ne!(rig.heartbeat(&member), 0);
        rig.wait_secs(2);
        reaction(&mut rig);
        rig.wait_secs(20);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_group_error_with_no_fault_behind_it_stalls_nobody() {
    let mut rig = Rig::start();
    rig.join();
    assert!(rig.fetch(0, false));
    rig.ctl("seed orders-0 tea");
    assert_ne!(rig.heartbeat(&"nobody".into()), 0);
    rig.wait_secs(20);
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_consumer_stops_committing_after_a_reset_only_if_it_was_committing_regularly() {
    for (commits, idle, expected) in [(3, 0, vec![Stalled]), (2, 0, vec![]), (3, 3, vec![])] {
        let mut rig = Rig::start();
        (0..commits).for_each(|_| assert_eq!(rig.commit(0), 0));
        rig.wait_secs(idle);
        let coordinator = rig.coordinator("billing", 0);
        rig.ctl(&format!("kill {coordinator}; start {coordinator}; settle; seed orders-0 tea"));
        assert!(rig.fetch(0, false));
        rig.wait_secs(20);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn an_application_that_is_killed_could_not_have_retried() {
    let mut rig = refused(REFUSE);
    rig.ctl("kill-app");
    rig.exit();
    assert!(rig.only(GaveUp).unavoidable);
}

#[test]
fn a_kill_excuses_no_stall_of_another_process() {
    for (killed, expected) in [(0, vec![]), (1, vec![Stalled])] {
        let mut rig = Rig::start();
        rig.ctl("rule error NOT_LEADER_OR_FOLLOWER api=Fetch times=1; seed orders-0 tea");
        assert_ne!(rig.fetch_from(1, 0, false, 1), Some(0));
        rig.kill_instance(killed);
        rig.wait_secs(20);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_member_that_closes_a_connection_is_still_there_if_it_heartbeats() {
    for (heartbeats, expected) in [(true, vec![Stalled]), (false, vec![])] {
        let mut rig = Rig::start();
        let member = rig.join();
        rig.ctl("rule error NOT_LEADER_OR_FOLLOWER api=Fetch times=1; seed orders-0 tea");
        assert_ne!(rig.fetch_from(1, 0, false, 1), Some(0));
        rig.exit();
        rig.connect(1);
        if heartbeats {
            assert_eq!(rig.heartbeat(&member), 0);
        }
        rig.wait_secs(11);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_consumer_is_given_its_time_from_when_a_fault_runs_out() {
    let mut rig = interrupted();
    rig.ctl("seed orders-0 toast; hold-back alter-partition 30s");
    rig.wait_secs(45);
    assert_eq!(rig.findings(), []);
    rig.wait_secs(20);
    assert_eq!(rig.kinds(), [Stalled]);
}

#[test]
fn a_client_that_a_rule_keeps_waiting_has_neither_stalled_nor_given_up() {
    for rule in ["no-reply", "delay 1m", "throttle 1m"] {
        let mut rig = refused(REFUSE);
        rig.ctl(&format!("seed orders-0 tea; rule {rule} api=Fetch times=1"));
        rig.fetch(0, false);
        rig.wait_secs(50);
        assert_eq!(rig.findings(), [], "{rule}");
        rig.hang_up(1);
        rig.wait_secs(60);
        assert_eq!(rig.kinds(), [GaveUp], "{rule}");
    }
}

#[test]
fn a_request_that_a_client_never_got_past_explains_a_failed_test_and_fails_none() {
    let explained = |rig: &mut Rig| {
        assert_eq!(rig.findings(), []);
        Vec::from_iter(rig.report().of_failed_test().findings.into_iter().map(|it| (it.kind, it.evidence)))
    };
    let mut rig = Rig::start();
    assert_eq!(rig.commit(0), 0);
    rig.ctl("rule error COORDINATOR_LOAD_IN_PROGRESS api=OffsetCommit times=2");
    rig.commit(0);
    let once = "its OffsetCommit got COORDINATOR_LOAD_IN_PROGRESS, and it did not try again";
    assert_eq!(explained(&mut rig), [(Unrecovered, once.into())]);
    rig.commit(0);
    rig.fetch(0, false);
    assert!(explained(&mut rig)[0].1.contains("it tried 1 more"));
    assert_eq!(rig.commit(0), 0);
    assert_eq!(explained(&mut rig), []);
}

#[test]
fn an_explanation_needs_a_fault_and_gives_way_to_a_proof() {
    let mut rig = Rig::start();
    assert_ne!(rig.fetch_from(rig.leader(), 99, false, 1 << 20), Some(0));
    assert_eq!(rig.report().of_failed_test().findings, []);

    let mut rig = refused(REFUSE);
    rig.exit();
    assert_eq!(rig.report().explanations.len(), 1);
    assert_eq!(rig.report().of_failed_test().findings, [rig.only(GaveUp)]);
}

#[test]
fn a_member_has_stalled_only_on_a_partition_that_it_was_given() {
    for (has_predecessor, expected) in [(true, vec![]), (false, vec![Stalled])] {
        let mut rig = interrupted();
        rig.ctl("seed orders-0 toast");
        if has_predecessor {
            rig.join_as_consumer("first");
        }
        assert_eq!(rig.join_as_consumer("second"), !has_predecessor);
        rig.wait_secs(20);
        assert_eq!(rig.kinds(), expected);
    }
}

#[test]
fn a_consumer_that_closes_one_connection_and_then_resumes_has_not_stalled() {
    let mut rig = interrupted();
    rig.connect(2);
    rig.ctl("seed orders-0 toast");
    rig.wait_secs(20);
    rig.hang_up(2);
    assert_eq!(rig.kinds(), [Stalled]);
    assert!(rig.fetch(1, false));
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_request_that_was_held_up_and_then_refused_names_what_refused_it() {
    let mut rig = Rig::start();
    rig.ctl("elect orders-0 2; settle; rule throttle 1ms api=Produce times=1");
    rig.produce(1, ALL, batch(0..2).build());
    rig.wait_secs(1);
    rig.exit();
    assert_eq!(rig.only(GaveUp).faults[0].command, "elect orders-0 2");
}
