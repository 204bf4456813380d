//! Real clients repeat exactly, and their known bugs are found.

use std::collections::BTreeSet;
use std::process::Command;

use mootlog::simulation::SimulationBuilder;
use mootlog_tokio_clients::workloads;

/// Each seed's digest and ending, a line for each. `SEEDS` sets how many.
fn digests(test: &SimulationBuilder) -> String {
    let seeds = std::env::var("SEEDS").map_or(200, |count| count.parse().unwrap());
    let line = |seed| {
        let outcome = test.run_seed(seed).unwrap();
        let checker = outcome.failure.map(|failure| failure.checker);
        // The clients' known bugs are stalls.
        assert!(checker.as_deref().is_none_or(|it| it == "liveness"), "seed {seed}: {checker:?}");
        format!("seed {seed} {:016x} {checker:?}\n", outcome.digest)
    };
    (0..seeds).map(line).collect()
}

/// Two threads and another process run the seeds at the same time.
fn assert_repeats(client: usize, test_name: &str) {
    let (_, test) = &workloads()[client];
    if std::env::var_os("PRINT_DIGESTS").is_some() {
        return print!("{}", digests(test));
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", test_name, "--nocapture"]).env("PRINT_DIGESTS", "");
    let (here, beside, elsewhere) = std::thread::scope(|scope| {
        let (beside, elsewhere) = (scope.spawn(|| digests(test)), scope.spawn(|| child.output().unwrap()));
        (digests(test), beside.join().unwrap(), elsewhere.join().unwrap())
    });
    let elsewhere = String::from_utf8(elsewhere.stdout).unwrap();
    assert_eq!(here.lines().find(|line| !beside.contains(line)), None, "on another thread");
    assert_eq!(here.lines().find(|line| !elsewhere.contains(line)), None, "in another process");
    let failed = Vec::from_iter(here.lines().filter(|line| !line.ends_with("None")));
    let distinct = BTreeSet::from_iter(here.lines().map(|line| line.split(' ').nth(2)));
    assert!(distinct.len() == here.lines().count() && failed.len() <= distinct.len() / 4, "{here}");
    println!("{} seeds repeat, of which these fail: {failed:#?}", here.lines().count());
}

#[test]
fn rskafka_repeats() {
    assert_repeats(0, "rskafka_repeats");
}

#[test]
fn krafka_repeats() {
    assert_repeats(1, "krafka_repeats");
}

/// Each file in `scenarios` is named for its client.
#[test]
fn each_known_bug_stalls_its_client() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let paths = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    for path in paths {
        let name = path.file_name().unwrap().to_str().unwrap();
        let (_, test) = workloads().into_iter().find(|(client, _)| name.starts_with(client)).unwrap();
        let played = test.play(&std::fs::read_to_string(&path).unwrap()).unwrap();
        let failure =
            played.outcome.failure.unwrap_or_else(|| panic!("{name} passes, so its bug seems to be fixed"));
        assert!(
            failure.checker == "liveness" && failure.evidence.contains("has not finished"),
            "{name}: {failure}"
        );
    }
}

/// `CLIENT=krafka SEED=7 cargo test --release -- --ignored --nocapture` shrinks a seed that the tests above list.
#[test]
#[ignore = "a tool, which needs CLIENT and SEED"]
fn tell_the_story_of_a_seed() {
    let [client, seed] = ["CLIENT", "SEED"].map(|name| std::env::var(name).expect(name));
    let (_, test) = workloads().into_iter().find(|(name, _)| *name == client).unwrap();
    println!("{}", test.search([seed.parse().unwrap()]).unwrap().expect("that seed passes"));
}
