//! Every planted bug is caught from random seeds, by a checker that names it, and shrinks to a short scenario that
//! passes without the bug.

use mootlog_base::Bug;
use mootlog_simulation::{Failure, Runner, Scenario, draw_plan};

/// Under a minute on one core, in an optimised build.
const SEED_BUDGET: u64 = 2000;

/// They say only that something is wrong, and leave the search for it to the reader.
const VAGUE: [&str; 3] = ["liveness", "panic", "setup"];

fn first_catch(bug: Bug) -> (u64, Failure) {
    let runner = Runner::new().plant(bug);
    let caught = (0..SEED_BUDGET).find_map(|seed| Some((seed, runner.run(&draw_plan(seed)).failure?)));
    caught.unwrap_or_else(|| panic!("{} was not caught", bug.name()))
}

fn checker(runner: &Runner, scenario: &Scenario) -> Option<String> {
    runner.play(scenario).unwrap().outcome.failure.map(|failure| failure.checker)
}

/// With `--nocapture` it prints the manual's table. Shrinking takes thousands of runs, so a debug build leaves it out.
#[test]
fn every_bug_is_named_by_a_checker_and_shrinks_to_at_most_30_commands() {
    // Seeds seldom bring a marker to a broker that has led, and leads again. That rule has its story below.
    for &bug in Bug::ALL.iter().filter(|bug| **bug != Bug::LateMarker) {
        let (runner, (seed, failure)) = (Runner::new().plant(bug), first_catch(bug));
        assert!(!VAGUE.contains(&failure.checker.as_str()), "{}: {failure}", bug.name());
        assert_eq!(Runner::new().run(&draw_plan(seed)).failure, None, "seed {seed} fails without a bug");
        println!("| `{}` | `{}` | {} |", bug.name(), failure.checker, seed + 1);
        if cfg!(debug_assertions) {
            continue;
        }
        let shrunk = runner.shrink(&draw_plan(seed));
        assert!(shrunk.instructions.len() <= 30, "{} shrank only to:\n{shrunk}", bug.name());
        let scenario = Scenario::parse(shrunk.to_string().as_bytes()).unwrap();
        let checkers = [&runner, &Runner::new()].map(|runner| checker(runner, &scenario));
        assert_eq!(checkers, [Some(failure.checker), None], "{}", bug.name());
    }
}

macro_rules! story {
    ($name:literal) => {
        ($name, &include_bytes!(concat!("kafka-rules/", $name, ".scenario"))[..])
    };
}

/// Each story plays as recorded under mootlog's rule. Under Kafka's, it fails the checker that the manual names.
#[test]
fn each_of_kafkas_rules_breaks_its_story() {
    let harms = [
        (story!("compacted-epoch-start"), "diverged-replicas"),
        (story!("early-log-start"), "isr-incomplete"),
        (story!("forgotten-isr-change"), "isr-incomplete"),
        (story!("missed-leader-epoch"), "isr-incomplete"),
        (story!("aborted-metadata"), "metadata-image"),
    ];
    let decisions = [
        (story!("late-marker"), "produce-answer"),
        (story!("uncommitted-decision"), "transaction-step"),
        (story!("forgotten-step"), "transaction-step"),
    ];
    for (runner, stories) in [(Runner::new().harm_only(), &harms[..]), (Runner::new(), &decisions[..])] {
        for ((name, text), due) in stories {
            let scenario = Scenario::parse(text).unwrap();
            let played = Runner::new().play(&scenario).unwrap();
            assert_eq!((played.outcome.failure, played.mismatch), (None, None), "{name}");
            let bug = Bug::ALL.iter().find(|bug| bug.name() == *name).unwrap();
            assert_eq!(checker(&runner.clone().plant(*bug), &scenario).as_deref(), Some(*due), "{name}");
        }
    }
}

#[allow(clippy::disallowed_methods, reason = "the files are read from the host")]
fn scenario(name: &str) -> Scenario {
    let path = format!("{}/../tests/scenarios/{name}.scenario", env!("CARGO_MANIFEST_DIR"));
    Scenario::parse(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn each_replication_bug_of_kafka_breaks_its_own_scenario() {
    use mootlog_base::Bug::*;
    let historical = [
        Kafka2334, Kafka6361, Kafka7128, Kafka7164, Kafka7415, Kafka9491, Kafka13091, Kafka13141, Kafka13790,
        Kafka13916, Kafka14616, Kafka14617, Kafka14704, Kafka15021, Kafka18991,
    ];
    let named_for = historical.map(|bug| (bug, bug.name()));
    let others = [
        (AcceptStalePartitionEpoch, "leader-skips-stale-update"),
        (Kafka13790, "isr-change-keeps-epoch-start"),
    ];
    for (bug, name) in named_for.into_iter().chain(others) {
        let played = Runner::new().plant(bug).play(&scenario(name)).unwrap();
        assert!(played.mismatch.is_some(), "{name} does not notice {bug:?}");
    }
}

/// The same build runs a campaign, which a debug build would take many minutes for.
#[test]
#[cfg_attr(debug_assertions, ignore = "it needs an optimised build")]
fn a_thousand_seeds_pass_without_a_bug() {
    let failures = (0..1000).filter_map(|seed| Some((seed, Runner::new().run(&draw_plan(seed)).failure?)));
    assert_eq!(Vec::from_iter(failures), []);
}
