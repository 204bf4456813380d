//! `--app`, and the commands that act on it.

use crate::{finish, start};

/// Runs `program` beside `app`. The program's `next` returns the next line that the application writes to 3.
fn beside(app: &str, steps: &str, program: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let [fifo, script] = ["fifo", "steps"].map(|name| folder.path().join(name).display().to_string());
    assert_eq!(finish(crate::shell(&format!("mkfifo {fifo}"))).0, 0);
    std::fs::write(&script, format!("mootlog-scenario 2\n> cluster\n{steps}")).unwrap();
    let flags = ["--app", &format!("exec 3>{fifo}; {app}"), "--script", &script];
    finish(start(&flags, &format!("exec 3<>{fifo}; next() {{ read -r line <&3; echo $line; }}; {program}")))
}

fn is_running(id: &str) -> bool {
    finish(crate::shell(&format!("kill -0 {id}"))).0 == 0
}

#[test]
fn it_has_the_programs_environment_and_is_restarted() {
    let app = r#"printf 'crash \033\377\n'; echo "$KAFKA_BOOTSTRAP_SERVERS" >&3; exit 1"#;
    let (status, out, err) = beside(app, "", r#"next; next; echo "$KAFKA_BOOTSTRAP_SERVERS"; exit 7"#);
    assert_eq!((status, out.lines().count()), (7, 3));
    assert!(out.lines().all(|line| out.starts_with(line)), "{out}");
    assert!(err.contains("last output") && err.contains("  crash"), "{err}");
}

#[test]
fn it_is_killed_and_doubled_and_nothing_is_left() {
    let program =
        r#"next; "$MOOTLOG" ctl kill-app; next; "$MOOTLOG" ctl double-app; both="$(next)"; echo $both"#;
    let (status, out, _) = beside("sleep 60 & echo $! >&3; wait", "", program);
    assert_eq!((status, out.lines().count()), (0, 3));
    assert!(!out.lines().any(is_running), "{out}");
}

#[test]
fn a_pause_ends_by_itself() {
    let app = "trap 'echo resumed >&3' CONT; echo up >&3; while :; do sleep 1 & wait $!; done";
    let (_, out, _) = beside(app, "", r#"next; "$MOOTLOG" ctl pause-app 10ms; next"#);
    assert_eq!(out, "up\nresumed\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_paused_application_is_stopped_and_is_still_ended() {
    let program = r#"id=$(next); "$MOOTLOG" ctl pause-app 1h
        until grep -q stopped /proc/$id/status; do :; done; echo $id"#;
    let (status, id, _) = beside("setsid sleep 60 & echo $! >&3; wait", "", program);
    assert_eq!((status, is_running(id.trim())), (0, false));
}

#[test]
fn a_script_can_act_on_it() {
    let (status, out, err) = beside("echo up >&3; sleep 60", "> double-app\n", "next; next");
    assert_eq!((status, out.as_str()), (0, "up\nup\n"), "{err}");
}

#[test]
fn what_cannot_be_done_is_said() {
    let (status, _, err) = finish(start(&["--app", "no-such-application"], "sleep 60"));
    assert!(status == 1 && err.contains("cannot run the application") && err.contains("not found"), "{err}");
    let (status, _, err) = finish(start(&[], r#""$MOOTLOG" ctl kill-app"#));
    assert!(status == 1 && err.contains("only `run --app` has one"), "{err}");
}
