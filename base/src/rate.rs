//! A rate over a sliding window, measured as Kafka's quotas measure it (KIP-13).

use std::collections::VecDeque;
use std::time::Duration;

use crate::MonoTime;

/// How a rate is sampled: `quota.window.num` samples of `quota.window.size.seconds` each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateWindow {
    /// How many samples count.
    pub samples: u32,
    /// How long each is. It is not zero.
    pub sample: Duration,
}

impl RateWindow {
    /// All the samples together.
    pub fn whole(self) -> Duration {
        self.sample.saturating_mul(self.samples)
    }

    /// The least time over which a rate is measured, however recently it began.
    pub fn least(self) -> Duration {
        self.sample.saturating_mul(self.samples.saturating_sub(1))
    }
}

impl Default for RateWindow {
    fn default() -> Self {
        Self { samples: 11, sample: Duration::from_secs(1) }
    }
}

/// What has been used lately.
#[derive(Clone, Debug, Default)]
pub struct Rate(VecDeque<Sample>);

#[derive(Clone, Copy, Debug)]
struct Sample {
    began: MonoTime,
    last: MonoTime,
    sum: f64,
}

impl Rate {
    /// Counts `amount`. A negative one takes back what was just counted.
    pub fn record(&mut self, amount: f64, window: RateWindow, now: MonoTime) {
        self.0.drain(..self.0.partition_point(|sample| now - sample.last >= window.whole()));
        match self.0.back_mut().filter(|sample| now - sample.began < window.sample) {
            Some(sample) => (sample.last, sample.sum) = (now, sample.sum + amount),
            None => self.0.push_back(Sample { began: now, last: now, sum: amount }),
        }
    }

    /// How long nothing more may be used for the rate to fall to `per_second`, to the millisecond.
    pub fn excess(&self, per_second: f64, window: RateWindow, now: MonoTime) -> Duration {
        let mut recent = self.recent(window, now).peekable();
        let mut span = recent.peek().map_or(Duration::ZERO, |oldest| now - oldest.began);
        if span < window.least() {
            // Whole samples are added, so the part of the present one still counts.
            let part = span.as_micros() % window.sample.as_micros();
            span = window.least().saturating_add(Duration::from_micros(part as u64));
        }
        let seconds = recent.map(|sample| sample.sum).sum::<f64>() / per_second - span.as_secs_f64();
        // The cast saturates, and turns what is negative or no number into zero.
        Duration::from_millis((seconds * 1000.0).round() as u64)
    }

    /// Whether nothing that it has counted still counts.
    pub fn is_idle(&self, window: RateWindow, now: MonoTime) -> bool {
        self.recent(window, now).next().is_none()
    }

    fn recent(&self, window: RateWindow, now: MonoTime) -> impl Iterator<Item = &Sample> {
        self.0.iter().skip_while(move |sample| now - sample.last >= window.whole())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_spread_over_the_window_and_then_forgotten() {
        let (mut rate, window) = (Rate::default(), RateWindow::default());
        let at = |millis| MonoTime::ZERO + Duration::from_millis(millis);
        rate.record(9000.0, window, at(0));
        assert_eq!(rate.excess(1000.0, window, at(0)), Duration::ZERO);
        rate.record(41_000.0, window, at(0));
        assert_eq!(rate.excess(1000.0, window, at(0)), Duration::from_secs(40));
        assert_eq!(rate.excess(1000.0, window, at(3500)), Duration::from_millis(39_500));
        assert_eq!(rate.excess(1000.0, window, at(11_000)), Duration::ZERO);
        assert!(rate.is_idle(window, at(11_000)) && !rate.is_idle(window, at(10_999)));
    }
}
