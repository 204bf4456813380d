//! `mootlog fixture`. The packages' own tests, in `packages/`, go further.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::binary::{mootlog, output};
use crate::common::Client;

struct Fixture(Child, BufReader<ChildStdout>, tempfile::TempDir);

impl Fixture {
    fn start(flags: &[&str]) -> Self {
        let (mut command, timelines) = (mootlog(), tempfile::tempdir().unwrap());
        command.arg("fixture").args(flags).env("MOOTLOG_TIMELINES", timelines.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output, timelines)
    }

    fn read(&mut self) -> Value {
        serde_json::from_str(&(&mut self.1).lines().next().unwrap().unwrap()).unwrap()
    }

    fn ask(&mut self, request: &str) -> Value {
        writeln!(self.0.stdin.as_ref().unwrap(), "{request}").unwrap();
        self.read()
    }
}

#[test]
fn a_lost_write_fails_the_test_unless_it_is_allowed() {
    for (allowed, fails) in [("lost:other", true), ("lost:shop", false)] {
        let mut fixture = Fixture::start(&["--allow", allowed]);
        let ready = fixture.read();
        for command in ["create-topic orders replicas=1,2,3", "isolate 1"] {
            output(mootlog().args(["ctl", "--control", ready["control"].as_str().unwrap(), command]))
                .unwrap();
        }
        Client::new(ready["bootstrap"].as_str().unwrap(), "shop").produce(1, 1, "tea").unwrap();
        let verdict = fixture.ask(r#"{"do": "judge", "test": "../a b", "failed": false}"#);
        assert_eq!(verdict["fails"], fails, "{verdict}");
        let pages = Vec::from_iter(fixture.2.path().read_dir().unwrap().map(|it| it.unwrap().path()));
        assert_eq!(verdict["timeline"], json!(pages.first()));
        assert_eq!(pages.len(), usize::from(fails));
        assert!(fixture.0.wait().unwrap().success());
    }
}

#[test]
fn what_no_test_was_judged_for_fails_the_program() {
    let mut fixture = Fixture::start(&["--strict"]);
    fixture.read();
    assert_eq!(fixture.0.wait().unwrap().code(), Some(3));
}

#[test]
fn every_error_is_a_line_of_json() {
    for (flag, named) in [("--broker=1", "--brokers"), ("--topic=orders:1:4", "orders")] {
        let mut fixture = Fixture::start(&[flag]);
        assert!(fixture.read()["error"].as_str().unwrap().contains(named));
        assert_eq!(fixture.0.wait().unwrap().code(), Some(2));
    }
    let mut fixture = Fixture::start(&[]);
    fixture.read();
    assert!(fixture.ask("nonsense")["error"].is_string());
    assert_eq!(fixture.0.wait().unwrap().code(), Some(1));
}
