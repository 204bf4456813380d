//! Plays the scenario files. After a change of behaviour, `mootlog play --rewrite FILE` records the new output.

// The files are read from the host.
#![allow(clippy::disallowed_methods)]

use std::fs;
use std::path::{Path, PathBuf};

use mootlog_simulation::{Played, Runner, Scenario, SimulatorAction};
use mootlog_world::line::{Syntax, Usage};

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn play(path: &Path, runner: &Runner) -> Played {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let played = Scenario::parse(&bytes).and_then(|scenario| runner.play(&scenario));
    played.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[test]
fn every_scenario_gives_its_recorded_output() {
    let entries =
        ["tests/scenarios", "examples"].into_iter().flat_map(|it| fs::read_dir(folder(it)).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    let paths = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == "scenario")));
    assert!(!paths.is_empty());
    let mut complaints = Vec::new();
    for path in paths {
        let Played { outcome, mismatch, .. } = play(&path, &Runner::new());
        complaints.extend(outcome.failure.map(|failure| format!("{}: {failure}", path.display())));
        complaints.extend(mismatch.map(|mismatch| format!("{}: {mismatch:#?}", path.display())));
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn a_file_as_editors_save_it_plays_like_a_clean_one() {
    let clean = fs::read_to_string(folder("examples/lost-write.scenario")).unwrap();
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', " \r\n")),
        clean.replace('\n', "\r"),
        clean.replace("ok offset", "ok\u{a0}offset"),
    ] {
        let played = Runner::new().play(&Scenario::parse(saved.as_bytes()).unwrap()).unwrap();
        assert_eq!((&played.text, played.mismatch), (&clean, None));
    }
}

#[test]
fn the_manual_lists_every_step_and_its_story_plays() {
    let path = folder("docs/scenarios.md");
    let manual = fs::read_to_string(&path).unwrap();
    let table = manual.lines().skip_while(|line| !line.starts_with("| Step |")).skip(2);
    let written = Vec::from_iter(table.take_while(|line| !line.is_empty())).join("\n");
    let row = |it: Usage| format!("| `{}` | {} |", it.to_string().replace('|', "\\|"), it.summary);
    let wanted = Vec::from_iter(SimulatorAction::usage().map(row)).join("\n");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, manual.replace(&written, &wanted)).unwrap();
    }
    assert_eq!(written, wanted, "docs/scenarios.md is out of date: run this test with UPDATE_DOCS=1");

    let story = manual.split("```").nth(1).unwrap().trim_start_matches("text");
    assert_eq!(Runner::new().play(&Scenario::parse(story.as_bytes()).unwrap()).unwrap().mismatch, None);
}

#[test]
fn an_error_names_the_line_and_the_word() {
    for (command, word) in [
        ("replica 7 orders-0", "7"),
        ("logs order-0", "order-0"),
        ("watch-messages 1 9", "9"),
        ("hold-next 1 2 produce", "produce"),
        ("watch-update 1", "watch-updates"),
    ] {
        let text = format!("mootlog-scenario 1\n> cluster\n> create-topic orders\n> {command}\n");
        let error = Scenario::parse(text.as_bytes()).and_then(|it| Runner::new().play(&it)).unwrap_err();
        assert!(error.line == 4 && error.reason.contains(word), "{command}: {error}");
    }
}
