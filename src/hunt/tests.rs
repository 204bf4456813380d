//! The search, on a model of a test that takes no time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use mootlog_base::ErrorCode;
use mootlog_report::trace::{self, Exchange, Firing};
use mootlog_world::plan::Plan;
use mootlog_world::{Command, Injection, On, RuleAction};

use super::candidates::Candidates;
use super::saved::faults_of;
use super::sites::Calm;
use super::trial::{Ending, Subject, Trial};
use super::{Hunt, Hunted, Outcome};
use crate::{Families, Report};

/// A producer that writes five times to a topic whose name is new in each run, and looks up its leader after a fault.
struct Model<F> {
    /// How a run ends, given its number and its faults as text.
    ending: F,
    runs: AtomicU64,
}

impl<F: Fn(u64, &[String]) -> Ending + Sync> Subject for Model<F> {
    fn run(&self, plan: &Plan, _: &AtomicBool) -> Trial {
        let (run, faults) = (self.runs.fetch_add(1, Ordering::Relaxed), faults_of(plan));
        let lines = Vec::from_iter(faults.iter().map(line));
        trial((self.ending)(run, &lines), &format!("orders-{run}f-eu"), &faults)
    }
}

fn line(on: &On) -> String {
    Command::On(on.clone()).to_string()
}

fn on(line: &str) -> On {
    let Ok(Command::On(on)) = line.parse() else { panic!("{line} is no trigger") };
    on
}

fn trial(ending: Ending, topic: &str, faults: &[On]) -> Trial {
    let mut report = Report::default();
    let apis = ["Produce"; 5].into_iter().chain(faults.first().map(|_| "Metadata"));
    report.trace.requests.extend((1..).zip(apis).map(|(number, api)| Exchange {
        number,
        api: api.into(),
        client: "shop".into(),
        topics: vec![topic.into()],
        end: Some((trace::Ending::Answered, 0)),
        ..Exchange::default()
    }));
    if let Some(Injection::Request(RuleAction::Error(code), _)) = faults.first().map(|it| it.injection) {
        report.trace.requests[0].end = Some((trace::Ending::Error(code), 0));
    }
    report.trace.triggers.extend(faults.iter().map(|on| Firing { command: line(on), request: Some(1) }));
    Trial { reports: vec![(0, report)], ..Trial::ended(ending) }
}

fn fails_if(condition: bool) -> Ending {
    if condition { Ending::Failed("it failed".into()) } else { Ending::Passed }
}

fn hunt(hunt: Hunt, ending: impl Fn(u64, &[String]) -> Ending + Sync) -> Hunted {
    let model = Model { ending, runs: 0.into() };
    hunt.search(&model, &AtomicBool::new(false), &|_| {}).unwrap()
}

fn one_at_a_time() -> Hunt {
    Hunt::new().jobs(1).faults("requests".parse().unwrap())
}

fn has(faults: &[String], api: &str, fault: &str) -> bool {
    faults.iter().any(|line| line.starts_with(&format!("on {api} ")) && line.ends_with(fault))
}

#[test]
fn a_second_fault_is_aimed_at_a_request_that_only_the_recovery_sends() {
    let hunted = hunt(one_at_a_time(), |_, faults| {
        fails_if(has(faults, "Produce", "lose-reply") && has(faults, "Metadata", " drop"))
    });
    let failure = &hunted.failures[0];
    assert_eq!(
        (hunted.outcome, failure.faults.len(), failure.failed, failure.reruns),
        (Outcome::Found, 2, 3, 3)
    );
    assert!(failure.faults[0].contains(" topic=orders-*-eu "), "{failure}");
    assert_eq!(failure.faults[1], "on Metadata client=shop after-previous drop");
}

#[test]
fn a_saved_failure_is_tried_first_and_shrunk() {
    let folder = tempfile::tempdir().unwrap();
    let script = "mootlog-scenario 2\n> cluster\n> on Produce nth=1 drop\n> on Produce nth=77 compact\n";
    std::fs::write(folder.path().join("old.scenario"), script).unwrap();
    let hunted = hunt(one_at_a_time().save(folder.path()), |_, faults| {
        fails_if(has(faults, "Produce", "nth=77 compact"))
    });
    assert_eq!(hunted.failures[0].faults, ["on Produce nth=77 compact"]);
    assert_eq!(hunted.tried.len(), 0, "the search did not begin");
    let saved = std::fs::read_to_string(hunted.failures[0].path.as_ref().unwrap()).unwrap();
    assert!(
        saved.ends_with(
            "> cluster seed=0 replicated\n> judge avoidable timeout=21s\n> on Produce nth=77 compact\n"
        ),
        "{saved}"
    );
}

#[test]
fn a_test_that_fails_without_faults_even_now_and_then_blames_none() {
    for failing in [0..=0, 1..=1, 2..=6] {
        // Run 2 has the first fault, and run 6 is the one without them that goes with its reruns.
        let hunted = hunt(one_at_a_time(), |run, _| fails_if(failing.contains(&run)));
        assert_eq!((hunted.outcome, hunted.failures.len()), (Outcome::FailsWithoutFaults, 0), "{failing:?}");
    }
}

#[test]
fn copies_that_collide_run_one_at_a_time() {
    let hunted =
        hunt(one_at_a_time().jobs(4), |run, faults| fails_if(run == 2 || has(faults, "Produce", " drop")));
    assert_eq!((hunted.outcome, hunted.jobs), (Outcome::Found, 1));
    assert!(hunted.notes[0].contains("one at a time"), "{hunted}");
}

#[test]
fn a_hang_is_a_failure() {
    let hunted =
        hunt(
            one_at_a_time(),
            |_, faults| if has(faults, "Produce", " drop") { Ending::Hung } else { Ending::Passed },
        );
    assert!(hunted.failures[0].symptom.contains("still running"), "{hunted}");
}

#[test]
fn a_failure_after_an_absent_reply_counts_only_once_the_client_has_had_time_to_recover() {
    let faults = [on("on Produce no-reply")];
    let symptom = |ending, gave_up: Option<u64>, last_ms| {
        let mut trial = trial(ending, "orders", &faults);
        let requests = &mut trial.reports[0].1.trace.requests;
        (requests[0].end, requests[4].end) = (
            gave_up.map(|at| (trace::Ending::Closed, at)),
            Some((trace::Ending::Error(ErrorCode(6)), last_ms)),
        );
        trial.symptom(&faults).is_some()
    };
    assert!(!symptom(fails_if(true), None, 20_000));
    assert!(!symptom(fails_if(true), Some(30_000), 44_000));
    assert!(symptom(fails_if(true), Some(30_000), 45_000));
    assert!(symptom(Ending::Hung, None, 20_000));
}

#[test]
fn no_faults_together_are_out_for_longer_than_the_longest() {
    let longest = Duration::from_secs(4);
    let calm = Calm::new(&[trial(Ending::Passed, "orders", &[])]);
    let (mut candidates, mut combined) = (Candidates::new(&calm, Families::survivable(), longest, 1), 0);
    for _ in 0..2000 {
        let candidate = candidates.next(&calm).unwrap();
        let faults = super::candidates::faults(&candidate);
        assert!(faults.iter().map(|on| on.injection.outage()).sum::<Duration>() <= longest, "{faults:?}");
        assert!(faults.len() == 1 || faults.iter().all(|on| on.injection != Injection::ExpireProducers));
        faults.iter().for_each(|fault| assert_eq!(on(&line(fault)), *fault));
        combined += usize::from(faults.len() > 1);
        candidates.learn(&candidate, &trial(Ending::Passed, "orders", &faults), &calm);
    }
    assert!(combined > 1000 && candidates.left().0 == 0, "{combined}");
}

#[test]
fn a_failure_at_the_start_is_reported_only_for_want_of_another() {
    let hunt_with = |other: &'static str| {
        hunt(
            one_at_a_time().faults("brokers".parse().unwrap()).duration(Duration::from_secs(2)),
            move |_, faults| match faults {
                [only] if only.starts_with("on start kill") => Ending::Hung,
                _ => fails_if(has(faults, "Produce", other)),
            },
        )
    };
    let hunted = hunt_with("rolling-restart");
    assert!(
        hunted.failures.len() == 1 && hunted.failures[0].faults[0].ends_with("rolling-restart"),
        "{hunted}"
    );
    assert!(hunted.notes[0].contains("on start kill"), "{hunted}");
    assert!(hunt_with("nothing").failures[0].faults[0].starts_with("on start kill"));
}

#[test]
fn a_long_fault_is_reported_only_for_want_of_a_brief_one() {
    let found = |also: &'static str| {
        let hunted = hunt(one_at_a_time(), move |_, faults| match faults {
            [only] if only.ends_with("NOT_LEADER_OR_FOLLOWER for=8s") => Ending::Hung,
            _ => fails_if(has(faults, "Produce", also)),
        });
        assert_eq!(hunted.failures.len(), 1, "{hunted}");
        (hunted.failures[0].faults.concat(), hunted.notes.concat())
    };
    for brief in ["NOT_LEADER_OR_FOLLOWER", "KAFKA_STORAGE_ERROR"] {
        let (fault, note) = found(brief);
        assert!(fault.ends_with(brief) && note.contains("for=8s"), "{fault}: {note}");
    }
    assert!(found("nothing").0.ends_with("for=8s"));
}

#[test]
fn without_an_application_its_faults_are_not_tried() {
    let hunted = hunt(one_at_a_time().faults("default".parse().unwrap()), |_, faults| {
        fails_if(has(faults, "Produce", "kill-app") || has(faults, "Produce", "compact"))
    });
    assert!(
        hunted.failures[0].faults[0].ends_with("compact") && !hunted.tried.contains_key("app"),
        "{hunted}"
    );
}

#[test]
fn an_error_lasts_only_where_kafka_could_keep_giving_it() {
    let lasting = |api| {
        let all = Families::survivable().injections(api, Duration::from_secs(8)).into_iter();
        Vec::from_iter(all.filter_map(|(_, it)| match it {
            Injection::Request(RuleAction::Error(code), extent) => extent.lasts.map(|_| code),
            _ => None,
        }))
    };
    assert_eq!(
        lasting("OffsetCommit"),
        [ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, ErrorCode::COORDINATOR_NOT_AVAILABLE]
    );
    assert_eq!(lasting("Heartbeat"), []);
}

#[test]
fn failures_are_told_apart_by_their_complaint_and_not_by_the_stack_after_it() {
    let signature = |complaint: &str| {
        let output =
            format!("starting\npanic: {complaint}\n\ngoroutine 1:\nmain.main()\n\t/app/main.go:181 +0x187\n");
        Trial { output, ..Trial::ended(fails_if(true)) }.signature()
    };
    assert_eq!(signature("unable to dial 127.0.0.1:42433"), signature("unable to dial 127.0.0.1:35065"));
    assert_ne!(signature("unable to dial 127.0.0.1:42433"), signature("3 orders are missing"));
}

#[test]
fn one_failed_rerun_blames_no_fault_and_several_do() {
    // Run 2 has the first fault, and runs 3 to 5 and 7 to 10 repeat it.
    for (failing, is_found) in [(&[2, 4][..], false), (&[2, 4, 8], true)] {
        let hunted = hunt(one_at_a_time().faults("upkeep".parse().unwrap()), |run, faults| {
            fails_if(
                failing.contains(&run)
                    || (is_found
                        && faults.len() == 1
                        && faults[0].ends_with("nth=3 compact")
                        && run % 2 == 0),
            )
        });
        assert_eq!(
            (hunted.outcome == Outcome::Found, hunted.unrepeated.is_none()),
            (is_found, is_found),
            "{hunted}"
        );
    }
}

#[test]
fn a_saved_failure_that_no_rerun_repeats_is_not_found_again() {
    let folder = tempfile::tempdir().unwrap();
    let script = "mootlog-scenario 2\n> cluster\n> on Produce nth=77 compact\n";
    std::fs::write(folder.path().join("old.scenario"), script).unwrap();
    let hunt_options = one_at_a_time().faults("upkeep".parse().unwrap()).save(folder.path());
    let hunted = hunt(hunt_options, |run, _| fails_if(run == 2));
    assert!(hunted.outcome == Outcome::NothingFound && hunted.unrepeated.is_some(), "{hunted}");
}
