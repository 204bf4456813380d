//! A data directory that has been damaged: a cluster starts on all of its records, or refuses and changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use mootlog::{Cluster, ClusterBuilder, Error, ErrorKind, NodeId, RecordInfo, RecordQuery, Release};
use tempfile::TempDir;

use crate::common::{Client, text};

/// What release 0.1.0 left after `fill` and a clean stop. It is never regenerated.
const FIRST_RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/directory-1");
const METADATA: &str = "controller-100/__cluster_metadata-0/00000000000000000000.log";
const RELEASES: &str = "controller-100/releases";
/// The only replica of `solo`, whose segments begin at offsets 0, 2 and 4.
const SOLO: &str = "broker-2/solo-0";

/// A directory's files by their paths in it.
#[derive(Clone, PartialEq)]
struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    fn of(root: impl AsRef<Path>) -> Self {
        let (mut files, mut folders) = (BTreeMap::new(), vec![PathBuf::from(root.as_ref())]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
                if path.is_dir() {
                    folders.push(path)
                } else {
                    _ = files.insert(name, fs::read(path).unwrap())
                }
            }
        }
        Self(files)
    }

    fn write(&self) -> TempDir {
        // Hundreds of clusters start on these copies, and their syncs cost nothing in memory.
        let root = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        for (name, bytes) in &self.0 {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
        }
        root
    }

    fn without(&self, prefix: &str) -> Self {
        let mut files = self.clone();
        files.0.retain(|name, _| !name.starts_with(prefix));
        assert!(files != *self, "there is no {prefix}");
        files
    }

    fn edited(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut files = self.clone();
        edit(files.0.get_mut(name).unwrap());
        files
    }

    /// What a cluster that starts on these files holds, or its refusal, which must have changed nothing.
    fn start(&self) -> Result<Vec<String>, String> {
        let root = self.write();
        let started = builder(root.path()).start();
        started.map(|cluster| contents(&cluster)).map_err(|error| {
            assert!(error.kind() == ErrorKind::Invalid && Self::of(&root) == *self, "{error}");
            error.to_string()
        })
    }

    #[track_caller]
    fn is_refused_for(&self, cause: &str) {
        let refusal = self.start().unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

fn builder(root: &Path) -> ClusterBuilder {
    let builder = Cluster::builder().brokers(2).data_dir(root);
    // The sample's records grow older, and none may expire.
    let builder = builder.config("log.retention.ms", -1).config("offsets.retention.minutes", i32::MAX);
    builder.config("offsets.topic.num.partitions", 1).config("transaction.state.log.num.partitions", 1)
}

fn command(cluster: &Cluster, line: &str) -> Result<(), Error> {
    cluster.command(line.parse()?).map(drop)
}

/// Stores an aborted and a committed transaction, a group's offset, deleted and compacted records, and several segments.
fn fill(bootstrap: &str, command: impl Fn(&str)) {
    let mut client = Client::new(bootstrap, "app");
    command("create-topic orders replicas=1,2 internal.segment.bytes=400");
    command("create-topic solo replicas=2 internal.segment.bytes=150");
    command("create-topic latest replicas=1 internal.segment.bytes=150 cleanup.policy=compact");
    ["a", "b", "c", "d", "e", "f"].iter().for_each(|value| command(&format!("seed solo-0 {value}")));
    ["x", "y", "y", "y", "z"].iter().for_each(|key| command(&format!("seed latest-0 key={key} value")));
    command("seed orders-0 deleted tea");
    let partitions = vec![DeleteRecordsPartition::default().with_offset(1)];
    let topic = DeleteRecordsTopic::default().with_name(text("orders").into()).with_partitions(partitions);
    client
        .call(1, 2, &DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000))
        .unwrap();
    client.begin("slow", "aborted").unwrap();
    command("advance 1m");
    let transaction = client.begin("quick", "committed").unwrap();
    client.end(transaction).unwrap();
    client.commit("readers", 2).unwrap();
    command("seed orders-0 toast");
    command("settle");
}

/// Every replica's records, and the group's offset.
fn contents(cluster: &Cluster) -> Vec<String> {
    let mut lines =
        vec![format!("readers at {:?}", Client::new(cluster.bootstrap(), "app").committed("readers"))];
    for (topic, broker) in [("orders", 1), ("orders", 2), ("solo", 2), ("latest", 1)] {
        let query = RecordQuery::from(topic).broker(NodeId(broker));
        let records = cluster.records(query).map(|found| found.records).unwrap_or_default();
        let show = |record: RecordInfo| {
            let value = record.value.unwrap().to_string().replace('"', "");
            format!("{}={value}{}", record.offset, if record.aborted { "!" } else { "" })
        };
        lines.push(format!("{topic}: {}", Vec::from_iter(records.into_iter().map(show)).join(" ")));
    }
    lines
}

fn whole() -> Vec<String> {
    let orders = "orders: 1=tea 2=aborted! 4=committed 6=toast";
    let lines = [
        "readers at Ok(Some(2))",
        orders,
        orders,
        "solo: 0=a 1=b 2=c 3=d 4=e 5=f",
        "latest: 0=value 3=value 4=value",
    ];
    lines.map(String::from).into()
}

/// The files of a filled cluster as a kill would leave them, and after a clean stop.
fn crashed_and_stopped() -> (Files, Files) {
    let root = TempDir::new().unwrap();
    let cluster = builder(root.path()).start().unwrap();
    fill(cluster.bootstrap(), |line| command(&cluster, line).unwrap());
    // A node that is paused writes nothing while its files are read.
    [1, 2, 100].iter().for_each(|node| command(&cluster, &format!("pause {node}")).unwrap());
    let crashed = Files::of(&root);
    drop(cluster);
    (crashed, Files::of(&root))
}

fn segment(folder: &str, base: u64) -> String {
    format!("{folder}/{base:020}.log")
}

/// Damages each file in each way, and removes each folder.
fn is_whole_or_refused_whatever_is_lost(files: &Files) {
    assert_eq!(files.start(), Ok(whole()));
    let mut cases = Vec::new();
    for (name, bytes) in &files.0 {
        cases.push((name.as_str(), "missing".into(), files.without(name)));
        let first_batch = bytes.get(8..12).filter(|_| name.ends_with(".log") && name != METADATA);
        let first_batch =
            first_batch.map(|length| 12 + u32::from_be_bytes(length.try_into().unwrap()) as usize);
        let lengths = [Some(0), first_batch, bytes.len().checked_sub(1), bytes.len().checked_sub(2)];
        for length in lengths.into_iter().flatten().filter(|length| *length < bytes.len()) {
            cases.push((
                name,
                format!("cut to {length}"),
                files.edited(name, |bytes| bytes.truncate(length)),
            ));
        }
    }
    let folders = files.0.keys().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
    cases.extend(
        BTreeSet::from_iter(folders).into_iter().map(|name| (name, "gone".into(), files.without(name))),
    );
    let check = |(name, damage, files): &(&str, String, Files)| match files.start() {
        Ok(contents) => assert_eq!(contents, whole(), "{name} {damage}"),
        Err(refusal) => {
            let folder = name.split('/').next().unwrap();
            assert!(refusal.contains(folder), "{name} {damage}: {refusal}");
            assert!(
                !name.ends_with("index") && !name.ends_with("snapshot"),
                "{name} can be rebuilt: {refusal}"
            );
        }
    };
    cases.iter().for_each(check);
}

#[test]
fn after_a_clean_stop_no_file_is_lost_in_silence() {
    is_whole_or_refused_whatever_is_lost(&crashed_and_stopped().1);
}

#[test]
fn the_first_releases_directory_opens_and_no_file_of_it_is_lost_in_silence() {
    is_whole_or_refused_whatever_is_lost(&Files::of(FIRST_RELEASE));
}

#[test]
fn a_refusal_names_the_file_and_what_is_wrong_with_it() {
    let (stopped, old) = (crashed_and_stopped().1, Files::of(FIRST_RELEASE));
    for files in [&stopped, &old] {
        files.edited(METADATA, |bytes| _ = bytes.pop()).is_refused_for(METADATA);
        files.edited(METADATA, Vec::clear).is_refused_for(METADATA);
        files.without(&segment(SOLO, 2)).is_refused_for(&format!("{} is missing", segment(SOLO, 2)));
        files.without(&format!("{SOLO}/{:020}", 2)).is_refused_for(SOLO);
        files.without(&format!("{SOLO}/{:020}", 0)).is_refused_for(SOLO);
        files.edited(&segment(SOLO, 2), |bytes| bytes[65] ^= 1).is_refused_for(&segment(SOLO, 2));
        let other = files.0["broker-2/meta.properties"].clone();
        files
            .edited("broker-1/meta.properties", |bytes| *bytes = other)
            .is_refused_for("does not name node 1");
    }
}

#[test]
fn a_metadata_log_that_is_cut_between_batches_is_refused_while_the_brokers_know_more() {
    let old = Files::of(FIRST_RELEASE);
    let log = &old.0[METADATA];
    let last_topic = log.windows(18).position(|window| window == b"__consumer_offsets").unwrap();
    let mut end = 0;
    while end < last_topic {
        old.edited(METADATA, |bytes| bytes.truncate(end)).is_refused_for("has lost its end");
        end += 12 + u32::from_be_bytes(*log[end + 8..].first_chunk().unwrap()) as usize;
    }
}

#[test]
fn after_a_crash_a_torn_tail_is_dropped_and_a_hole_is_refused() {
    let (crashed, _) = crashed_and_stopped();
    assert_eq!(crashed.start(), Ok(whole()));
    assert_eq!(crashed.edited(METADATA, |bytes| bytes.extend_from_within(..30)).start(), Ok(whole()));
    let torn = crashed.edited(&segment(SOLO, 4), |bytes| _ = bytes.pop()).start().unwrap();
    assert_eq!(torn[3], "solo: 0=a 1=b 2=c 3=d 4=e");

    for broker in ["broker-1", "broker-2"] {
        let torn = crashed.edited(&segment(&format!("{broker}/orders-0"), 6), |bytes| _ = bytes.pop());
        assert_eq!(torn.start(), Ok(whole()), "the other replica has the record");
    }

    crashed.without(&segment(SOLO, 0)).is_refused_for(&segment(SOLO, 0));
    crashed.without(&format!("{SOLO}/{:020}", 2)).is_refused_for("the next segment begins at 4");
    crashed.edited(&segment(SOLO, 2), |bytes| _ = bytes.pop()).is_refused_for(&segment(SOLO, 2));
    crashed.edited(METADATA, Vec::clear).is_refused_for(METADATA);
    crashed.without(SOLO).is_refused_for(SOLO);
    for path in [&segment(SOLO, 4), METADATA] {
        // The base offset, the length and the records.
        for position in [7, 9, 65] {
            crashed
                .edited(path, |bytes| bytes[position] ^= 0x10)
                .is_refused_for(path.rsplit('/').next().unwrap());
        }
    }
}

#[test]
fn after_a_clean_stop_an_altered_small_file_is_refused() {
    let (_, stopped) = crashed_and_stopped();
    let start = "broker-1/log-start-offset-checkpoint";
    let raise = |bytes: &mut Vec<u8>| {
        *bytes = String::from_utf8_lossy(bytes).replace("orders 0 1", "orders 0 5").into()
    };
    stopped.edited(start, raise).is_refused_for(&format!("{start} is not as the cluster left it"));
    let small = ["-checkpoint", "partition.metadata", "raft-state", "added-time"];
    for name in stopped.0.keys().filter(|name| small.iter().any(|end| name.ends_with(end))) {
        let altered = stopped.edited(name, |bytes| *bytes.iter_mut().nth_back(1).unwrap() ^= 1);
        altered.is_refused_for(name.rsplit('/').next().unwrap());
    }
}

#[test]
fn after_a_crash_a_missing_last_segment_is_copied_or_refused() {
    let (crashed, _) = crashed_and_stopped();
    // A crash may come before the first checkpoint.
    for files in [crashed.without("broker-2/re").without("broker-1/re"), crashed] {
        let last = segment(SOLO, 4);
        files.without(&last).is_refused_for(&format!("{last} is missing"));
        let two_segments = files.without(&format!("{SOLO}/{:020}.index", 4)).without(&last);
        let snapshot = format!("{SOLO}/{:020}.snapshot", 4);
        two_segments.without(&format!("{SOLO}/{:020}", 2)).is_refused_for(&snapshot);
        for broker in ["broker-1", "broker-2"] {
            assert_eq!(files.without(&segment(&format!("{broker}/orders-0"), 6)).start(), Ok(whole()));
        }
    }
}

/// The files as a kill would leave them after a start on `files` and these commands.
fn crashed_after(files: &Files, lines: &[&str]) -> Files {
    let root = files.write();
    let cluster = builder(root.path()).start().unwrap();
    for line in lines.iter().chain(&["pause 1", "pause 2", "pause 100"]) {
        command(&cluster, line).unwrap();
    }
    Files::of(&root)
}

#[test]
fn after_a_crash_a_log_must_reach_its_recovery_point() {
    let lines =
        ["configure solo flush.messages=1", "seed solo-0 g", "seed solo-0 h", "seed solo-0 i", "advance 2m"];
    let crashed = crashed_after(&crashed_and_stopped().1, &lines);
    crashed.without(&format!("{SOLO}/{:020}", 8)).is_refused_for("it was synced up to 9");
}

#[test]
fn what_an_earlier_stop_or_a_truncation_left_is_not_a_missing_segment() {
    let (crashed, stopped) = crashed_and_stopped();
    assert_eq!(crashed_after(&crashed, &[]).start(), Ok(whole()));
    assert_eq!(crashed_after(&stopped, &[]).start(), Ok(whole()));
    let lines = [
        "stop 2",
        "seed orders-0 acks=1 x",
        "stop 1",
        "start 2",
        "advance 20s",
        "elect orders-0 2 --unclean",
        "start 1",
        "advance 2s",
    ];
    assert_eq!(crashed_after(&stopped, &lines).start(), Ok(whole()));
}

#[test]
fn a_replica_that_is_gone_is_copied_from_another() {
    let (crashed, stopped) = crashed_and_stopped();
    for files in [crashed, stopped] {
        for broker in ["broker-1", "broker-2"] {
            let files = files.without(&format!("{broker}/orders-0"));
            assert_eq!(files.start(), Ok(whole()));
            // A crash may come before the first checkpoint, and then nothing says that the folder ever existed.
            assert_eq!(files.without(&format!("{broker}/re")).start(), Ok(whole()));
        }
    }
}

#[test]
fn a_broker_with_only_its_identity_starts_as_after_a_wipe() {
    let (_, stopped) = crashed_and_stopped();
    let mut files = stopped.without("broker-2").without("mootlog.manifest");
    files.0.insert("broker-2/meta.properties".into(), stopped.0["broker-2/meta.properties"].clone());
    assert_eq!(files.start().unwrap()[1..4], [&whole()[1], &whole()[2], "solo: "]);
}

#[test]
fn what_the_faults_leave_is_not_damage() {
    for faults in [
        &["wipe 2"][..],
        &["wipe 2", "start 2"],
        &["power-cut 1", "power-cut 2"],
        &["stop 2", "delete-topic solo"],
    ] {
        let root = Files::of(FIRST_RELEASE).write();
        let cluster = builder(root.path()).start().unwrap();
        command(&cluster, "seed solo-0 g").unwrap();
        faults.iter().for_each(|line| command(&cluster, line).unwrap());
        command(&cluster, "pause 100").unwrap();
        assert_eq!(Files::of(&root).start().unwrap()[1], whole()[1], "a crash after {faults:?}");
        drop(cluster);
        assert_eq!(contents(&builder(root.path()).start().unwrap())[1], whole()[1], "{faults:?}");
    }
}

#[test]
fn only_a_log_whose_removal_is_in_the_metadata_log_is_deleted() {
    let (_, mut files) = crashed_and_stopped();
    let records = files.0[&segment(SOLO, 0)].clone();
    for name in ["partition.metadata", "00000000000000000000.log"] {
        files.0.insert(format!("broker-1/solo-0/{name}"), files.0[&format!("{SOLO}/{name}")].clone());
    }
    let root = files.write();
    let cluster = builder(root.path()).start().unwrap();
    ["stop 2", "delete-topic solo", "start 2"].iter().for_each(|line| command(&cluster, line).unwrap());
    drop(cluster);
    let left = Files::of(&root);
    assert_eq!(left.0[&segment("broker-1/solo-0.1-stray", 0)], records);
    assert!(!left.0.keys().any(|name| name.starts_with("broker-2/solo")));
    assert_eq!(left.without("broker-1/solo-0.1-stray").start().unwrap()[1], whole()[1]);
}

#[cfg(unix)]
/// What a clean stop leaves of an empty cluster that began as 3.9, and is now a whole 4.1.
fn upgraded() -> Files {
    let root = TempDir::new().unwrap();
    let cluster = builder(root.path()).kafka_version(Release::V3_9).start().unwrap();
    for line in ["upgrade 1 to=4.1", "upgrade 2 to=4.1", "settle", "finalize-upgrade"] {
        command(&cluster, line).unwrap();
    }
    drop(cluster);
    Files::of(&root)
}

#[test]
fn after_a_clean_stop_the_list_of_releases_must_be_there() {
    upgraded().without(RELEASES).is_refused_for(&format!("{RELEASES} is missing"));
}

#[test]
fn a_broker_that_was_being_added_to_an_upgraded_cluster_starts_as_its_release() {
    let before = upgraded();
    // The broker's folder and the marker are written first, and the list of releases last.
    let crashed = crashed_after(&before, &["add-broker", "pause 3"]);
    let root = crashed.edited(RELEASES, |bytes| bytes.clone_from(&before.0[RELEASES])).write();
    let state = builder(root.path()).start().unwrap().state().unwrap();
    assert_eq!(Vec::from_iter(state.brokers.iter().map(|it| it.kafka_version)), [Release::V4_1; 3]);
}

#[test]
fn only_its_owner_can_read_a_data_directory() {
    use std::os::unix::fs::PermissionsExt;
    let above = TempDir::new().unwrap();
    let root = above.path().join("new/data");
    command(&builder(&root).topic("orders", 1, 2).start().unwrap(), "seed orders-0 tea").unwrap();
    for path in Files::of(&root).0.keys().map(|name| root.join(name)) {
        for path in path.ancestors().take_while(|path| *path != above.path()) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}
