//! The faults of a seed.

use mootlog_base::Rng;

use super::{Script, Shape};

pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    for _ in 0..rng.below(8) {
        let (at, broker, other) = (shape.any_time(rng), shape.any_broker(rng), shape.any_broker(rng));
        let (fault, repair) = match rng.below(4) {
            0 => (format!("kill {broker}"), format!("start {broker}")),
            1 => (format!("cut {broker} {other}"), "heal".into()),
            2 => (format!("delay {broker} {other} 200ms"), "heal".into()),
            _ => (format!("stall-replies {broker} 3s"), format!("reset-clients {broker}")),
        };
        script.at(at, fault);
        script.at(at + rng.range(1..=3000), repair);
    }
}
