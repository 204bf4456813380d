//! `mootlog run`, through the program.

#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod app;
#[allow(unreachable_pub, dead_code)]
#[path = "../common/mod.rs"]
mod common;
mod hunt;
mod joining;
mod limits;
mod parent;
mod report;

use std::io::{Read, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Once;

use common::Client;
use tokio::signal::unix::{SignalKind, signal};

const MOOTLOG: &str = env!("CARGO_BIN_EXE_mootlog");

/// Prints the address of a leader that will lose what it is sent.
const LOSES_A_WRITE: &str = r#""$MOOTLOG" ctl create-topic orders replicas=1,2,3 && "$MOOTLOG" ctl isolate 1
    echo "$KAFKA_BOOTSTRAP_SERVERS"; cat"#;

/// Under `nohup`, or in a script's background, the tests inherit ignored signals, which no child could then be sent.
/// A handler that does nothing means the same to this process, but children do not inherit it.
fn stop_passing_on_ignored_signals() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let _context = runtime.enter();
    for (name, kind) in [("HUP", SignalKind::hangup()), ("INT", SignalKind::interrupt())] {
        let kills_itself = Command::new("/bin/sh").args(["-c", &format!("kill -{name} $$")]).status();
        if kills_itself.unwrap().success() {
            drop(signal(kind).unwrap());
        }
    }
}

fn piped(program: &str) -> Command {
    static SIGNALS: Once = Once::new();
    SIGNALS.call_once(stop_passing_on_ignored_signals);
    let mut command = Command::new(program);
    command.env("MOOTLOG", MOOTLOG).env_remove("MOOTLOG_RUN");
    // Whoever runs the tests may have nothing but the compilers on the path.
    command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/bin:/bin");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn shell(script: &str) -> Child {
    piped("/bin/sh").args(["-c", script]).spawn().unwrap()
}

fn start(flags: &[&str], script: &str) -> Child {
    piped(MOOTLOG).arg("run").args(flags).args(["--", "sh", "-c", script]).spawn().unwrap()
}

/// It reads nothing beyond the line.
#[allow(clippy::unbuffered_bytes)]
fn next_line(run: &mut Child) -> String {
    let bytes = run.stdout.as_mut().unwrap().bytes().map(Result::unwrap).take_while(|byte| *byte != b'\n');
    String::from_utf8(bytes.collect()).unwrap()
}

/// Lets a script past its next `read`.
fn go_on(run: &mut Child) {
    run.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
}

fn send_signal(signal: &str, id: impl std::fmt::Display) {
    assert_eq!(finish(shell(&format!("kill -{signal} {id}"))).0, 0);
}

/// The brokers' addresses in a ready line.
fn bootstrap(ready: &str) -> &str {
    ready.split(' ').find_map(|field| field.strip_prefix("bootstrap=")).expect(ready)
}

/// It returns only when every process that holds the pipes has ended.
fn finish(run: Child) -> (i32, String, String) {
    let Output { status, stdout, stderr } = run.wait_with_output().unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// Writes one record to `orders-0` at broker 1 with acks=1, as the client `shop`.
fn produce(bootstrap: &str) {
    Client::new(bootstrap, "shop").produce(1, 1, "tea").unwrap();
}

#[test]
fn the_program_finds_the_cluster_and_gives_its_status() {
    let script = r#"test "$A $B" = "$KAFKA_BOOTSTRAP_SERVERS $A" && "$MOOTLOG" ctl report --json; exit 7"#;
    let (status, out, err) = finish(start(&["--env", "A", "--env", "B", "--strict"], script));
    assert_eq!(status, 7);
    assert!(err.starts_with("mootlog: verdict: no findings"), "{err}");
    assert!(out.starts_with(r#"{"findings":[]"#), "{out}");
    assert_eq!(finish(start(&[], "kill -KILL $$")).0, 128 + 9);
}

#[test]
fn what_cannot_run_gets_a_sentence_and_a_shells_status() {
    for (arguments, status, words) in [
        (&["--", "no-such-program"][..], 127, "no such program"),
        (&["--", "/"], 126, "cannot run"),
        (&["--env", "A=1", "--", "true"], 2, "give only a name"),
        (&["--allow", "lots", "--", "true"], 2, "lost"),
        (&["--report", "out.txt", "--", "true"], 2, ".json or .xml"),
        (&["--timeout", "0s", "--", "true"], 2, "above zero"),
        (&["--chaos-lossy", "--", "true"], 2, "--chaos <SEED>"),
    ] {
        let output = Command::new(MOOTLOG).arg("run").args(arguments).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), error.lines().count()), (Some(status), 1), "{error}");
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_loss_is_established_at_the_end_and_fails_only_a_strict_run() {
    for (flags, expected) in [(&[][..], 0), (&["--strict"], 3), (&["--strict", "--allow", "lost:till"], 3)] {
        let mut run = start(flags, LOSES_A_WRITE);
        produce(&next_line(&mut run));
        let (status, _, verdict) = finish(run);
        assert_eq!(status, expected, "{verdict}");
        for part in [
            r#"client "shop": 1 record acknowledged and then lost"#,
            "orders-0, offset 0",
            "isolate 1",
            "acks=all",
        ] {
            assert!(verdict.contains(part), "{verdict}");
        }
    }
}

#[test]
fn an_allowed_finding_passes_a_strict_run() {
    for allowed in ["lost", "lost:shop"] {
        let mut run = start(&["--strict", "--allow", allowed], LOSES_A_WRITE);
        produce(&next_line(&mut run));
        assert_eq!(finish(run).0, 0);
    }
}

#[test]
fn a_strict_run_that_tested_nothing_has_a_status_of_its_own() {
    assert_eq!(finish(start(&["--strict"], "true")).0, 5);
    assert_eq!(finish(start(&["--strict", "--chaos", "7"], "true")).0, 5);
    assert_eq!(finish(start(&["--chaos", "7"], "true")).0, 0);
}

#[test]
fn a_reset_hides_only_the_findings_that_the_test_has_seen() {
    for (look, wanted) in [("true", 3), (r#""$MOOTLOG" ctl report"#, 0)] {
        let script =
            format!(r#"{LOSES_A_WRITE}; "$MOOTLOG" ctl settle; {look}; "$MOOTLOG" ctl reset-report"#);
        let mut run = start(&["--strict"], &script);
        produce(&next_line(&mut run));
        let (status, _, err) = finish(run);
        assert_eq!(status, wanted, "{err}");
    }
}

#[test]
fn a_fault_of_the_users_does_not_stand_for_chaos() {
    let script = r#"echo "$KAFKA_BOOTSTRAP_SERVERS"; cat; "$MOOTLOG" ctl stop 3"#;
    let mut run = start(&["--strict", "--chaos", "3", "--topic", "orders"], script);
    Client::new(&next_line(&mut run), "shop").commit("billing", 0).unwrap();
    let (status, _, err) = finish(run);
    assert!(status == 5 && err.contains("before chaos's first fault"), "{err}");
}
