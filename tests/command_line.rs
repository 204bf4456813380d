//! What the command line says when it is asked for help, or given nonsense.

use std::process::{Command, Output};

fn mootlog(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_mootlog")).args(args).env_remove("MOOTLOG_CONTROL").output().unwrap()
}

#[test]
fn bad_usage_is_one_line_that_names_it_and_status_2() {
    for (args, named) in [
        (&["serve", "--broker", "3"][..], "--brokers"),
        (&["serve", "--brokers", "many"], "many"),
        (&["serve", "--port", "0", "-c", "num.partition=2"], "num.partitions"),
        (&["serve", "--port", "0", "-c", "num.partitions"], "KEY=VALUE"),
        (&["serve", "--port", "0", "--topic", "orders:1:4"], "orders"),
        (&["serve", "--port", "0", "--topic", "../orders"], "../orders"),
        (&["ctl", "kil", "1"], "kill"),
        (&["ctl", "kill", "1"], "MOOTLOG_CONTROL"),
        (&["sevre"], "serve"),
    ] {
        let output = mootlog(args);
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), said.lines().count()), (Some(2), 1), "{args:?}: {said}");
        assert!(said.contains(named) && output.stdout.is_empty(), "{args:?}: {said}");
    }
}

#[test]
fn the_end_of_an_unquoted_password_is_not_shown() {
    for start in [&["--user", "alice:open"][..], &["--user=alice:open"], &["-c", "ssl.key.password=open"]] {
        let said = String::from_utf8(mootlog(&[&["serve"], start, &["sesame"]].concat()).stderr).unwrap();
        assert!(said.contains("put quotes around") && !said.contains("sesame"), "{said}");
    }
}

#[test]
fn every_help_shows_an_example() {
    let help = |args: &[&str]| String::from_utf8(mootlog(args).stdout).unwrap();
    let top = help(&["--help"]);
    let listed =
        top.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help").collect();
    assert!(top.contains("Example") && commands.contains(&"serve"));
    for command in commands {
        assert!(help(&[command, "--help"]).contains("Example"), "{command}");
    }
}

#[test]
fn completions_know_the_flags() {
    assert!(String::from_utf8(mootlog(&["completions", "bash"]).stdout).unwrap().contains("--data-dir"));
}
