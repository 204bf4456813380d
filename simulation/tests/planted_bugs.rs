//! Every planted bug is caught from random seeds, and shrinks to a short scenario that passes without the bug.

use mootlog_base::Bug;
use mootlog_simulation::{Plan, Runner, Scenario};

/// Well under a minute on one core, in an optimised build.
const SEED_BUDGET: u64 = 3000;
const MAX_COMMANDS: usize = 30;

#[test]
fn every_bug_is_caught_within_the_budget_and_shrinks() {
    let mut missed = Vec::new();
    for &bug in Bug::ALL {
        let runner = Runner::new().plant(bug);
        let caught =
            (0..SEED_BUDGET).find_map(|seed| Some((seed, runner.run(&Plan::from_seed(seed)).failure?)));
        let Some((seed, failure)) = caught else {
            missed.push(bug.name());
            continue;
        };
        let shrunk = runner.shrink(&Plan::from_seed(seed));
        println!(
            "| `{}` | `{}` | {} | {} |",
            bug.name(),
            failure.checker,
            seed + 1,
            shrunk.instructions.len()
        );
        assert!(shrunk.instructions.len() <= MAX_COMMANDS, "{} shrank only to:\n{shrunk}", bug.name());

        let scenario = Scenario::parse(shrunk.to_string().as_bytes()).unwrap();
        let checker = |runner| scenario.play(runner).unwrap().outcome.failure.map(|failure| failure.checker);
        assert_eq!(
            [checker(&runner), checker(&Runner::new())],
            [Some(failure.checker), None],
            "{}",
            bug.name()
        );
    }
    assert!(missed.is_empty(), "{SEED_BUDGET} seeds missed {missed:?}");
}
