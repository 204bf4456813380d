//! When a throttle must hold back a replica that is out of sync, and when it must not (KIP-73).

use std::collections::VecDeque;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, PartitionId};
use mootlog_protocol::settings::{SettingsView, keys};
use mootlog_replica::ThrottledReplicas;
use mootlog_replica::message::Position;

use super::Replica;

pub(super) const THROTTLE: &str = "replication-throttle";

/// One value for a broker as a leader, and one for it as a follower.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByRole<T> {
    pub(super) leader: T,
    pub(super) follower: T,
}

impl ByRole<bool> {
    /// In which roles a topic's settings name this replica.
    pub(super) fn throttled(lists: &[ThrottledReplicas; 2], id: PartitionId, broker: NodeId) -> Self {
        let [leader, follower] = lists.each_ref().map(|list| match list {
            ThrottledReplicas::None => false,
            ThrottledReplicas::All => true,
            ThrottledReplicas::Listed(replicas) => replicas.contains(&(id.index, broker)),
        });
        Self { leader, follower }
    }
}

impl ByRole<Meter> {
    pub(super) fn configure(&mut self, settings: SettingsView<'_>) {
        let sample = settings.get(keys::REPLICATION_QUOTA_SAMPLE);
        let window = sample.mul_f64(settings.get(keys::REPLICATION_QUOTA_SAMPLES) as f64);
        for (meter, rate) in [
            (&mut self.leader, keys::LEADER_THROTTLED_RATE),
            (&mut self.follower, keys::FOLLOWER_THROTTLED_RATE),
        ] {
            (meter.per_second, meter.window, meter.sample) = (settings.get(rate), window, sample);
        }
    }
}

/// The bytes that a broker's throttled replicas have lately moved in one role.
///
/// Kafka measures over whole samples, so the span that counts is the window give or take one sample. Within that
/// margin either decision is right.
#[derive(Debug, Default)]
pub(super) struct Meter {
    per_second: Option<f64>,
    window: Duration,
    sample: Duration,
    uses: VecDeque<Use>,
}

#[derive(Debug)]
struct Use {
    at: MonoTime,
    bytes: usize,
    /// Not if the same turn may have changed which replicas are throttled.
    is_sure: bool,
}

impl Meter {
    pub(super) fn count(&mut self, bytes: usize, is_sure: bool, now: MonoTime) {
        if self.per_second.is_some() {
            self.uses.drain(..self.uses.partition_point(|it| now - it.at >= self.window + self.sample));
            self.uses.push_back(Use { at: now, bytes, is_sure });
        }
    }

    pub(super) fn is_surely_over(&self, now: MonoTime) -> bool {
        // Kafka rounds to the millisecond.
        let longest = self.window + self.sample + Duration::from_millis(1);
        self.exceeds(longest, |it| it.is_sure && now - it.at < self.window)
    }

    pub(super) fn may_be_over(&self, now: MonoTime) -> bool {
        self.exceeds(self.window - self.sample, |it| now - it.at < self.window + self.sample)
    }

    fn exceeds(&self, span: Duration, counts: impl Fn(&Use) -> bool) -> bool {
        let bytes = || self.uses.iter().filter(|it| counts(it)).map(|it| it.bytes).sum::<usize>();
        self.per_second.is_some_and(|limit| bytes() as f64 > limit * span.as_secs_f64())
    }
}

impl Replica {
    /// Whether it sends this follower no records while its broker is over the limit.
    pub(super) fn throttles_follower(&self, follower: NodeId) -> bool {
        self.is_throttled.leader && self.leader().is_some_and(|it| !it.isr.contains(&follower))
    }

    /// Whether it does not fetch from this position while its broker is over the limit.
    pub(super) fn throttles_itself(&self, broker: NodeId, position: &Position) -> bool {
        self.is_throttled.follower
            && !self.state.isr.contains(&broker)
            && position.fetch_offset < position.high_watermark
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether 1,000 bytes a second over three samples may be, and surely is, exceeded so long after one use.
    fn verdicts(bytes: usize, is_sure: bool, millis: u64) -> [bool; 2] {
        let (window, sample) = (Duration::from_secs(3), Duration::from_secs(1));
        let mut meter = Meter { per_second: Some(1000.0), window, sample, ..Meter::default() };
        meter.count(bytes, is_sure, MonoTime::ZERO);
        let now = MonoTime::ZERO + Duration::from_millis(millis);
        [meter.may_be_over(now), meter.is_surely_over(now)]
    }

    #[test]
    fn either_decision_is_right_only_within_a_sample_of_the_limit() {
        let expected = [[false, false], [true, false], [true, false], [true, true]];
        assert_eq!([2000, 2001, 4000, 4002].map(|bytes| verdicts(bytes, true, 0)), expected);
        assert_eq!([4000, 3999, 3000, 2999].map(|millis| verdicts(9000, true, millis)), expected);
        assert_eq!(verdicts(9000, false, 0), [true, false]);
    }
}
