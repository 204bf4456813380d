//! `--record`, `mootlog play` of a recording, `--html` and `run --script`, through the command line.

#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use mootlog::Cluster;
use tempfile::TempDir;

const MOOTLOG: &str = env!("CARGO_BIN_EXE_mootlog");
/// Two ListGroups requests and a kill. It was written by the first release, and is never regenerated.
const FIXTURE: &[u8] = include_bytes!("data/recordings/version-1.rec");

struct Folder(TempDir);

/// The status, and then standard output and error together.
type Ran = (i32, String);

impl Folder {
    fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.0.path().join(name), bytes).unwrap();
        folder
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn mootlog(&self, words: &str, last: &[&str]) -> Ran {
        let mut command = Command::new(MOOTLOG);
        command.args(words.split(' ')).args(last).env("MOOTLOG", MOOTLOG).current_dir(&self.0);
        // Whoever runs the tests may have nothing but the compilers on the path.
        command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/bin:/bin");
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }
}

#[track_caller]
fn check((status, text): Ran, expected: i32, words: &str) {
    assert!(status == expected && text.contains(words), "status {status}: {text}");
}

fn play(bytes: impl AsRef<[u8]>) -> Ran {
    Folder::with("file", bytes).mootlog("play file", &[])
}

fn staged(steps: &str, program: &str) -> Ran {
    Folder::with("s", format!("mootlog-scenario 1\n{steps}")).mootlog("run --script s -- sh -c", &[program])
}

/// Sends Metadata v1 for every topic, and waits for the reply.
fn ask(bootstrap: &str) {
    let mut socket = TcpStream::connect(bootstrap.split(',').next().unwrap()).unwrap();
    socket.write_all(b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x07\xff\xff\xff\xff\xff\xff").unwrap();
    socket.read_exact(&mut [0; 8]).unwrap();
}

/// The fixture with the first `from` in it replaced, and that frame's checksum made good.
fn forged(from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut bytes = FIXTURE.to_vec();
    let place = bytes.windows(from.len()).position(|window| window == from).unwrap();
    bytes[place..][..to.len()].copy_from_slice(to);
    let mut frame = 12;
    loop {
        let end = frame + 12 + u32::from_be_bytes(*bytes[frame..].first_chunk().unwrap()) as usize;
        if place < end {
            let crc = crc_fast::crc32_iscsi(&bytes[frame + 12..end]);
            bytes[frame + 8..frame + 12].copy_from_slice(&crc.to_be_bytes());
            return bytes;
        }
        frame = end;
    }
}

#[test]
fn a_recording_of_the_first_format_still_plays() {
    check(play(FIXTURE), 0, "all 2 replies are the same");
}

/// Release 0.1.0 seeded values such as `'tea'` and fetched them, and did so again after `advance 1s`. It stamped
/// that last record with the advanced time, and this release does not.
#[test]
fn an_older_recording_keeps_its_commands_and_names_the_first_reply_that_now_differs() {
    let played = play(include_bytes!("data/recordings/version-1-words.rec"));
    check(played.clone(), 1, "made by mootlog 0.1.0");
    check(played.clone(), 1, "reply 2 differs");
    check(played, 1, "Fetch v4");
}

#[test]
fn a_line_of_version_1_that_is_not_read_as_typed_is_named() {
    check(play(include_bytes!("scenarios/version-1-words.scenario")), 0, "line 6 is read as version 1");
}

#[test]
fn a_script_stores_what_was_typed() {
    let script = r#"mootlog-scenario 2
        > cluster
        > create-topic t
        > seed t-0 {"id":1} '{"item": "toast"}' header=a:b "null" tea # first
        > records t"#;
    let (status, text) = Folder::with("s", script).mootlog("run --script s -- true", &[]);
    let values = Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once(" value=")?.1)));
    assert_eq!(
        values,
        [r#""{\"id\":1}""#, r#""{\"item\": \"toast\"}""#, r#""null" header:"a"="b""#, r#""tea""#]
    );
    assert_eq!(status, 0);
}

#[test]
fn play_says_what_is_wrong_with_a_recording() {
    check(play(&FIXTURE[..FIXTURE.len() - 20]), 0, "cut short");
    check(play(&FIXTURE[..5]), 2, "does not begin as a recording");
    check(play([&FIXTURE[..99], b"?", &FIXTURE[100..]].concat()), 2, "at byte 12: an entry is damaged");
    check(play([&FIXTURE[..11], b"\x09", &FIXTURE[12..]].concat()), 2, "version 9");
    check(play(forged(b"0.1.0", b"0.0.9")), 0, "made by mootlog 0.0.9");
    check(play(forged(b"correlation\x08", b"correlation\x09")), 1, "reply 2 differs");
}

#[test]
fn a_cluster_from_the_rust_api_is_recorded_until_it_is_dropped() {
    let folder = Folder::with("file", "");
    let cluster =
        Cluster::builder().topic("orders", 2, 3).record(folder.0.path().join("file")).start().unwrap();
    cluster.kill(2).and_then(|()| cluster.settle()).unwrap();
    ask(cluster.bootstrap());
    drop(cluster);
    let played = folder.mootlog("play file --html page", &[]);
    assert!(!played.1.contains("cut short"));
    check(played, 0, "the one reply is the same");
    assert!(String::from_utf8(folder.read("page")).unwrap().contains("Broker 2 is killed."));
}

#[test]
fn a_killed_server_leaves_a_recording_that_plays() {
    let folder = Folder::with("file", "");
    let mut command = Command::new(MOOTLOG);
    command.args(["serve", "--port", "0", "--record", "file"]).current_dir(&folder.0).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let ready = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    // A reply is sent before it is noted, so only the next request proves that it has been.
    (0..3).for_each(|_| ask(ready.split('=').nth(1).unwrap()));
    server.kill().and_then(|()| server.wait()).unwrap();
    let played = folder.mootlog("play file", &[]);
    check(played.clone(), 0, "replies are the same");
    check(played, 0, "cut short");
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_run() {
    let folder = Folder::with("file", FIXTURE);
    check(folder.mootlog("run --record new --data-dir data -- false", &[]), 2, "cannot be recorded");
    check(folder.mootlog("run --record no/file -- false", &[]), 2, "cannot write the recording");
    check(folder.mootlog("run --html no/file -- false", &[]), 2, "cannot write the page");
    check(folder.mootlog("run --record file --html ./file -- false", &[]), 2, "would overwrite");
    check(folder.mootlog("play file --html ./file", &[]), 2, "would overwrite");
    check(folder.mootlog("play file --rewrite", &[]), 2, "is a recording");
    assert_eq!(folder.read("file"), FIXTURE);
}

#[test]
fn no_output_overwrites_an_input_under_any_of_its_names() {
    let folder = Folder::with("in", "mootlog-scenario 1\n> cluster\n");
    let path = |name| folder.0.path().join(name);
    fs::write(path("settings"), "num.partitions=2\n").unwrap();
    fs::create_dir(path("sub")).unwrap();
    symlink(".", path("here")).and_then(|()| symlink("in", path("link.html"))).unwrap();
    let refused = |words: &str| check(folder.mootlog(words, &[]), 2, "would overwrite");
    for name in ["in", "sub/../in", "here/in", "link.html", "hard"] {
        if name == "hard" {
            fs::hard_link(path("in"), path("hard")).unwrap();
        }
        refused(&format!("play in --html {name}"));
        refused(&format!("run --script in --record {name} -- true"));
        refused(&format!("run --html {name} -- ./in"));
    }
    refused("serve --port 0 --exit-on-stdin-close --config settings --record here/settings");
    refused("run --config settings --html here/settings -- true");
    refused("run --record new --html here/new -- true");
    assert_eq!([folder.read("in").len(), folder.read("settings").len()], [29, 17]);
    assert!(!path("new").exists());
}

#[test]
fn no_output_overwrites_a_file_that_the_program_is_given() {
    let folder = Folder::with("test.xml", "true\n");
    for verb in ["run", "hunt"] {
        for flag in ["--record", "--html", "--report"] {
            for program in ["sh test.xml", "true --file=./test.xml"] {
                check(
                    folder.mootlog(&format!("{verb} {flag} test.xml -- {program}"), &[]),
                    2,
                    "would overwrite",
                );
            }
        }
    }
    assert_eq!(folder.read("test.xml"), b"true\n");
    for _ in 0..2 {
        check(
            folder.mootlog("run --html out.html --report out.json -- sh -c", &["test -e out.html", "."]),
            0,
            "",
        );
    }
}

#[test]
fn no_output_overwrites_what_a_cluster_stores_or_is_recording() {
    let folder = Folder::with("in", FIXTURE);
    let path = |name| folder.0.path().join(name);
    let segment = "data/controller-100/__cluster_metadata-0/00000000000000000000.log";
    let _running = [Cluster::builder().record(path("live")), Cluster::builder().data_dir(path("data"))]
        .map(|builder| builder.start().unwrap());
    fs::hard_link(path(segment), path("hard.html")).unwrap();
    let before = folder.read(segment);
    for name in ["live", segment, "hard.html", "data/mootlog.properties", "data/broker-1/new"] {
        for words in ["play in --html", "replay data --html", "sim --seed 1 --html"] {
            check(folder.mootlog(words, &[name]), 2, "would overwrite");
        }
        check(folder.mootlog("run --record", &[name, "--", "true"]), 2, "would overwrite");
    }
    assert_eq!(folder.read(segment), before);
    check(folder.mootlog("play live", &[]), 0, "cut short");
    check(folder.mootlog("replay data --html data/page.html", &[]), 0, "3 brokers");
}

#[test]
fn a_run_that_cannot_start_leaves_no_new_file_and_keeps_an_earlier_one() {
    let folder = Folder::with("earlier", FIXTURE);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let control = format!("--control-port {}", taken.local_addr().unwrap().port());
    for (flags, status) in
        [("--topic t:1:9 -- true", 2), (&format!("{control} -- true"), 2), ("-- ./absent", 127)]
    {
        for outputs in ["--record earlier --html new", "--record new --html earlier"] {
            check(folder.mootlog(&format!("run {outputs} {flags}"), &[]), status, "mootlog: ");
        }
    }
    check(folder.mootlog(&format!("serve --port 0 --record earlier {control}"), &[]), 2, "mootlog: ");
    assert_eq!((fs::read_dir(&folder.0).unwrap().count(), &folder.read("earlier")[..]), (1, FIXTURE));
}

#[test]
fn only_its_owner_can_read_a_recording_or_a_page() {
    let folder = Folder::with("earlier", "");
    // A settings file of this name does not make its folder a data directory.
    fs::write(folder.0.path().join("mootlog.properties"), "").unwrap();
    let mode = |name| fs::metadata(folder.0.path().join(name)).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(folder.0.path().join("earlier"), fs::Permissions::from_mode(0o644)).unwrap();
    check(folder.mootlog("run --record earlier --html page -- true", &[]), 0, "");
    assert_eq!([mode("earlier"), mode("page")], [0o600; 2]);
    check(folder.mootlog("play earlier --html /dev/stdout", &[]), 0, "</html>");
}

#[test]
fn a_script_and_its_program_take_turns() {
    let steps = "> cluster brokers=4\n> create-topic orders replicas=4,1\n> wait records orders 1\n> kill 4\n> settle\n\
                 > wait records orders 2";
    let program =
        "$MOOTLOG ctl seed orders-0 a && $MOOTLOG ctl wait leader orders-0 1 && $MOOTLOG ctl seed orders-0 b";
    check(staged(steps, &format!("{program} && exit 7")), 7, "");
}

#[test]
fn a_step_that_does_not_succeed_fails_the_run_with_its_line() {
    check(staged("> cluster\n> kill 9", "true"), 1, "s:3: kill 9: there is no node 9");
    check(staged("> cluster\n\n> wait records a 1 within=1ms", "sleep 600"), 1, "s:4: wait records a 1");
    check(staged("> cluster\n> wait records a 1", "true"), 1, "s:3: wait records a 1: the program ended");
    check(staged("> cluster\n> at 1h heal", "exit 7"), 7, "s:3: heal: the program ended");
}

#[test]
fn what_only_a_simulation_can_honour_is_refused() {
    check(staged("> cluster torn-writes", "true"), 2, "s:2:");
    check(staged("> cluster\n> latest orders-0", "true"), 2, "s:3: \"latest\" is only for a simulation");
    check(staged("> cluster\nkill 1", "true"), 2, "\"kill 1\" follows as recorded output");
}
