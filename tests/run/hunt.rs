//! `mootlog hunt`, through the program.

use std::path::Path;

use crate::common::Client;
use crate::{MOOTLOG, bootstrap, finish, piped};

/// This test program, running only [`fragile_producer`].
fn fragile() -> Vec<String> {
    let program = std::env::current_exe().unwrap().display().to_string();
    [&program, "--ignored", "--exact", "hunt::fragile_producer"].map(String::from).into()
}

#[test]
#[ignore = "it is the program that the other tests hunt"]
fn fragile_producer() {
    // With OWN set it starts a cluster of its own, as a fixture does.
    let mut serve = std::env::var_os("OWN").map(|_| {
        let mut serve = std::process::Command::new(MOOTLOG);
        serve.args(["serve", "--port", "0", "--topic", "orders", "--exit-on-stdin-close"]);
        serve.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped()).spawn().unwrap()
    });
    let addresses = serve.as_mut().map_or_else(
        || std::env::var("KAFKA_BOOTSTRAP_SERVERS").unwrap(),
        |it| bootstrap(&crate::next_line(it)).into(),
    );
    let mut client = Client::new(&addresses, "shop");
    let attempts = if std::env::var_os("FIXED").is_some() { 100_000 } else { 1 };
    let is_stored = (0..attempts).any(|_| (1..=3).any(|broker| client.produce(broker, -1, "tea").is_ok()));
    serve.into_iter().for_each(|serve| _ = serve.wait_with_output());
    assert!(is_stored, "the order was not stored");
}

fn mootlog(folder: &Path, variables: &[&str], words: &str, command: &[String]) -> (i32, String, String) {
    let mut program = piped(MOOTLOG);
    program.current_dir(folder).envs(variables.iter().map(|name| (name, "1")));
    finish(program.args(words.split(' ')).arg("--").args(command).spawn().unwrap())
}

#[test]
fn a_failure_is_saved_as_a_script_that_a_fixed_program_passes() {
    for own in [&[][..], &["OWN"]] {
        let folder = tempfile::tempdir().unwrap();
        let hunt =
            "hunt --topic orders --faults requests --longest 200ms --jobs 2 --save found --report hunt.xml";
        let (status, out, err) = mootlog(folder.path(), own, hunt, &fragile());
        assert_eq!(status, 1, "{out}{err}");
        assert!(
            out.contains("the order was not stored")
                && out.contains("mootlog run --topic orders --script found/"),
            "{out}"
        );
        assert_eq!(out.contains(" cluster=1 "), !own.is_empty(), "{out}");
        assert!(std::fs::read_to_string(folder.path().join("hunt.xml")).unwrap().contains("failures=\"1\""));

        let script = std::fs::read_dir(folder.path().join("found")).unwrap().next().unwrap().unwrap().path();
        let run = format!("run --topic orders --script found/{}", script.file_name().unwrap().display());
        let (status, _, err) = mootlog(folder.path(), &[own, &["FIXED"]].concat(), &run, &fragile());
        assert!(status == 0 && !err.contains("never fired"), "{err}");
        let (status, _, err) = mootlog(folder.path(), &[], &run, &["true".into()]);
        assert!(status == 0 && err.contains("never fired: on Produce"), "{err}");
    }
}

#[test]
fn a_program_that_cannot_be_hunted_gets_a_status_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    for (words, program, wanted, text) in [
        ("hunt", "false", 4, "fails with no fault"),
        ("hunt", "true", 5, "no client sent a request"),
        ("hunt", "no-such-program", 2, "no such program"),
        ("hunt --faults request", "true", 2, "not one of requests"),
        ("hunt --faults app", "true", 2, "--app"),
        ("hunt --chaos 1", "true", 2, "--chaos"),
        ("hunt -c no.such=1", "true", 2, "no.such"),
        ("run --faults groups", "true", 2, "chaos"),
        ("run --expect a->b", "true", 1, "no input"),
    ] {
        let (status, out, err) = mootlog(folder.path(), &[], words, &[program.into()]);
        assert!(
            status == wanted && (out.clone() + &err).contains(text),
            "{words} {program}: {status} {out}{err}"
        );
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_password_in_a_script_reaches_no_output() {
    let folder = tempfile::tempdir().unwrap();
    let script = "mootlog-scenario 2\n> cluster ssl.key.password=hush\n> set-password ann hush\n";
    let inputs = [
        ("base.scenario", script.into()),
        ("late.scenario", format!("{script}> at 1h set-password ann hush")),
    ];
    inputs.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let hunt =
        "hunt --topic orders --faults requests --longest 200ms --jobs 2 --save found --script base.scenario";
    let mut shown = String::new();
    for words in [
        &format!("{hunt} --report hunt.json --html hunt.html --record hunt.rec"),
        "run --topic orders --script late.scenario --report run.json --html run.html --record run.rec",
    ] {
        let (status, out, err) = mootlog(folder.path(), &[], words, &fragile());
        assert_ne!(status, 0, "{out}{err}");
        shown += &(out + &err);
    }
    let saved = std::fs::read_dir(folder.path().join("found")).unwrap().next().unwrap().unwrap().path();
    let outputs = ["hunt.json", "hunt.html", "hunt.rec", "run.json", "run.html", "run.rec"];
    for path in outputs.map(|name| folder.path().join(name)).iter().chain([&saved]) {
        shown += &String::from_utf8_lossy(&std::fs::read(path).unwrap());
    }
    assert!(shown.contains("set-password ann") && shown.contains("One more run of the failure"));
    assert_eq!(shown.lines().find(|line| line.contains("hush")), None);
}
