//! `docs/faults.md` says what is so.

use std::path::Path;
use std::process::Command;

use mootlog_world::line::{Syntax, Usage};

use crate::binary::{PROGRAM, Served, output};
use crate::common::Client;

const MANUAL: &str = include_str!("../../docs/faults.md");

#[test]
fn the_tables_list_every_command_and_condition() {
    let row = |it: Usage| format!("| `{}` | {} |", it.to_string().replace('|', "\\|"), it.summary);
    let mut wanted = MANUAL.to_owned();
    for (heading, rows) in [
        ("| Command |", Vec::from_iter(mootlog::Command::usage().map(row))),
        ("| Fault |", Vec::from_iter(mootlog::Injection::usage().map(row))),
        ("| Condition |", Vec::from_iter(mootlog::Condition::usage().map(row))),
    ] {
        let table = MANUAL.lines().skip_while(|line| !line.starts_with(heading)).skip(2);
        let written = Vec::from_iter(table.take_while(|line| !line.is_empty())).join("\n");
        wanted = wanted.replace(&written, &rows.join("\n"));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/faults.md"), wanted).unwrap();
    }
    assert!(wanted == MANUAL, "docs/faults.md is out of date: run this test with UPDATE_DOCS=1");
}

/// Runs a recipe in a shell, with `client` in the place of each comment, and compares what it prints.
#[cfg(unix)]
fn follow(heading: &str, mut client: impl FnMut(&mut Client)) {
    let served = Served::start(&[], "");
    let mut app = Client::new(&served.bootstrap, "app");
    let block =
        |heading: &str| MANUAL.split_once(heading).unwrap().1.split("```").nth(1).unwrap().lines().skip(1);
    let path = format!("{}:/usr/bin:/bin", Path::new(PROGRAM).parent().unwrap().display());
    let mut printed = String::new();
    for line in block("## Recipes").chain(block(&format!("### {heading}"))) {
        if let Some(command) = line.strip_prefix("$ ") {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("{command} 2>&1")])
                .env("PATH", &path)
                .env("MOOTLOG_CONTROL", &served.url);
            printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
            let may_fail = heading == "NOT_ENOUGH_REPLICAS" && command.contains(" seed ");
            assert!(may_fail || !printed.starts_with("mootlog:"), "{command}: {printed}");
        } else if line.starts_with('#') {
            client(&mut app);
        } else {
            assert!(line.split("...").all(|part| printed.contains(part)), "{line:?} is not in {printed:?}");
        }
    }
    output(Command::new(PROGRAM).args(["ctl", "--control", &served.url, "settle"])).unwrap();
}

#[cfg(unix)]
#[test]
fn each_recipe_works_as_it_is_written() {
    follow("A lost acks=1 write", |_| {});
    follow("NOT_ENOUGH_REPLICAS", |_| {});
    follow("An unclean election with a truncated consumer", |app| _ = app.commit("billing", 1).unwrap());
    follow("A broker with stale metadata", |app| assert_eq!(app.leader_known_to(3), Ok(1)));
    follow("A coordinator move", |app| _ = app.commit("billing", 1).unwrap());
    follow("A duplicate from a lost reply", |app| {
        app.produce(1, -1, "tea").or_else(|_| app.produce(1, -1, "tea")).unwrap();
    });
    follow("An expired transaction", |app| _ = app.begin("payments", "tea").unwrap());
}
