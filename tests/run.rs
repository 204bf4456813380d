//! `mootlog run`, through the program.

#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Output, Stdio};

use bytes::BufMut;
use mootlog_base::WallTime;
use mootlog_storage::BatchBuilder;

const MOOTLOG: &str = env!("CARGO_BIN_EXE_mootlog");

fn start(flags: &[&str], script: &str) -> Child {
    let mut run = Command::new(MOOTLOG);
    run.arg("run").args(flags).args(["--", "sh", "-c", script]).env("MOOTLOG", MOOTLOG);
    // Whoever runs the tests may have nothing but the compilers on the path.
    run.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/bin:/bin");
    run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn first_line(run: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim().into()
}

/// It returns only when every process that holds the pipes has ended.
fn finish(run: Child) -> (i32, String, String) {
    let Output { status, stdout, stderr } = run.wait_with_output().unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// Writes one record to `orders-0` with acks=1, as the client `shop`.
fn produce(address: &str) {
    let batch = BatchBuilder::new().record(WallTime(0), None, Some(b"tea")).build();
    let mut request =
        b"\0\0\0\x03\0\0\0\0\0\x04shop\xff\xff\0\x01\0\0\x10\0\0\0\0\x01\0\x06orders\0\0\0\x01\0\0\0\0"
            .to_vec();
    request.put_u32(batch.len() as u32);
    request.put(batch);
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat()).unwrap();
    let mut reply = [0; 30];
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply[28..], [0, 0], "the error code");
}

#[test]
fn the_program_finds_the_cluster_and_gives_its_status() {
    let script = r#"test "$A $B" = "$KAFKA_BOOTSTRAP_SERVERS $A" && "$MOOTLOG" ctl report --json; exit 7"#;
    let (status, out, err) = finish(start(&["--env", "A", "--env", "B", "--strict"], script));
    assert_eq!((status, err.lines().next()), (7, Some("mootlog: verdict: no findings")));
    assert!(out.starts_with(r#"{"findings":[]"#), "{out}");
    assert_eq!(finish(start(&[], "kill -KILL $$")).0, 128 + 9);
}

#[test]
fn what_cannot_run_gets_a_sentence_and_a_shells_status() {
    for (arguments, status, words) in [
        (&["--", "no-such-program"][..], 127, "no such program"),
        (&["--", "/"], 126, "cannot run"),
        (&["--env", "A=1", "--", "true"], 2, "give only a name"),
        (&["--chaos-lossy", "--", "true"], 2, "--chaos <SEED>"),
    ] {
        let output = Command::new(MOOTLOG).arg("run").args(arguments).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), error.lines().count()), (Some(status), 1), "{error}");
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_signal_reaches_the_program() {
    for signal in ["INT", "TERM", "HUP"] {
        let mut run = start(&[], &format!("trap 'exit 42' {signal}; echo ready; while :; do sleep 1; done"));
        assert_eq!(first_line(&mut run), "ready");
        let sent = Command::new("/bin/sh").args(["-c", &format!("kill -{signal} {}", run.id())]).status();
        assert!(sent.unwrap().success());
        assert_eq!(finish(run).0, 42);
    }
}

#[test]
fn nothing_is_left_running() {
    let daemon = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let script = format!(
        "{daemon} sh -c 'sleep 60; echo daemon' & (trap '' TERM; sleep 60; echo stubborn) & echo done"
    );
    assert_eq!(finish(start(&[], &script)).1, "done\n");
}

#[test]
fn a_loss_is_established_at_the_end_and_fails_only_a_strict_run() {
    let script = r#""$MOOTLOG" ctl create-topic orders replicas=1,2,3 && "$MOOTLOG" ctl isolate 1
        echo "$KAFKA_BOOTSTRAP_SERVERS"; cat"#;
    for (flags, expected) in [(&[][..], 0), (&["--strict"], 3)] {
        let mut run = start(flags, script);
        produce(first_line(&mut run).split(',').next().unwrap());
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
