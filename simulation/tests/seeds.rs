//! Runs drawn from seeds: they pass, repeat exactly, and print as scenarios that do the same.

use std::collections::BTreeSet;

use mootlog_base::Offset;
use mootlog_simulation::{
    Actor, CheckResult, Checker, Context, Detail, Guide, Ledger, Outcome, Plan, ReplicaChange, Reply, Runner,
    Scenario, Violation, draw_plan,
};

#[test]
fn seeds_pass_and_differ() {
    let outcomes = Vec::from_iter((0..16).map(|seed| Runner::new().run(&draw_plan(seed))));
    assert_eq!(Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.failure.as_ref())), [] as [&_; 0]);
    assert_eq!(BTreeSet::from_iter(outcomes.iter().map(|outcome| outcome.digest)).len(), 16);
}

#[test]
fn a_seed_gives_the_same_run_when_traced_and_when_played_from_its_file() {
    for plan in (0..3).map(draw_plan) {
        let (quiet, traced) = (Runner::new().run(&plan), Runner::new().detail(Detail::Messages).run(&plan));
        let played = Scenario::parse(plan.to_string().as_bytes()).unwrap();
        assert_eq!(played.plan, plan);
        let played = Runner::new().play(&played).unwrap();
        let numbers = |outcome: &Outcome| (outcome.digest, outcome.events, outcome.acked);
        assert!(quiet.lines.is_empty() && traced.lines.len() > 1000);
        assert_eq!([numbers(&traced), numbers(&played.outcome)], [numbers(&quiet); 2]);
    }
}

#[test]
fn a_guide_keeps_a_plan_while_it_is_rare_and_changes_it_into_plans_that_pass() {
    let (mut guide, plan) = (Guide::new(), draw_plan(1));
    assert_eq!(guide.plan(1), plan);
    let outcome = Runner::new().run(&plan);
    assert_eq!([(); 4].map(|()| guide.learn(&plan, &outcome)), [true, true, true, false]);
    let is_changed_copy = |it: &Plan| *it != plan && it.setup.settings == plan.setup.settings;
    let copies = Vec::from_iter((100..140).map(|seed| guide.plan(seed)).filter(is_changed_copy));
    assert!((20..40).contains(&copies.len()), "{} of 40", copies.len());
    for copy in &copies[..2] {
        assert_eq!(Scenario::parse(copy.to_string().as_bytes()).unwrap().plan, *copy);
        assert_eq!(Runner::new().run(copy).failure, None);
    }
}

struct FewRecords;

impl Checker for FewRecords {
    fn name(&self) -> &'static str {
        "few-records"
    }

    fn replica(&mut self, _: &Ledger, change: &ReplicaChange) -> CheckResult {
        if change.after.high_watermark < Offset(25) { Ok(()) } else { Err(Violation::new("too many")) }
    }
}

#[test]
fn a_failure_shrinks_to_a_few_commands_that_fail_the_same_way() {
    let runner = Runner::new().prepare(|simulation| {
        simulation.check(FewRecords);
        Ok(())
    });
    let shrunk = runner.shrink(&draw_plan(1));
    assert!(shrunk.instructions.len() <= 8, "{shrunk}");
    assert_eq!(runner.run(&shrunk).failure.unwrap().checker, "few-records");
}

struct Bomb;

impl Actor for Bomb {
    fn start(&mut self, cx: &mut Context<'_>) {
        cx.set_timer(std::time::Duration::from_secs(2), 0);
    }

    fn reply(&mut self, _: &mut Context<'_>, _: Reply) {}

    fn timer(&mut self, _: &mut Context<'_>, _: u64) {
        panic!("boom");
    }
}

#[test]
fn a_panic_is_a_failure_that_names_the_seed() {
    let runner = Runner::new().prepare(|simulation| simulation.spawn("bomb", || Bomb));
    let failure = runner.run(&draw_plan(41)).failure.unwrap();
    assert_eq!((failure.checker.as_str(), failure.evidence.as_str()), ("panic", "boom (seed 41)"));
}
