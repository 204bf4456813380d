//! The control endpoint and `ctl`.

use std::net::TcpListener;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::binary::{Served, mootlog, output};
use crate::common::Client;

fn get(served: &Served, path: &str) -> Value {
    let (status, body) = served.http(&format!("GET {path}"), &[], "");
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[test]
fn values_arrive_whole_and_are_printed_as_text() {
    let served = Served::start(&["--topic", "orders"], "");
    let values = ["two  words", "{\"a\": \"b=\\\"\"}", "\x1b[2J\n", "", "-5"];
    served.ctl(&[&["seed", "orders-0"], &values[..], &["key=a b", "value-hex=ff00"]].concat()).unwrap();
    let listed: Value = serde_json::from_str(&served.ctl(&["records", "orders", "--json"]).unwrap()).unwrap();
    assert_eq!([0, 1, 2, 3, 4].map(|place| listed["records"][place]["value"].clone()), values);
    assert_eq!(get(&served, "/records/orders?from=5")["records"][0]["value"], json!({"hex": "ff00"}));
    let text = served.ctl(&["records", "orders"]).unwrap();
    assert!(text.contains(r#"value="\u{1b}[2J\n""#) && text.contains(r#"key="a b" value=0xff00"#), "{text}");
    assert_eq!(text.lines().count(), 6);
}

#[test]
fn a_command_may_be_a_list_of_words() {
    let served = Served::start(&["--topic", "orders"], "");
    let body = json!({"command": ["seed", "orders", "a \"b\"\n", "# c"]}).to_string();
    assert_eq!(served.http("POST /command", &[], &body).0, 200);
    let records = &get(&served, "/records/orders")["records"];
    assert_eq!([&records[0]["value"], &records[1]["value"]], ["a \"b\"\n", "# c"]);
}

#[test]
fn groups_and_requests_are_shown_whatever_their_names_hold() {
    let served = Served::start(&["--topic", "orders"], "");
    let mut client = Client::new(&served.bootstrap, "\x1b[31m");
    client.commit("a/b \x07", 0).unwrap();
    client.join("a/b \x07").unwrap();
    served.ctl(&["rule", "drop", "client=\x1b"]).unwrap();
    served.ctl(&["wait", "members", "a/b \x07", "1"]).unwrap();
    for view in ["groups", "requests", "rules"] {
        let text = served.ctl(&[view]).unwrap();
        assert!(text.contains("\\u{1b}") && !text.contains(['\x1b', '\x07']), "{text}");
    }
    assert_eq!(get(&served, "/groups/a%2Fb%20%07")["lag"][0]["lag"], 0);
    assert_eq!(get(&served, "/groups")[0]["members"][0]["client_id"], "\x1b[31m");
    assert_eq!(get(&served, "/requests?limit=1")[0]["api"], "SyncGroup");
    assert_eq!(get(&served, "/rules")[0]["hits"], 0);
    assert_eq!(get(&served, "/partitions/orders-0"), get(&served, "/state")["partitions"][3]);
    assert_eq!(get(&served, "/ready"), json!({}));
}

#[test]
fn what_is_unknown_gets_a_4xx_and_a_sentence_that_ctl_prints() {
    let served = Served::start(&["--topic", "orders"], "");
    for (line, status, reason) in [
        ("kil 1", 400, "the nearest is kill"),
        ("kill 9", 404, "there is no node 9"),
        ("records order", 404, "the nearest is orders"),
        ("seed orders-4 tea", 404, "there is no partition orders-4"),
        ("rule error NOT_ENOUGH_REPLICA", 400, "the nearest is NOT_ENOUGH_REPLICAS"),
        ("wait records orders 1 within=1ms", 409, "orders has 0 of 1 records"),
        ("skip 999999999y", 409, "a hundred years"),
    ] {
        let reply = served.http("POST /command", &[], &json!({"command": line}).to_string());
        assert!(reply.0 == status && reply.1.contains(reason), "{reply:?}");
        assert!(served.ctl(&Vec::from_iter(line.split(' '))).unwrap_err().contains(reason), "{line}");
    }
    assert_eq!(served.http("POST /command", &[], "kill 1").0, 400);
    assert_eq!(served.http("GET /records/orders?limt=1", &[], "").0, 400);
    assert_eq!(served.http("GET /command", &[], "").0, 404);
    for path in ["/", "/ready", "/state", "/report", "/partitions/orders-0", "/records/orders", "/groups"] {
        assert_eq!(served.http(&format!("HEAD {path}"), &[], ""), (200, String::new()), "{path}");
    }
    assert_eq!(served.http("POST /command", &["Content-Length: 2000000"], "").0, 413);
}

#[test]
fn deleting_the_report_starts_it_afresh() {
    let served = Served::start(&[], "");
    served.ctl(&["kill", "1"]).unwrap();
    assert_eq!(get(&served, "/report")["seen"]["faults"], 1);
    assert_eq!(served.http("DELETE /report", &[], "").0, 200);
    assert_eq!(get(&served, "/report")["seen"]["faults"], 0);
}

#[test]
fn only_its_own_names_and_origin_are_answered() {
    let served = Served::start(&["--advertise", "kafka.test"], "");
    let own = format!("Origin: {}", served.url);
    for (header, status) in [
        ("Host: kafka.test:80", 200),
        (&own, 200),
        ("Host: other.test", 403),
        ("Host: localhost.other.test", 403),
        ("Origin: http://other.test", 403),
        ("Origin: http://localhost:1", 403),
        ("Origin: null", 403),
    ] {
        assert_eq!(served.http("GET /state", &[header], "").0, status, "{header}");
    }
}

#[test]
fn a_token_once_set_is_needed() {
    let served = Served::start(&[], "s3cret");
    assert!(served.ctl(&["state"]).unwrap_err().contains("MOOTLOG_TOKEN"));
    output(mootlog().args(["ctl", "--control", &served.url, "heal"]).env("MOOTLOG_TOKEN", "s3cret")).unwrap();
    assert_eq!(served.http("GET /state", &["Authorization: Bearer s3creT"], "").0, 401);
    assert_eq!(served.http("GET /state?token=s3cret", &[], "").0, 200);
    assert_eq!(served.http("HEAD /ready?token=s3cret", &[], "").0, 200);
    assert_eq!(served.http("POST /command?token=s3cret", &[], "").0, 401);
}

#[test]
fn without_a_token_the_endpoint_stays_on_loopback() {
    let flags =
        ["serve", "--port", "0", "--host", "0.0.0.0", "--advertise", "kafka.test", "--exit-on-stdin-close"];
    let open = output(mootlog().args(flags).env("MOOTLOG_TOKEN", "s3cret")).unwrap();
    assert!(open.contains("control=http://kafka.test:"), "{open}");
    let closed = mootlog().args(flags).output().unwrap();
    assert!(String::from_utf8_lossy(&closed.stdout).contains("control=http://127.0.0.1:"));
    assert!(String::from_utf8_lossy(&closed.stderr).contains("set MOOTLOG_TOKEN"));
}

#[test]
fn ready_waits_for_an_endpoint_that_is_not_there_yet() {
    let placeholder = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = placeholder.local_addr().unwrap().port().to_string();
    let taken = output(mootlog().args(["serve", "--port", "0", "--control-port", &port])).unwrap_err();
    assert!(taken.contains(&format!("cannot listen on 127.0.0.1 port {port}")), "{taken}");
    let url = format!("http://127.0.0.1:{port}");
    let mut ready =
        mootlog().args(["ctl", "--control", &url, "ready"]).stdout(Stdio::null()).spawn().unwrap();
    drop(placeholder.accept().unwrap());
    drop(placeholder);
    let served = Served::start(&["--control-port", &port, "--brokers", "1"], "");
    assert!(ready.wait().unwrap().success());
    served.ctl(&["kill", "1"]).unwrap();
    assert!(served.ctl(&["ready", "within=1ms"]).unwrap_err().contains("no broker is running"));
}

#[test]
fn serve_ends_cleanly_with_its_standard_input() {
    let mut served = Served::start(&[], "");
    served.ctl(&["ready"]).unwrap();
    drop(served.child.stdin.take());
    assert!(served.child.wait().unwrap().success());
}

#[test]
fn shrink_is_a_flag_of_remove_broker_alone() {
    let served = Served::start(&["--brokers", "2", "--topic", "orders:1:2"], "");
    assert!(served.ctl(&["remove-broker", "2"]).unwrap_err().contains("--shrink"));
    assert!(served.ctl(&["kill", "2", "--shrink"]).unwrap_err().contains("only for remove-broker"));
    served.ctl(&["remove-broker", "2", "--shrink"]).unwrap();
    assert_eq!(get(&served, "/state")["brokers"].as_array().unwrap().len(), 1);
}

#[test]
fn the_warning_of_ignored_settings_follows_an_upgrade() {
    const DROPPED: &str = "log.message.timestamp.difference.max.ms";
    const LATER: &str = "group.coordinator.rebalance.protocols";
    let folder = tempfile::tempdir().unwrap();
    let (dropped, later) = (format!("{DROPPED}=5000"), format!("{LATER}=classic,consumer"));
    let flags =
        ["--brokers", "1", "--data-dir", folder.path().to_str().unwrap(), "-c", &dropped, "-c", &later];
    let flags = [&flags[..], &["--kafka-version", "3.9"]].concat();
    let warned = || {
        let mut serve = mootlog();
        let said =
            serve.args(["serve", "--port", "0", "--exit-on-stdin-close"]).args(&flags).output().unwrap();
        [DROPPED, LATER].map(|name| String::from_utf8_lossy(&said.stderr).contains(name))
    };
    assert_eq!(warned(), [false, true]);
    Served::start(&flags, "").ctl(&["upgrade", "1", "to=4.1"]).unwrap();
    assert_eq!(warned(), [true, false]);
}
