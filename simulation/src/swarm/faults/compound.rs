//! Faults in several steps, which independent ones would line up too seldom.

use super::{Burst, one_of};

impl Burst<'_> {
    /// A follower falls out of the ISR, and something else goes wrong as it comes back.
    pub(super) fn fall_behind(&mut self) {
        let (follower, lag) = (self.hurtable(), self.shape.lag * 3 / 2 + 100);
        self.inject(format!("hold-replication {follower}"));
        if self.rng.one_in(3) {
            let span = lag + self.rng.range(100..=600);
            self.inject(format!("hold-back metadata {span}ms"));
        }
        for step in [20, lag] {
            self.at += step;
            self.write();
        }
        self.at += 50;
        match self.rng.below(3) {
            0 => self.outage_except(follower),
            1 => {
                // The longest outlasts the time for which a leader waits for the answer.
                let span = one_of(self.rng, &[300, 450, 800, 1200, 11_000]);
                self.inject(format!("hold-back alter-partition {span}ms"));
                self.inject(format!("release {follower}"));
                self.at += self.rng.range(10..=100);
                return self.replace_disk_of(follower);
            }
            _ => {}
        }
        self.inject(format!("release {follower}"));
    }

    /// The others crash together, and come back knowing only the high watermarks that they had checkpointed.
    fn outage_except(&mut self, survivor: u64) {
        let (down, back) = (self.at, self.at + self.rng.range(1100..=1500));
        for broker in (1..=self.shape.brokers).filter(|broker| *broker != survivor) {
            self.script.at(down, format!("kill {broker}"));
            self.script.at(back + self.rng.below(200), format!("start {broker}"));
        }
        self.at = back;
        let span = self.span();
        self.inject(format!("hold-back fetch-reply {span}ms to={survivor}"));
    }

    /// Two brokers take turns to lead and write while nothing is replicated, so each has epochs that the other lacks.
    pub(super) fn trade_leadership(&mut self) {
        let (pace, turns) = (one_of(self.rng, &[20, 60]), self.rng.range(2..=5));
        let first = self.broker();
        let pair = [first, first % self.shape.brokers + 1];
        let kind = one_of(self.rng, &["fetch", "fetch-reply"]);
        self.inject(format!("hold-back {kind} {}ms", pace * turns + pace));
        for turn in 0..turns {
            self.inject(format!("elect {} {}", self.partition, pair[turn as usize % 2]));
            self.at += pace * 2 / 3;
            self.inject(format!("latest {}", self.partition));
            for _ in 0..self.rng.range(1..=2) {
                let records = self.rng.range(1..=3);
                self.inject(format!("produce {} records={records} acks=1", self.partition));
            }
            self.at += pace / 3;
        }
    }
}
