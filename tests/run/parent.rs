//! `run` treats its program as `env` and `timeout` do.

use std::os::unix::process::ExitStatusExt;

use crate::{finish, next_line, send_signal, shell, start};

#[test]
fn a_signal_reaches_the_program() {
    for signal in ["INT", "TERM", "HUP"] {
        let mut run = start(&[], &format!("trap 'exit 42' {signal}; echo ready; while :; do sleep 1; done"));
        assert_eq!(next_line(&mut run), "ready");
        send_signal(signal, run.id());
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
fn a_signal_to_the_programs_parent_reaches_it_too() {
    assert_eq!(finish(start(&[], "kill -USR1 $PPID; sleep 60")).0, 128 + nix::libc::SIGUSR1);
}

#[test]
fn nothing_outlives_a_run_that_is_killed() {
    let mut run = start(&[], "echo ready; sleep 60; echo late");
    assert_eq!(next_line(&mut run), "ready");
    run.kill().unwrap();
    assert_eq!(run.wait_with_output().unwrap().stdout, b"");
}

#[test]
fn a_child_that_the_program_did_not_start_is_left_alone() {
    // The reader is a child of the shell that becomes `run`, as with `> >(tee log)`.
    let script = r#"cd "$(mktemp -d)"; mkfifo log; (cat log; rm -r "$PWD"; echo whole) &
        exec "$MOOTLOG" run -- true 2>log"#;
    let (_, out, _) = finish(shell(script));
    assert!(out.starts_with("mootlog: verdict") && out.ends_with("whole\n"), "{out}");
}

#[test]
fn a_run_dies_of_the_interrupt_that_its_program_died_of() {
    let mut run = start(&[], "echo ready; exec sleep 60");
    assert_eq!(next_line(&mut run), "ready");
    send_signal("INT", run.id());
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(2));
    assert!(output.stderr.starts_with(b"mootlog: verdict"));
    assert_eq!(finish(start(&[], "kill -INT $$")).0, 130, "nobody interrupted this run");
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let mut run =
        shell(r#"trap '' HUP; exec "$MOOTLOG" run -- sh -c 'echo ready; read x; kill -HUP $$; exit 7'"#);
    assert_eq!(next_line(&mut run), "ready");
    send_signal("HUP", run.id());
    assert_eq!(finish(run).0, 7);
}

#[test]
fn a_program_that_outlasts_its_time_is_ended() {
    let (status, out, err) = finish(start(&["--timeout", "10ms"], "sleep 60; echo late"));
    assert_eq!((status, out.as_str()), (124, ""));
    assert!(err.contains("still running after"), "{err}");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::process::CommandExt;

    use crate::{finish, piped, start};

    #[test]
    fn a_real_time_signal_gives_its_number() {
        assert_eq!(finish(start(&[], "kill -40 $$")).0, 128 + 40);
    }

    #[test]
    fn the_program_inherits_what_the_run_did() {
        let script = r#"ulimit -Sn 200; trap '' QUIT; exec 7</dev/null
            for parent in env "$MOOTLOG run --"; do
                $parent grep -hE '^(Sig(Blk|Ign)|THP|Max open)' /proc/self/status /proc/self/limits
                $parent ls /proc/self/fd; echo end
            done"#;
        // Naming a group keeps std from `posix_spawn`, which would ignore a signal that glibc reserves for threads.
        let mut command = piped("/bin/sh");
        let (_, out, _) =
            finish(command.args(["-c", script]).gid(rustix::process::getgid().as_raw()).spawn().unwrap());
        let (direct, under_run) = out.split_at(out.len() / 2);
        assert!(direct.contains(" 200 "), "{out}");
        assert_eq!(direct, under_run);
    }

    #[test]
    fn ctrl_c_stops_a_shells_loop() {
        // The second program handles the signal, as most test runners do.
        for program in ["echo ready; exec sleep 60", "trap \"exit 130\" INT; echo ready; read x"] {
            let terminal = nix::pty::openpty(None, None).unwrap();
            let script = format!(r#"for seed in 1 2; do "$MOOTLOG" run -- sh -c '{program}'; exit 9; done"#);
            let mut command = piped("setsid");
            command.args(["--ctty", "sh", "-c", &script]);
            let shell =
                command.stdin(terminal.slave.try_clone().unwrap()).stdout(terminal.slave).spawn().unwrap();
            let mut keyboard = File::from(terminal.master);
            assert_eq!(BufReader::new(&keyboard).lines().next().unwrap().unwrap(), "ready");
            keyboard.write_all(b"\x03").unwrap();
            assert_eq!(shell.wait_with_output().unwrap().status.code(), None, "{program}");
        }
    }
}
