//! The clients of a seed, and what they write.

use mootlog_base::Rng;

use super::{Script, Shape};

pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    script.at(shape.start, "producer p0 idempotent".into());
    script.at(shape.start, format!("consumer c0 {}", shape.any_partition(rng)));
    for _ in 0..120 {
        script.at(
            shape.any_time(rng),
            format!("send p0 {} records={}", shape.any_partition(rng), rng.range(1..=20)),
        );
    }
}
