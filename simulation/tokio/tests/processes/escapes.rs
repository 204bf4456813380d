//! The ways in which a program could leave the simulation. Each is controlled, or else named.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime};

use mootlog_tokio::{Error, Host, Processes};
use mootlog_world::protocol::settings::Settings;
use mootlog_world::{CommandId, Input, World, WorldConfig};
use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Notify;

use crate::{ask, calm, failure_of, story};

/// Requires what a program makes to repeat for each seed, also side by side, and to vary between seeds.
fn assert_seeded<F: Future<Output = String> + 'static>(make: fn() -> F) {
    let made = Arc::new(Mutex::new(BTreeSet::new()));
    let kept = made.clone();
    let test = calm().process("maker", move |host| {
        let kept = kept.clone();
        async move {
            let value = make().await;
            kept.lock().unwrap().insert(value.clone());
            host.store("value", value).await;
            Ok(())
        }
    });
    let digests =
        || Vec::from_iter((0..4).map(|seed| test.run_seed(seed).unwrap()).map(|it| (it.digest, it.failure)));
    let (one, other) = std::thread::scope(|scope| {
        let beside = scope.spawn(digests);
        (digests(), beside.join().unwrap())
    });
    assert_eq!(one, other);
    assert!(one.iter().all(|(_, failure)| failure.is_none()), "{one:?}");
    assert!((2..=4).contains(&made.lock().unwrap().len()), "{made:?}");
}

#[test]
fn hash_tables_are_seeded() {
    assert_seeded(|| async { format!("{:?}", HashSet::<u8>::from_iter(0..20)) });
    assert_seeded(|| async { ahash::RandomState::new().hash_one(1).to_string() });
}

#[test]
fn the_getrandom_system_call_is_seeded() {
    assert_seeded(|| async { rand::random::<u64>().to_string() });
}

/// Only here can a test know what its thread's generator would have given.
#[test]
fn an_embedded_world_leaves_its_callers_generator_alone() {
    let next_number = |embeds: bool| {
        let test = calm().process("embedder", move |host| async move {
            rand::random::<u64>();
            if embeds {
                let mut config = WorldConfig::new(Settings::for_brokers(1), 7);
                config.controllers = 3;
                let mut world = World::in_memory(config, Default::default())?;
                for line in
                    ["settle", "isolate 100", "advance 3s", "heal", "kill 101", "start 101", "advance 3s"]
                {
                    world.input(Input::Command(CommandId(0), line.parse()?));
                    while world.step().is_some() {}
                }
            }
            host.store("next", rand::random::<u64>().to_string()).await;
            Ok(())
        });
        let mut simulation = test.start(0).unwrap();
        simulation.run("finish").unwrap();
        simulation.stored("embedder", "next").unwrap().clone()
    };
    assert_eq!(next_number(true), next_number(false));
}

#[test]
fn select_is_seeded() {
    assert_seeded(|| async {
        let mut choices = String::new();
        for _ in 0..40 {
            choices.push(tokio::select! { () = async {} => 'a', () = async {} => 'b' });
        }
        choices
    });
}

#[test]
fn threads_and_the_blocking_pool_take_seeded_turns() {
    assert_seeded(|| async {
        let (sender, receiver) = mpsc::channel();
        let work = |id: u8| {
            let sender = sender.clone();
            move || {
                sender.send(id).unwrap();
                std::thread::sleep(Duration::from_secs(1));
                sender.send(id).unwrap();
            }
        };
        let threads = [0, 1, 2].map(|id| std::thread::spawn(work(id)));
        let tasks = [3, 4, 5].map(|id| tokio::task::spawn_blocking(work(id)));
        let order = Vec::from_iter(receiver.iter().take(12));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        for task in tasks {
            task.await.unwrap();
        }
        format!("{order:?}")
    });
}

#[test]
fn a_loop_that_never_sleeps_does_not_stop_time() {
    let test = calm().process("spinner", |_| async {
        let began = Instant::now();
        while began.elapsed() < Duration::from_millis(100) {
            tokio::task::yield_now().await;
        }
        while began.elapsed() < Duration::from_millis(150) {}
        Ok(())
    });
    test.assert_passes([0]);
}

#[test]
fn no_socket_of_a_process_reaches_the_real_network() {
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let (real, datagrams) = (tcp.local_addr().unwrap(), udp.local_addr().unwrap());
    let test = calm().process("client", move |_| async move {
        assert_eq!(TcpStream::connect(real).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert!(std::thread::spawn(move || std::net::TcpStream::connect(real)).join().unwrap().is_err());
        assert!(UdpSocket::bind("127.0.0.1:0").await?.send_to(b"tea", datagrams).await.is_err());
        assert!(tokio::net::lookup_host("database.invalid:5432").await.is_err());
        // rustix makes its own system calls, which only the kernel can refuse.
        assert!(rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).is_err());
        // The real listener has this port, so only a simulated one can be bound to it.
        assert_eq!(TcpListener::bind(real).await?.local_addr()?, real);
        Ok(())
    });
    let story = story(&test, &["finish"]);
    assert!(story.contains(&format!("cannot reach {real}")) && story.contains("database.invalid"), "{story}");
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
    assert!(tcp.accept().is_err() && udp.recv(&mut [0; 8]).is_err());

    // This thread is no process.
    std::net::TcpStream::connect(real).unwrap();
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap() > Duration::from_secs(1_750_000_000));
}

#[test]
fn state_that_outlives_a_run_is_named_by_the_first_step_that_differs() {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    async fn client(host: Host) -> Result<(), Error> {
        let mut socket = TcpStream::connect(&host.bootstrap()[0]).await?;
        ask(&mut socket, "same").await?;
        ask(&mut socket, &RUNS.fetch_add(1, Relaxed).to_string()).await?;
        Ok(())
    }
    let test = calm().process("client", client);
    let failure = failure_of(&test);
    assert_eq!(failure.checker, "unrepeatable");
    assert!(failure.evidence.contains("step 3: in one, client sends ApiVersions"), "{failure}");
    test.rerun_every(0).assert_passes([0]);
}

#[test]
fn a_wake_from_a_foreign_thread_is_named() {
    let bell = Arc::new(Notify::new());
    let heard = bell.clone();
    let test = calm().process("listener", move |_| {
        let bell = heard.clone();
        async move {
            bell.notified().await;
            Ok(())
        }
    });
    let mut simulation = test.start(0).unwrap();
    simulation.run("advance 1s").unwrap();
    std::thread::spawn(move || bell.notify_one()).join().unwrap();
    let error = simulation.run("finish").unwrap_err().to_string();
    assert!(error.contains("escape") && error.contains("foreign thread"), "{error}");
}

#[test]
fn a_process_that_calls_exit_does_not_pass() {
    if std::env::var_os("CALL_EXIT").is_some() {
        calm().process("quitter", |_| async { std::process::exit(0) }).assert_passes([0]);
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again.arg("a_process_that_calls_exit").env("CALL_EXIT", "").output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("`exit`"));
}
