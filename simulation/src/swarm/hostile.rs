//! The clients of a seed that send what must be refused.

use mootlog_base::Rng;

use super::coordinators::Needs;
use super::{Script, Shape, one_of};

const FLAWS: &[&str] = &[
    "old-leader",
    "old-state",
    "future",
    "from-follower",
    "no-leader",
    "stranger",
    "twice",
    "old-run",
    "recovering",
];

/// Returns the broker settings that they need.
pub(super) fn draw(shape: &Shape, needs: &Needs, rng: &mut Rng, script: &mut Script) -> &'static str {
    // A zombie has no coordinator, so its transactions need verification off, which copiers must have on.
    let has_transactions = needs.creations.is_empty() && rng.one_in(2);
    let zombies = one_of(rng, &[0, 0, 1, 1, 2]);
    for zombie in 0..zombies {
        let at = if rng.one_in(2) { shape.start } else { shape.any_time(rng) };
        let (partition, manner) =
            (shape.any_partition(rng), if has_transactions { "transactions" } else { "" });
        script
            .at(at, format!("zombie z{zombie} {partition} requests={} {manner}", one_of(rng, &[15, 40, 70])));
    }
    for _ in 0..one_of(rng, &[0, 0, 2, 5]) {
        script.at(
            shape.any_time(rng),
            format!("bad-proposal {} {}", shape.any_partition(rng), one_of(rng, FLAWS)),
        );
    }
    // Most of these offsets lie inside a batch, or past the high watermark.
    for _ in 0..one_of(rng, &[0, 0, 0, 1, 4]) {
        let (at, partition) = (shape.any_time(rng), shape.any_partition(rng));
        script.at(at, format!("delete-records {partition} before={}", rng.below(at / 25)));
    }
    if shape.release.behaviour().has_old_message_formats && !rng.one_in(3) {
        script.at(shape.start, format!("legacy-producer legacy {}", shape.any_partition(rng)));
    }
    if has_transactions && zombies > 0 { "transaction.partition.verification.enable=false" } else { "" }
}

/// Topics that nobody uses, of which some collide with each other and some are invalid.
pub(super) fn draw_topics(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    for _ in 0..one_of(rng, &[0, 0, 0, 0, 0, 2, 6]) {
        let name = one_of(rng, &["a.b", "a.b", "a_b", "a_b", "a-b", "a_c"]);
        let replicas = if rng.one_in(6) { shape.brokers + 1 } else { shape.any_broker(rng) };
        let setting = one_of(rng, &["", "", "", "retention.ms=60000", "min.insync.replicas=0"]);
        let creation = format!("create-topic {name}:1:{replicas} {setting}");
        script.at(shape.any_time(rng), if rng.one_in(5) { format!("delete-topic {name}") } else { creation });
    }
}
