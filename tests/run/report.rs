//! `--report`.

use serde_json::{Value, json};

use crate::{LOSES_A_WRITE, finish, next_line, produce, start};

/// The report of a run whose program prints an address, at which it gets one write.
fn report(file: &str, flags: &[&str], steps: &str, program: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let [report, script] = [file, "steps"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&script, format!("mootlog-scenario 2\n> cluster\n{steps}")).unwrap();
    let mut run = start(&[flags, &["--report", &report, "--script", &script]].concat(), program);
    produce(&next_line(&mut run));
    finish(run);
    std::fs::read_to_string(report).unwrap()
}

#[test]
fn json_has_the_status_the_verdicts_and_what_never_fired() {
    let steps = "> rule delay 1ms api=Produce\n> rule drop api=EndTxn\n> judge strict allow=doubled\n";
    let report: Value = serde_json::from_str(&report("r.json", &[], steps, LOSES_A_WRITE)).unwrap();
    assert_eq!(
        [&report["status"], &report["program_status"], &report["hang"]],
        [&json!(3), &json!(0), &json!(false)]
    );
    assert_eq!(report["clusters"][0]["verdict"]["findings"][0]["kind"], "lost");
    assert_eq!(report["verdict"]["seen"]["clients"], 1);
    assert_eq!(report["unfired"], json!([{"line": 4, "command": "rule drop api=EndTxn"}]));
}

#[test]
fn junit_fails_what_fails_the_run() {
    let strict = report("r.xml", &["--strict"], "", LOSES_A_WRITE);
    assert!(strict.contains(r#"<failure message="1 record acknowledged and then lost">"#), "{strict}");
    let lenient = report("r.XML", &[], "", LOSES_A_WRITE);
    assert!(lenient.contains(r#"tests="3" failures="0" errors="0""#), "{lenient}");
    assert!(lenient.contains("client &quot;shop&quot;"), "{lenient}");
}

#[test]
fn a_hang_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r.json");
    finish(start(&["--timeout", "10ms", "--report", path.to_str().unwrap()], "sleep 60"));
    let report: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(
        [&report["status"], &report["program_status"], &report["hang"]],
        [&json!(124), &json!(null), &json!(true)]
    );
}
