//! Starting, ending, crashing, freezing and doubling.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use mootlog_tokio::{Error, Host, Processes};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::{ask, calm, failure_of, story};

const SECOND: Duration = Duration::from_secs(1);

/// Counts to three, one each second, from where it had got to.
async fn count(host: Host) -> Result<(), Error> {
    for next in host.stored("count").map_or(0, |it| it[0]) + 1..=3 {
        sleep(SECOND).await;
        host.store("count", vec![next]).await;
        tracing::info!(next, "counted");
    }
    Ok(())
}

fn counted(story: &str) -> Vec<String> {
    let lines = story.lines().filter(|line| line.contains("counted"));
    lines.map(|line| line.replace("INFO processes::lives: counted ", "")).collect()
}

#[test]
fn time_is_simulated_and_a_long_sleep_is_no_stall() {
    calm()
        .process("sleeper", |_| async {
            let (began, date) = (Instant::now(), SystemTime::now());
            sleep(600 * SECOND).await;
            std::thread::sleep(SECOND);
            assert_eq!((began.elapsed().as_secs(), date.elapsed()?.as_secs()), (601, 601));
            Ok(())
        })
        .rerun_every(0)
        .assert_passes([0]);
}

#[test]
fn storage_survives_a_crash_and_events_are_told_with_their_times() {
    let story = story(&calm().process("counter", count), &["at 1500ms crash counter", "finish"]);
    assert!(story.contains("> at 1500ms crash counter\ncounter crashed\n"), "{story}");
    assert_eq!(
        counted(&story),
        ["1.001s counter: next=1", "2.501s counter: next=2", "3.502s counter: next=3"]
    );
    assert!(story.find("next=1") < story.find("> at 1500ms"), "{story}");
}

#[test]
fn a_frozen_process_does_nothing_and_a_copy_shares_its_storage() {
    let story = story(
        &calm().process("counter", count),
        &["at 1500ms freeze counter 3s", "double counter 2s", "drain"],
    );
    let expected = ["counter: next=1", "counter#2: next=2", "counter: next=2", "counter: next=3"];
    assert_eq!(Vec::from_iter(counted(&story).iter().map(|line| &line[7..])), expected);
    assert!(story.contains("counter#2 was stopped") && story.contains("4.502s counter:"), "{story}");
}

#[test]
fn a_process_that_has_finished_is_not_started_again() {
    let story =
        story(&calm().process("counter", count), &["at 4s crash counter", "double counter 1s", "finish"]);
    assert_eq!(story.matches("has finished").count(), 1, "{story}");
}

#[test]
fn a_crash_cuts_blocking_work_short() {
    let done = Arc::new(AtomicBool::new(false));
    let flag = done.clone();
    let test = calm().process("worker", move |host| {
        let flag = flag.clone();
        async move {
            if host.stored("began").is_none() {
                host.store("began", "").await;
                let work = move || {
                    std::thread::sleep(SECOND);
                    flag.store(true, Relaxed);
                };
                tokio::task::spawn_blocking(work).await?;
            }
            Ok(())
        }
    });
    story(&test, &["at 500ms crash worker", "at 5s finish"]);
    assert!(!done.load(Relaxed));
    story(&test, &["finish"]);
    assert!(done.load(Relaxed));
}

#[test]
fn an_error_a_panic_and_a_stall_each_fail_the_seed() {
    let fails = || Err::<(), Box<dyn std::error::Error + Send + Sync>>("no tea".into());
    let error = failure_of(&calm().process("shop", move |_| async move { Ok(fails()?) }));
    assert_eq!((&*error.checker, &*error.evidence), ("process", "shop ended with an error: no tea"));

    let panic = failure_of(&calm().process("shop", |_| async {
        tokio::spawn(async { panic!("nobody joins this") });
        sleep(SECOND).await;
        Ok(())
    }));
    assert!(panic.checker == "panic" && panic.evidence.contains("nobody joins this"), "{panic}");

    let stall = failure_of(&calm().process("shop", |_| std::future::pending()));
    assert!(stall.checker == "liveness" && stall.evidence.contains("shop has not finished"), "{stall}");
}

#[test]
fn a_service_starts_again_after_an_error_but_may_not_fail_for_ever() {
    let service = |failures: u8| {
        let test = calm().rerun_every(0).service("shop", move |host| async move {
            let starts = host.stored("starts").map_or(0, |it| it[0]);
            host.store("starts", vec![starts.min(8) + 1]).await;
            sleep(15 * SECOND).await;
            if starts < failures { Err("no tea".into()) } else { std::future::pending().await }
        });
        test.check("starts", |end| match end.stored("shop", "starts").unwrap()[0] {
            3.. => Ok(()),
            starts => Err(format!("only {starts}")),
        })
    };
    service(2).assert_passes([0]);
    let failure = service(u8::MAX).run_seed(0).unwrap().failure.unwrap();
    assert!(failure.evidence.contains("fails again and again: no tea"), "{failure}");
}

#[test]
fn a_fault_of_the_app_family_strikes_the_process_that_sent_the_request() {
    let client = |host: Host| async move {
        ask(&mut TcpStream::connect(&host.bootstrap()[0]).await?, host.name()).await?;
        Ok(())
    };
    let test = calm().process("one", client).process("two", client);
    let story = story(&test, &["on ApiVersions client=two kill-app", "drain"]);
    assert!(story.contains("two crashed") && !story.contains("one crashed"), "{story}");
}

#[test]
fn brokers_have_the_addresses_that_were_asked_for_and_refuse_while_down() {
    let test = calm().addresses(["localhost:19092"]).process("client", |host| async move {
        assert_eq!(host.bootstrap(), ["localhost:19092"]);
        let mut socket = TcpStream::connect("127.0.0.1:19092").await?;
        socket.set_nodelay(true)?;
        assert_eq!(socket.peer_addr()?.to_string(), "127.0.0.1:19092");
        // More than the sockets' buffers hold.
        let long = "a".repeat(30_000);
        let request =
            [&(30_010_u32).to_be_bytes()[..], &[0, 18, 0, 0, 0, 0, 0, 7, 0x75, 0x30], long.as_bytes()]
                .concat();
        socket.write_all(&request.repeat(30)).await?;
        for _ in 0..=30 {
            ask(&mut socket, "").await?;
        }
        sleep(2 * SECOND).await;
        assert!(ask(&mut socket, "").await.is_err());
        let refused = TcpStream::connect("localhost:19092").await.unwrap_err();
        assert_eq!(refused.kind(), std::io::ErrorKind::ConnectionRefused);
        Ok(())
    });
    story(&test, &["at 1s kill 1", "drain"]);
}

#[test]
fn processes_can_wake_each_other() {
    let bell = Arc::new(Notify::new());
    let heard = bell.clone();
    let test = calm().process("listener", move |_| {
        let bell = heard.clone();
        async move {
            bell.notified().await;
            Ok(())
        }
    });
    let test = test.process("ringer", move |_| {
        let bell = bell.clone();
        async move {
            sleep(SECOND).await;
            bell.notify_one();
            Ok(())
        }
    });
    test.assert_passes([0]);
}
