//! The share group of a seed, if it has one: its release, its consumers, and the faults that are aimed at them.

use mootlog_base::Rng;
use mootlog_protocol::Release;

use super::{Script, Shape, one_of};

/// Timeouts short enough to run out within a burst of faults.
const SETTINGS: &str = "share.coordinator.state.topic.num.partitions=1 share.coordinator.write.timeout.ms=600 \
    group.share.min.session.timeout.ms=1200 group.share.session.timeout.ms=1500 \
    group.share.min.heartbeat.interval.ms=300 group.share.heartbeat.interval.ms=300 \
    group.share.min.record.lock.duration.ms=1000 group.share.record.lock.duration.ms=1000";
const STATE: &str = "__share_group_state-0";
const OFFSETS: &str = "__consumer_offsets-0";

/// The release of a seed that would run the default, if it has a share group.
pub(super) fn release(seed: u64) -> Option<Release> {
    let rng = &mut Rng::new(seed, "share release");
    let releases = [Release::V4_1, Release::V4_2, Release::V4_3, Release::V4_4, Release::V4_4];
    rng.one_in(5).then(|| one_of(rng, &releases))
}

/// Returns the broker settings that it needs, besides those in `given`.
pub(super) fn draw(shape: &Shape, given: &str, rng: &mut Rng, script: &mut Script) -> String {
    if !shape.has_share_group {
        return String::new();
    }
    if shape.release == Release::V4_1 {
        script.at(shape.start, "set-feature share.version=1".into());
    }
    if shape.release < Release::NEWEST && rng.one_in(4) {
        upgrade(shape, rng, script);
    }
    let (topic, consumers) = (shape.any_topic(rng), rng.range(1..=4));
    for number in 0..consumers {
        let at = if number == 0 || !rng.one_in(3) { shape.start } else { shape.any_time(rng) };
        script.at(at, format!("share-consumer s{number} {}", topic.name));
    }
    for _ in 0..one_of(rng, &[0, 2, 4, 6]) {
        let (at, records) = (shape.any_time(rng), format!("{}-{}", topic.name, rng.below(topic.partitions)));
        // The fault then falls among acknowledgements.
        script.at(at, format!("send p0 {records} records={}", rng.range(1..=20)));
        let at = at + rng.below(60);
        match rng.below(3) {
            0 => upset_consumer(rng.below(consumers), at, rng, script),
            _ => {
                let partition = one_of(rng, &[STATE, STATE, &records, &records, OFFSETS]);
                super::coordinators::upset_leader(shape, partition, at, rng, script);
            }
        }
    }
    let offsets =
        if given.contains("offsets.topic.num.partitions") { "" } else { "offsets.topic.num.partitions=1" };
    format!(
        "{SETTINGS} {offsets} group.share.delivery.count.limit={} group.share.partition.max.record.locks={} \
         share.coordinator.snapshot.update.records.per.snapshot={}",
        one_of(rng, &[2, 3, 5, 5]),
        one_of(rng, &[100, 2000]),
        one_of(rng, &[3, 20, 500])
    )
}

fn upgrade(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    let mut at = rng.range(shape.start..=shape.end / 2);
    for broker in 1..=shape.brokers {
        script.at(at, format!("upgrade {broker} to={}", Release::NEWEST));
        at += rng.range(50..=1500);
    }
    script.at(at, "finalize-upgrade".into());
}

fn upset_consumer(number: u64, at: u64, rng: &mut Rng, script: &mut Script) {
    let (span, api) =
        (rng.range(50..=2500), one_of(rng, &["ShareFetch", "ShareAcknowledge", "ShareGroupHeartbeat"]));
    let fault = match rng.below(4) {
        0 => format!("freeze s{number} {span}ms"),
        1 => format!("crash s{number} after={} down={}ms", rng.below(8), span / 2),
        2 => format!("rule lose-reply api={api} client=s{number} times=1"),
        _ => format!("rule delay {span}ms api={api} client=s{number} times=1"),
    };
    script.at(at, fault);
}
