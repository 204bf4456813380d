use mootlog_report::verdict::FindingKind::*;
use mootlog_report::verdict::{Allow, FindingKind, Outcome};

use crate::rig::{ALL, LAG, LEADER, LOSE_REPLY, Rig, batch};

fn lose_two(rig: &mut Rig) {
    rig.ctl(LAG);
    rig.write(LEADER, 0..2);
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
}

#[test]
fn evidence_is_dropped_when_it_grows_too_much_and_findings_stay() {
    let mut rig = Rig::start();
    rig.ctl(LAG);
    rig.write(LEADER, 0..2);
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
    rig.write(LEADER, 0..2);
    assert!(rig.fetch(0, false));
    assert_eq!(rig.report().forgotten_until, None);
    // One long text gives each write a client id of its own.
    let ids: &'static str = "x".repeat(30_000).leak();
    for number in 0..700 {
        rig.client_id = &ids[number..];
        rig.write(LEADER, 0..1);
    }
    assert_eq!(rig.commit(2), 0);
    assert_eq!(rig.findings(), [(Lost, vec![(0, 1)])], "a forgotten fetch is not a skip");
    let report = rig.report().allow(&[Allow::kind(Lost)]);
    assert_eq!((report.outcome(), report.is_clean()), (Outcome::Unknown, false));
    assert!(report.to_string().starts_with("verdict: unknown, because evidence from before"), "{report}");
}

#[test]
fn evidence_about_deleted_records_is_dropped_first_and_costs_nothing() {
    let mut rig = Rig::start();
    let ids: &'static str = "x".repeat(30_000).leak();
    for number in 0..700 {
        rig.client_id = &ids[number..];
        rig.write(LEADER, 0..1);
        if number % 100 == 0 {
            rig.ctl("skip 30d; settle");
        }
    }
    assert_eq!(rig.report().outcome(), Outcome::Clean);
}

#[test]
fn the_report_says_what_was_seen() {
    let mut rig = Rig::start();
    assert!(rig.report().to_string().contains("nothing was tested: no client sent a request"));
    rig.connect(1);
    assert_eq!(rig.report().outcome(), Outcome::Untested);
    rig.write(ALL, 0..3);
    rig.ctl("kill 3; settle; rule delay 1ms api=Fetch");
    (rig.instance, rig.client_id) = (1, "reader");
    assert!(rig.fetch(1, false));
    let seen = "2 clients on 2 connections, 3 records written, 2 read, 0 commits, 2 faults";
    assert_eq!(rig.report().to_string(), format!("verdict: no findings\n  seen      {seen}\n"));
    assert_eq!(rig.report().outcome(), Outcome::Clean);
}

#[test]
fn chaos_that_never_struck_tested_nothing() {
    let mut rig = Rig::with(|config| config.set_chaos(1, false));
    rig.ctl("seed orders-0 tea");
    assert!(rig.fetch(0, false));
    let mut report = rig.report();
    assert_eq!((report.outcome(), report.seen.records_read), (Outcome::Untested, 1));

    let mut other = Rig::start();
    other.ctl("kill 3; settle");
    report.merge(other.report());
    assert_eq!(report.outcome(), Outcome::Untested, "a fault of the user's is none of chaos's");

    let mut struck = Rig::with(|config| config.set_chaos(1, false));
    let mut producer = struck.producer(false);
    for number in 0..5 {
        let batch = producer.batch(number..number + 1);
        while struck.produce(struck.leader(), ALL, batch.clone()) != Some(0) {
            struck.ctl("settle");
        }
    }
    struck.ctl("settle");
    report.merge(struck.report());
    assert_eq!(report.outcome(), Outcome::Clean);
}

#[test]
fn the_answer_is_unknown_until_the_cluster_can_tell_what_it_has_kept() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    for (commands, outcome) in [
        ("kill 1", Outcome::Unknown),
        ("settle", Outcome::Clean),
        ("start 1; settle; reassign orders-0 1; settle; kill 1; advance 1m", Outcome::Unknown),
        ("start 1; settle", Outcome::Clean),
    ] {
        rig.ctl(commands);
        assert_eq!(rig.report().outcome(), outcome, "after {commands}");
    }
}

#[test]
fn an_allowance_covers_one_kind_and_perhaps_one_client() {
    let mut rig = Rig::start();
    rig.client_id = "shop:1";
    lose_two(&mut rig);
    for (text, covers) in
        [("lost", true), ("LOST:shop:1", true), ("lost:shop", false), ("lost:", false), ("doubled", false)]
    {
        let report = rig.report().allow(&[text.parse().unwrap()]);
        assert_eq!((report.is_clean(), report.allowed.len()), (covers, usize::from(covers)), "{text}");
    }
    assert_eq!(Allow::kind(ReadAborted).client("a").to_string(), "read-aborted:a");
    assert!("lots:a".parse::<Allow>().unwrap_err().contains("the kinds are lost, doubled"));
}

#[test]
fn a_reset_forgets_what_clients_did_before_it_and_nothing_after() {
    let mut rig = Rig::start();
    lose_two(&mut rig);
    rig.write(ALL, 0..2);
    rig.ctl("reset-report");
    assert_eq!(rig.report(), Default::default());

    rig.write(ALL, 2..4);
    assert_eq!(rig.commit(4), 0);
    rig.ctl(LOSE_REPLY);
    assert_eq!(rig.produce(2, ALL, batch(4..6).build()), None);
    rig.write(ALL, 4..6);
    let mut findings = rig.findings();
    findings.sort();
    assert_eq!(findings, [(Doubled, vec![(6, 7)]), (Skipped, vec![(2, 3)])]);
}

#[test]
fn the_manual_has_a_row_for_every_kind() {
    let manual = include_str!("../../../docs/chaos.md");
    FindingKind::ALL.iter().for_each(|kind| assert!(manual.contains(&format!("\n| `{kind}` |")), "{kind}"));
}
