//! The replication throttles of a seed, if it has any. Nothing lifts them, so the cluster must recover under them.

use mootlog_base::Rng;

use super::{Script, Shape, one_of};

const ROLES: [&str; 2] = ["leader", "follower"];

/// Returns the broker settings that they need.
pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) -> String {
    if shape.brokers == 1 || !rng.one_in(8) {
        return String::new();
    }
    for topic in &shape.topics {
        for change in 0..rng.range(1..=3) {
            let at = if change == 0 { shape.start } else { shape.any_time(rng) };
            let lists = ROLES.map(|role| {
                let replicas = (0..topic.partitions)
                    .flat_map(|index| (1..=shape.brokers).map(move |broker| format!("{index}:{broker}")));
                let some = Vec::from_iter(replicas.filter(|_| rng.one_in(2))).join(",");
                format!("{role}.replication.throttled.replicas=\"{}\"", one_of(rng, &["*", "*", &some, ""]))
            });
            script.at(at, format!("configure {} {}", topic.name, lists.join(" ")));
        }
    }
    let rates = ROLES.map(|role| format!("{role}.replication.throttled.rate={}", one_of(rng, &[1000, 3000])));
    // A follower holds itself back only when a reply has left it short of the high watermark.
    let keeps_size = shape.cluster.contains("replica.fetch.max.bytes") || rng.one_in(3);
    let size = if keeps_size { "" } else { "replica.fetch.max.bytes=1000" };
    format!("{} replication.quota.window.num={} {size}", rates.join(" "), one_of(rng, &[2, 3, 3, 11]))
}
