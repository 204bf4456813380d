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

    /// Under steady writes a follower never reaches the log's end. It keeps pace, or falls ever further behind.
    pub(super) fn slow_follower(&mut self) {
        let (follower, delay) = (self.broker(), one_of(self.rng, &[40, 100, 200]));
        let (pace, end) = (self.shape.lag / 12, self.at + self.shape.lag * 2);
        for other in (1..=self.shape.brokers).filter(|other| *other != follower) {
            self.inject(format!("delay {follower} {other} {}ms", delay * self.shape.lag / 500));
            self.script.at(end, format!("delay {follower} {other} 0ms"));
        }
        for at in (self.at..end).step_by(pace as usize) {
            self.script.at(at, format!("produce {} acks=1", self.partition));
        }
    }

    /// The controller ends in the middle of a change that it may have spread over several batches.
    pub(super) fn abort_metadata_change(&mut self) {
        let (broker, span) = (self.broker(), self.rng.range(200..=2500));
        // A broker that hears of all this at once gets the abort and what follows it in one delivery.
        if self.rng.one_in(2) {
            self.inject(format!("hold-metadata {broker}"));
            self.script.at(self.at + span + 1500, format!("release {broker}"));
        }
        match self.rng.below(3) {
            0 => self.reassign(),
            1 => self.elect(),
            _ => self.restart("stop"),
        }
        self.script.at(self.at + self.rng.range(1..=12), "kill controller".into());
        for controller in (mootlog_world::FIRST_CONTROLLER.0..).take(self.shape.controllers as usize) {
            self.script.at(self.at + span, format!("start {controller}"));
        }
    }

    pub(super) fn abort_one_of_many_changes(&mut self) {
        for _ in 0..5 {
            self.elect();
            self.at += 2;
        }
        self.abort_metadata_change();
    }

    /// A reassignment cannot end, as a broker is held back, and other changes meet it on its way.
    pub(super) fn reassign_repeatedly(&mut self) {
        let laggard = self.broker();
        self.inject(format!("hold-replication {laggard}"));
        for _ in 0..self.rng.range(2..=4) {
            match self.rng.below(5) {
                0 => self.elect(),
                1 => self.restart("stop"),
                _ => self.reassign(),
            }
            self.at += self.rng.below(300);
            self.write();
        }
        self.inject(format!("release {laggard}"));
    }

    /// Followers leave the ISR and join it again, while the leader has only the controller's answers to go by.
    pub(super) fn outrun_metadata(&mut self) {
        let (first, lag) = (self.broker(), self.shape.lag * 3 / 2 + 100);
        let laggards = [first, first % self.shape.brokers + 1];
        laggards.iter().for_each(|laggard| self.script.at(self.at, format!("hold-replication {laggard}")));
        self.at += 20;
        self.write();
        self.at += lag;
        let span = self.rng.range(100..=600);
        self.inject(format!("hold-back metadata {span}ms"));
        for laggard in laggards {
            self.inject(format!("release {laggard}"));
            self.at += self.rng.range(10..=60);
            if self.rng.one_in(2) {
                self.inject(format!("hold-back alter-partition {}ms", span + 300));
            }
        }
        self.write();
    }

    /// A leader loses its partition and wins it back, and hears of both at once.
    pub(super) fn miss_epoch(&mut self) {
        let leader = self.broker();
        self.inject(format!("elect {} {leader}", self.partition));
        self.at += self.rng.range(20..=200);
        self.inject(format!("hold-metadata {leader}"));
        for elected in [leader % self.shape.brokers + 1, leader] {
            self.write();
            self.inject(format!("elect {} {elected}", self.partition));
            self.at += self.rng.range(20..=200);
        }
        self.inject(format!("release {leader}"));
    }

    /// A broker moves, or a new one comes. That is given a replica, or takes the place of an old one.
    pub(super) fn change_brokers(&mut self) {
        let (old, new) = (self.broker(), self.shape.brokers + 1);
        if self.rng.one_in(4) {
            return self.inject(format!("move-broker {old}"));
        }
        self.inject(format!("add-broker id={new}"));
        self.at += self.rng.range(20..=500);
        let change = [format!("remove-broker {old}"), format!("reassign {} {new},{old}", self.partition)];
        let change = one_of(self.rng, &change);
        self.inject(change);
        if self.rng.one_in(2) {
            self.at += self.rng.below(200);
            self.inject_and_repair(format!("kill {new}"), format!("start {new}"));
        }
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
