//! Every planted bug is caught from random seeds, and shrinks to a short scenario that passes without the bug.

use mootlog_base::Bug;
use mootlog_simulation::{Failure, Runner, draw_plan};

/// Under a minute on one core, in an optimised build.
const SEED_BUDGET: u64 = 2000;

fn first_catch(bug: Bug) -> Option<(u64, Failure)> {
    let runner = Runner::new().plant(bug);
    (0..SEED_BUDGET).find_map(|seed| Some((seed, runner.run(&draw_plan(seed)).failure?)))
}

#[test]
fn every_bug_is_caught_within_the_budget() {
    let innocent = |seed| Runner::new().run(&draw_plan(seed)).failure.is_none();
    let missed = Bug::ALL.iter().filter(|bug| !first_catch(**bug).is_some_and(|(seed, _)| innocent(seed)));
    assert_eq!(Vec::from_iter(missed.map(|bug| bug.name())), [""; 0]);
}

/// It takes thousands of runs. With `--nocapture` it prints the manual's table.
#[cfg(not(debug_assertions))]
#[test]
fn every_catch_shrinks_to_at_most_30_commands() {
    for &bug in Bug::ALL {
        let (runner, (seed, failure)) = (Runner::new().plant(bug), first_catch(bug).expect(bug.name()));
        let shrunk = runner.shrink(&draw_plan(seed));
        println!(
            "| `{}` | `{}` | {} | {} |",
            bug.name(),
            failure.checker,
            seed + 1,
            shrunk.instructions.len()
        );
        assert!(shrunk.instructions.len() <= 30, "{} shrank only to:\n{shrunk}", bug.name());

        let scenario = mootlog_simulation::Scenario::parse(shrunk.to_string().as_bytes()).unwrap();
        let checker =
            |runner: &Runner| runner.play(&scenario).unwrap().outcome.failure.map(|failure| failure.checker);
        assert_eq!(
            [checker(&runner), checker(&Runner::new())],
            [Some(failure.checker), None],
            "{}",
            bug.name()
        );
    }
}
