//! A cluster that the program starts joins the run.

use mootlog::{Cluster, TopicSpec};

use crate::common::Client;
use crate::{bootstrap, finish, go_on, next_line, produce, shell, start};

/// `serve FLAGS...` starts a cluster with `orders-0` on broker 1 and prints its ready line. `lose` makes it lose what
/// it is sent. `end SIGNAL` waits for a line of input, and ends it.
const FIXTURE: &str = r#"cd "$(mktemp -d)"; trap 'rm -r "$PWD"' EXIT; mkfifo ready
    serve() {
        "$MOOTLOG" serve --port 0 "$@" >ready & server=$!
        read -r line <ready; control=${line##*control=}
        "$MOOTLOG" ctl --control "$control" create-topic orders replicas=1,2,3
    }
    lose() { "$MOOTLOG" ctl --control "$control" isolate 1; }
    end() { echo "$line"; read x; kill -$1 $server; wait $server; true; }
    "#;

/// Sends one record to each of the script's clusters. Returns the status and the verdict.
fn judged(flags: &[&str], script: &str) -> (i32, String) {
    let mut run = start(flags, &format!("{FIXTURE}{script}"));
    for _ in script.matches("serve") {
        produce(bootstrap(&next_line(&mut run)));
        go_on(&mut run);
    }
    let (status, _, verdict) = finish(run);
    (status, verdict)
}

#[test]
fn its_verdict_comes_back_however_it_ends() {
    for signal in ["TERM", "HUP", "KILL", "40"] {
        let (status, verdict) = judged(&["--strict"], &format!("serve; lose; end {signal}"));
        assert_eq!(status, 3, "{signal}: {verdict}");
        assert!(verdict.contains("1 record acknowledged and then lost"), "{verdict}");
        assert_eq!(judged(&["--strict"], &format!("serve; end {signal}")).0, 0, "{signal}");
    }
    assert_eq!(judged(&["--strict"], r#"serve; lose; echo "$line"; read x"#).0, 3, "it is left running");
}

#[test]
fn a_verdict_that_cannot_come_back_is_unknown() {
    assert_eq!(judged(&["--strict"], "serve --data-dir d; end TERM").0, 0);
    let (status, verdict) = judged(&["--strict"], "serve; end TERM; serve --data-dir d; end KILL");
    assert_eq!(status, 5, "{verdict}");
    assert!(verdict.contains("cluster 2 has no verdict"), "{verdict}");
}

#[test]
fn each_has_an_ordinal() {
    // The first runs on beside the others, and one that fails to start is not judged.
    let script = r#"serve; echo "$line"; read x; serve; lose; end TERM; serve; end KILL
        "$MOOTLOG" ser""ve --port 0 --topic 'no good'; true"#;
    let (status, verdict) = judged(&["--strict"], script);
    assert_eq!(status, 3, "{verdict}");
    assert!(verdict.contains("mootlog: cluster 2 (") && !verdict.contains("no verdict"), "{verdict}");
}

#[test]
fn it_takes_the_runs_chaos() {
    let mut run = start(&["--chaos", "7"], &format!("{FIXTURE}serve; end TERM"));
    let mut client = Client::new(bootstrap(&next_line(&mut run)), "shop");
    let failures = (0..20).filter(|_| client.produce(1, 1, "tea").is_err()).count();
    assert_eq!((failures > 0, finish(run).0), (true, 0));
}

#[test]
fn it_reaches_the_outer_run_through_an_inner_one() {
    let mut run = crate::piped(crate::MOOTLOG);
    run.args(["run", "--strict", "--", crate::MOOTLOG, "run", "--", "sh", "-c"]);
    let mut run = run.arg(format!("{FIXTURE}serve; lose; end KILL")).spawn().unwrap();
    produce(bootstrap(&next_line(&mut run)));
    assert_eq!(finish(run).0, 3);
}

#[test]
fn a_rust_cluster_joins_even_if_it_is_never_dropped() {
    if let Ok(ending) = std::env::var("CLUSTER_ENDING") {
        let cluster =
            Cluster::builder().topic_with(TopicSpec::new("orders").partition_on([1, 2])).start().unwrap();
        cluster.isolate(1).unwrap();
        produce(cluster.bootstrap());
        return if ending == "forget" { std::mem::forget(cluster) } else { drop(cluster) };
    }
    let tests = std::env::current_exe().unwrap();
    for ending in ["drop", "forget"] {
        let script = format!("CLUSTER_ENDING={ending} '{}' a_rust_cluster_joins", tests.display());
        assert_eq!(finish(start(&["--strict"], &script)).0, 3, "{ending}");
    }
}

#[test]
fn a_cluster_does_not_start_unjudged_if_it_cannot_join() {
    let script = r#""$MOOTLOG" run -- sh -c 'MOOTLOG_RUN=${MOOTLOG_RUN}x "$MOOTLOG" serve --port 0'"#;
    let (status, _, error) = finish(shell(script));
    assert_eq!(status, 2);
    assert!(error.contains("cannot join the `mootlog run` that MOOTLOG_RUN names"), "{error}");
}

#[test]
fn the_page_shows_the_cluster_that_has_a_finding() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    judged(&["--html", page.to_str().unwrap()], "serve; end TERM; serve; lose; end TERM; serve; end KILL");
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("cluster 2 of the run") && page.contains("acknowledged and then lost"));
}

#[test]
fn a_scripts_settings_are_its_defaults() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    std::fs::write(&script, "mootlog-scenario 2\n> cluster message.max.bytes=20\n").unwrap();
    for (flags, is_stored) in [("", false), ("-c message.max.bytes=999", true)] {
        let mut run =
            start(&["--script", script.to_str().unwrap()], &format!("{FIXTURE}serve {flags}; end TERM"));
        let written = Client::new(bootstrap(&next_line(&mut run)), "shop").produce(1, 1, "tea");
        assert_eq!((written.is_ok(), finish(run).0), (is_stored, 0));
    }
}
