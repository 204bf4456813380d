//! What `serve` listens on, and what it advertises.

use std::net::TcpStream;

use crate::binary::{Served, mootlog, output};

#[test]
fn an_advertised_address_may_have_a_port_or_brackets_and_the_bound_ports_are_printed() {
    for (flag, expected) in [
        (["--advertise", "proxy:1234"], "proxy:1234,proxy:1235"),
        (["--advertise", "[::1]:1234"], "[::1]:1234,[::1]:1235"),
        (["--advertise", "[::1]"], "[::1]:FIRST,[::1]:SECOND"),
        (["-c", "advertised.listeners=PLAINTEXT://proxy:7"], "proxy:7,proxy:8"),
    ] {
        let served = Served::start(&[["--brokers", "2"], flag].concat(), "");
        let bound = served.listeners.strip_prefix("listener.PLAINTEXT=").unwrap().split_once(',').unwrap();
        let port = |address| TcpStream::connect(address).unwrap().peer_addr().unwrap().port().to_string();
        assert_eq!(
            served.bootstrap,
            expected.replace("FIRST", &port(bound.0)).replace("SECOND", &port(bound.1))
        );
    }
    assert_eq!(Served::start(&["--brokers", "1"], "").listeners, "");
}

#[test]
fn an_address_that_no_client_could_use_is_refused() {
    for (flag, address) in
        [("--advertise", "PLAINTEXT://a:1"), ("--advertise", "0.0.0.0"), ("--host", "localhost:9092")]
    {
        let error = output(mootlog().args(["serve", "--port", "0", "--exit-on-stdin-close", flag, address]));
        assert!(error.unwrap_err().contains(&format!("{address:?}: give a")), "{address}");
    }
}

#[cfg(unix)]
#[test]
fn a_program_under_run_is_told_the_bound_ports() {
    let script = r#"echo "$KAFKA_BOOTSTRAP_SERVERS $MOOTLOG_LISTENER_PLAINTEXT""#;
    let flags = ["run", "--brokers", "1", "--advertise", "proxy:1234", "--", "/bin/sh", "-c", script];
    let printed = output(mootlog().args(flags)).unwrap();
    assert!(printed.starts_with("proxy:1234 127.0.0.1:"), "{printed}");
}
