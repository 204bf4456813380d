use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use mootlog_base::{MonoTime, NodeId, Now, Probes};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_storage::MemoryDisk;

use super::entry::{Answer, Entry, Frames, Header, append_frame};
use super::*;
use crate::{Command, CommandId, Input, TopicSpec, World, WorldConfig};

/// Metadata v1 for every topic, with correlation id 7 and no client id.
const METADATA: &[u8] = b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x07\xff\xff\xff\xff\xff\xff";

fn config() -> WorldConfig {
    WorldConfig::new(Settings::for_brokers(2), 5)
}

fn command(line: &str) -> Input {
    Input::Command(CommandId(1), line.parse().unwrap())
}

fn recording() -> Vec<u8> {
    let mut recorder = Recorder::new(Vec::new(), &config(), Now::default()).unwrap();
    let mut world =
        World::new(config(), |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default()).unwrap();
    let connection = ConnectionId(3);
    for input in [
        command("settle"),
        command("create-topic orders"),
        Input::Connect { connection, broker: NodeId(1), listener: 0, host: "here".into() },
        Input::Bytes(connection, BytesMut::from(METADATA)),
        command("kill 2"),
        Input::Clock(Now::default() + Duration::from_secs(3)),
        Input::Bytes(connection, BytesMut::from(METADATA)),
        command("kill 1"),
    ] {
        recorder.input(&input);
        world.input(input);
        while world.step().is_some() {}
        std::iter::from_fn(|| world.poll_output()).for_each(|output| recorder.output(&output));
    }
    recorder.finish().unwrap()
}

/// The recording with its checksums intact, after `edit` has had its header and entries.
fn edited(edit: impl FnOnce(&mut Header<'_>, &mut Vec<Entry<'_>>)) -> Vec<u8> {
    let whole = recording();
    let mut frames = Frames::open(&whole[..]).unwrap();
    let mut header = frames.next().unwrap().unwrap();
    let mut entries = std::iter::from_fn(|| frames.next().unwrap()).collect();
    edit(&mut header, &mut entries);
    let mut out = whole[..MAGIC.len() + 2].to_vec();
    append_frame(&mut out, &header).unwrap();
    entries.iter().for_each(|entry| append_frame(&mut out, entry).unwrap());
    out
}

fn play(bytes: &[u8]) -> Result<(Ending, u64), PlaybackError> {
    let mut playback = Playback::open(bytes)?;
    playback.free_steps = 10_000;
    Ok((playback.play()?, playback.replies()))
}

fn refusal(bytes: &[u8]) -> String {
    play(bytes).unwrap_err().to_string()
}

#[test]
fn a_run_plays_back_with_the_same_replies() {
    assert_eq!(play(&recording()).unwrap(), (Ending::Whole, 2));
}

#[test]
fn a_recording_cut_anywhere_after_its_header_plays_up_to_the_cut() {
    let (whole, header_end) = (recording(), edited(|_, entries| entries.clear()).len());
    for length in (0..whole.len()).step_by(5) {
        let ending = play(&whole[..length]).ok().map(|(ending, _)| ending);
        assert_eq!(ending, (length >= header_end).then_some(Ending::Cut), "{length}");
    }
    assert_eq!(play(&whole[..whole.len() - 1]).unwrap(), (Ending::Cut, 2));
}

#[test]
fn damage_anywhere_is_neither_a_cut_nor_a_mismatch() {
    let whole = recording();
    for position in (0..whole.len()).step_by(5) {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x40;
        assert!(matches!(play(&damaged), Err(PlaybackError::Unplayable { .. })), "{position}");
    }
    assert!(refusal(&[whole, vec![0]].concat()).contains("after its end"));
}

#[test]
fn the_first_reply_that_differs_is_named() {
    let message = refusal(&edited(|_, entries| {
        entries.retain(|entry| !matches!(entry, Entry::In(input) if matches!(**input, Input::Clock(_))));
    }));
    assert!(message.starts_with("reply 2 differs"), "{message}");
    assert!(message.contains("Metadata v1 request 7 on connection 3 to broker 1"), "{message}");
}

#[test]
fn a_reply_too_many_or_too_few_is_a_mismatch() {
    let without = edited(|_, entries| entries.retain(|it| !matches!(it, Entry::Out(Answer::Reply { .. }))));
    assert!(refusal(&without).contains("the recording has nothing"));
    let with = edited(|_, entries| entries.insert(0, Entry::Out(Answer::Close(ConnectionId(9)))));
    assert!(refusal(&with).ends_with("gave nothing"));
}

#[test]
fn a_few_bytes_cannot_ask_for_endless_work() {
    let first = |input: Input| edited(|_, entries| entries.insert(0, Entry::In(Cow::Owned(input))));
    let years = Now::default() + Duration::from_secs(1 << 28);
    assert!(refusal(&first(Input::Clock(years))).contains("leaps"));
    assert!(refusal(&first(command("advance 24h"))).contains("steps"));
    assert!(
        refusal(&edited(|header, _| header.began.mono = MonoTime::from_micros(u64::MAX))).contains("leaps")
    );
}

#[test]
fn a_cluster_that_cannot_be_is_an_error() {
    let with = |edit: fn(&mut WorldConfig)| refusal(&edited(|header, _| edit(header.config.to_mut())));
    assert!(with(|config| config.controllers = usize::MAX).contains("controllers"));
    assert!(with(|config| config.latency = Duration::MAX..=Duration::ZERO).contains("latency"));
    assert!(with(|config| config.endpoints.clear()).contains("endpoint"));
}

#[test]
fn an_entry_of_a_later_release_is_an_error_that_names_it() {
    let mut bytes = edited(|_, entries| entries.clear());
    append_frame(&mut bytes, &"Teleport").unwrap();
    assert!(refusal(&bytes).contains("Teleport"));
}

#[test]
fn a_command_that_its_line_cannot_hold_is_refused() {
    let recorder = Recorder::new(Vec::new(), &config(), Now::default()).unwrap();
    assert!(recorder.check(&Command::CreateTopic(TopicSpec::new("a").config("k", "v"))).is_ok());
    assert!(recorder.check(&Command::CreateTopic(TopicSpec::new("a:3"))).is_err());
}

#[test]
fn a_full_disk_leaves_a_playable_prefix_and_an_error() {
    let mut room = vec![0; edited(|_, entries| entries.clear()).len() + 20];
    let mut recorder = Recorder::new(&mut room[..], &config(), Now::default()).unwrap();
    recorder.input(&command("create-topic orders"));
    assert!(recorder.finish().is_err());
    assert_eq!(play(&room).unwrap(), (Ending::Cut, 0));
}
