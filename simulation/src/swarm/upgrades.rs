//! The upgrade of a seed whose cluster begins as an older release.

use mootlog_base::Rng;
use mootlog_protocol::Release;

use super::{Script, Shape, one_of};

/// Most are upgraded one broker at a time, without regard to the faults. Some stop halfway, or finalise nothing.
pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    let is_later = |release: &&Release| **release > shape.release && **release <= Release::default();
    let later = Vec::from_iter(Release::ALL.iter().filter(is_later));
    if later.is_empty() || rng.one_in(3) {
        return;
    }
    let target = if rng.one_in(3) { *one_of(rng, &later) } else { Release::default() };
    let (mut at, pace) = (rng.range(shape.start..=shape.end / 2), one_of(rng, &[50, 400, 1500]));
    for broker in 1..=shape.brokers - u64::from(rng.one_in(6)) {
        script.at(at, format!("upgrade {broker} to={target}"));
        at += rng.range(pace / 2..=pace);
    }
    for _ in 0..rng.below(3) {
        at += rng.range(300..=2000);
        script.at(at, "finalize-upgrade".into());
        if rng.one_in(3) {
            leave_leaderless(shape, at, rng, script);
        }
    }
}

/// Has a partition be without a leader at `at`, so that new rules find it as the old ones left it.
fn leave_leaderless(shape: &Shape, at: u64, rng: &mut Rng, script: &mut Script) {
    let partition = shape.any_partition(rng);
    // One broker stays, to pass the request on.
    for before in [80, 160, 240].into_iter().take(shape.brokers as usize - 1) {
        script.at(at - before, format!("stop leader:{partition}"));
    }
    for broker in 1..=shape.brokers {
        script.at(at + rng.range(50..=600), format!("start {broker}"));
    }
}
