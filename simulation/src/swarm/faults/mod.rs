//! The faults of a seed. They come in bursts, since a cluster that never recovers misses the bugs that need it to.

mod compound;

use mootlog_base::{RarePath, Rng};

use super::{Script, Shape, one_of};

/// Draws one fault and its repair.
type Kind = fn(&mut Burst<'_>);

/// Each seed uses its own few of these.
const KINDS: &[Kind] = &[
    |burst| burst.restart("kill"),
    |burst| burst.restart("stop"),
    |burst| burst.hurt("power-cut", ""),
    |burst| burst.hurt("wipe", ""),
    |burst| burst.damage(),
    |burst| burst.replace_disk(),
    |burst| burst.on_broker("pause", "resume"),
    |burst| burst.on_broker("hold-replication", "release"),
    |burst| burst.on_broker("hold-metadata", "release"),
    |burst| burst.fail_disk(),
    |burst| burst.slow_disk(),
    |burst| burst.upset_controller(),
    |burst| burst.upset_controller(),
    |burst| burst.isolate(),
    |burst| burst.cut("cut"),
    |burst| burst.cut("cut-one-way"),
    |burst| burst.delay(),
    |burst| burst.hold_back(),
    |burst| burst.hold_back(),
    |burst| burst.skew_clock(),
    |burst| burst.upset_clients(),
    |burst| burst.lose_replies(),
    |burst| burst.elect(),
    |burst| burst.elect_repeatedly(),
    |burst| burst.trade_leadership(),
    |burst| burst.fall_behind(),
    |burst| burst.fall_behind(),
    |burst| burst.reassign(),
    |burst| burst.recreate_topic(),
    |burst| burst.on_broker("rot", "mend-rot"),
    |burst| burst.slow_follower(),
    |burst| burst.abort_metadata_change(),
    |burst| burst.elect_leaders(),
    |burst| burst.reconfigure(),
    |burst| burst.reassign_repeatedly(),
    |burst| burst.outrun_metadata(),
    |burst| burst.miss_epoch(),
    |burst| burst.change_brokers(),
];

/// A stretch of time in which faults overlap, most of them around one broker and one partition.
struct Burst<'a> {
    shape: &'a Shape,
    rng: &'a mut Rng,
    script: &'a mut Script,
    /// When the next fault begins, in milliseconds.
    at: u64,
    victim: u64,
    partition: String,
    /// The only broker whose disk is hurt in a run that must lose no committed record.
    fragile: u64,
}

pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    let odds = one_of(rng, &[2, 4, 4, 8]);
    let kinds = Vec::from_iter(KINDS.iter().filter(|_| rng.one_in(odds)));
    let fragile = shape.any_broker(rng);
    for _ in 0..one_of(rng, &[0, 1, 2, 2, 3, 3, 4, 6]) {
        let (at, victim, partition) = (shape.any_time(rng), shape.any_broker(rng), shape.any_partition(rng));
        let (faults, pace) = (rng.range(1..=8), one_of(rng, &[10, 100, 1000]));
        let mut burst = Burst { shape, rng, script, at, victim, partition, fragile };
        for _ in 0..faults {
            let Some(kind) = burst.rng.pick(&kinds) else { return };
            burst.at += burst.rng.below(pace);
            burst.write();
            kind(&mut burst);
        }
    }
    // Only a change that is split can be aborted, and the controller seldom ends between its batches.
    if shape.cluster.contains(RarePath::SplitMetadataChange.name()) && rng.one_in(3) {
        for _ in 0..3 {
            let (at, victim, partition) =
                (shape.any_time(rng), shape.any_broker(rng), shape.any_partition(rng));
            Burst { shape, rng, script, at, victim, partition, fragile }.abort_one_of_many_changes();
        }
    }
}

impl Burst<'_> {
    /// Sends a batch just before a fault, which finds most bugs while a write is under way.
    fn write(&mut self) {
        let at = self.at.saturating_sub(self.rng.below(6)).max(self.shape.start);
        self.script.at(at, format!("send p0 {} records={}", self.partition, self.rng.range(1..=4)));
    }

    fn broker(&mut self) -> u64 {
        if self.rng.one_in(2) { self.victim } else { self.shape.any_broker(self.rng) }
    }

    fn node(&mut self) -> u64 {
        if self.rng.one_in(3) { self.shape.any_controller(self.rng) } else { self.shape.any_broker(self.rng) }
    }

    /// How long a fault lasts, in milliseconds: a moment, less than a session, or more than a session and the lag time.
    fn span(&mut self) -> u64 {
        let longest = one_of(self.rng, &[30, 600, 2000, 4000]);
        self.rng.range(longest / 8..=longest)
    }

    fn inject(&mut self, fault: String) {
        self.script.at(self.at, fault);
    }

    /// Begins a fault now, and returns the time of its repair.
    fn inject_and_repair(&mut self, fault: String, repair: String) -> u64 {
        let end = self.at + self.span();
        self.inject(fault);
        self.script.at(end, repair);
        end
    }

    fn on_broker(&mut self, fault: &str, repair: &str) {
        let broker = self.broker();
        self.inject_and_repair(format!("{fault} {broker}"), format!("{repair} {broker}"));
    }

    fn restart(&mut self, how: &str) {
        self.on_broker(how, "start");
    }

    fn hurtable(&mut self) -> u64 {
        if self.shape.lossy { self.broker() } else { self.fragile }
    }

    fn hurt(&mut self, how: &str, what: &str) {
        let broker = self.hurtable();
        self.inject_and_repair(format!("{how} {broker} {what}"), format!("start {broker}"));
    }

    fn damage(&mut self) {
        let what =
            one_of(self.rng, &["tail", "tail", "sealed", "snapshots", "indexes", "epochs", "checkpoints"]);
        self.hurt("damage", what);
    }

    fn replace_disk(&mut self) {
        let broker = self.hurtable();
        self.replace_disk_of(broker);
    }

    /// After a controlled stop there is no session to wait out, so the empty broker is back at once.
    fn replace_disk_of(&mut self, broker: u64) {
        let stopped = self.at + self.rng.range(20..=200);
        self.inject(format!("stop {broker}"));
        self.script.at(stopped, format!("wipe {broker}"));
        self.script.at(stopped, format!("start {broker}"));
        if self.rng.one_in(2) {
            self.script.at(stopped, format!("hold-replication {broker}"));
            self.script.at(stopped + self.rng.range(200..=3000), format!("release {broker}"));
        }
    }

    fn fail_disk(&mut self) {
        let (how, broker) = (one_of(self.rng, &["fill-disk", "fail-disk"]), self.broker());
        let end = self.inject_and_repair(format!("{how} {broker}"), format!("mend-disk {broker}"));
        self.script.at(end, format!("start {broker}"));
    }

    fn slow_disk(&mut self) {
        let (node, latency) = (self.node(), one_of(self.rng, &[2, 30, 300]));
        self.inject_and_repair(format!("slow-disk {node} {latency}ms"), format!("slow-disk {node} 0s"));
    }

    fn upset_controller(&mut self) {
        let (fault, repair) =
            one_of(self.rng, &[("kill", "start"), ("power-cut", "start"), ("pause", "resume")]);
        let end = self.at + self.span();
        // Which one is active is not known yet, so all are repaired.
        let target = if self.rng.one_in(3) {
            self.shape.any_controller(self.rng).to_string()
        } else {
            "controller".into()
        };
        self.script.at(self.at + self.rng.below(4), format!("{fault} {target}"));
        for controller in (mootlog_world::FIRST_CONTROLLER.0..).take(self.shape.controllers as usize) {
            self.script.at(end, format!("{repair} {controller}"));
        }
    }

    fn isolate(&mut self) {
        let target = [self.victim.to_string(), "controller".into(), format!("leader:{}", self.partition)];
        let target = one_of(self.rng, &target);
        self.inject_and_repair(format!("isolate {target}"), "heal".into());
    }

    fn link(&mut self) -> String {
        let mut ends = [self.broker(), self.node()];
        self.rng.shuffle(&mut ends);
        format!("{} {}", ends[0], ends[1])
    }

    fn cut(&mut self, how: &str) {
        let link = self.link();
        self.inject_and_repair(format!("{how} {link}"), "heal".into());
    }

    fn delay(&mut self) {
        let (link, delay) = (self.link(), one_of(self.rng, &[20, 150, 700, 2500, 7000]));
        // The repair would hurry on what is under way, so it waits until some of that has arrived.
        let end = self.at + delay + self.span();
        self.inject(format!("delay {link} {delay}ms"));
        self.script.at(end, format!("delay {link} 0ms"));
    }

    fn hold_back(&mut self) {
        let kinds = [
            "fetch",
            "fetch-reply",
            "fetch-reply",
            "alter-partition",
            "alter-partition",
            "metadata",
            "metadata",
            "controller-reply",
            "heartbeat",
            "registration",
            "raft",
        ];
        let (kind, span) = (one_of(self.rng, &kinds), self.span());
        let scope = [
            String::new(),
            String::new(),
            format!("from={}", self.broker()),
            format!("to={}", self.broker()),
        ];
        let (scope, times) = (one_of(self.rng, &scope), one_of(self.rng, &["", "", "times=1", "times=3"]));
        self.inject(format!("hold-back {kind} {span}ms {scope} {times}"));
    }

    fn skew_clock(&mut self) {
        let (node, wall) = (self.node(), one_of(self.rng, &["0s", "-3s", "2s", "-10m", "10m"]));
        let speed = self.rng.range(80..=125);
        self.inject(format!("skew-clock {node} wall={wall} speed={speed}%"));
    }

    fn upset_clients(&mut self) {
        let (broker, span) = (self.broker(), self.span());
        let fault = match self.rng.below(4) {
            0 => format!("reset-clients {broker}"),
            1 => format!("stall-requests {broker} {span}ms"),
            2 => format!("stall-replies {broker} {span}ms"),
            _ => format!("crash {} after={}", one_of(self.rng, &["p0", "c0"]), self.rng.below(4)),
        };
        self.inject(fault);
    }

    /// Writes are carried out and never answered, and perhaps the leader restarts before they are retried.
    fn lose_replies(&mut self) {
        let (broker, span) = (self.broker(), self.rng.range(100..=2500));
        self.script.at(self.at.saturating_sub(10), format!("stall-replies {broker} {span}ms"));
        if self.rng.one_in(2) {
            self.at += self.rng.below(50);
            self.victim = broker;
            let how = one_of(self.rng, &["stop", "kill"]);
            self.inject_and_repair(format!("{how} {broker}"), format!("start {broker}"));
        }
    }

    fn elect(&mut self) {
        let unclean = if self.shape.lossy && self.rng.one_in(2) { "--unclean" } else { "" };
        let broker = self.shape.any_broker(self.rng);
        self.inject(format!("elect {} {broker} {unclean}", self.partition));
    }

    fn elect_leaders(&mut self) {
        let election = if self.shape.lossy && self.rng.one_in(2) { "unclean" } else { "preferred" };
        self.inject(format!("elect-leaders {election}"));
    }

    /// The minimum ISR only falls. If it rose, a leader that had yet to hear of that would commit without the ELR.
    fn reconfigure(&mut self) {
        let settings = [
            "min.insync.replicas=1",
            "retention.bytes=4000",
            "flush.messages=3",
            "unclean.leader.election.enable=true",
        ];
        let setting = one_of(self.rng, &settings[..3 + usize::from(self.shape.lossy)]);
        let topic = self.shape.any_topic(self.rng).name;
        self.inject(format!("configure {topic} {setting}"));
    }

    /// Leaders that each write a little, and are replaced before it is replicated.
    fn elect_repeatedly(&mut self) {
        let pace = one_of(self.rng, &[5, 30, 150]);
        let hindrance =
            one_of(self.rng, &["", "hold-back fetch", "hold-back fetch-reply", "hold-back fetch-reply"]);
        for _ in 0..self.rng.range(2..=6) {
            if !hindrance.is_empty() && !self.rng.one_in(3) {
                let (span, scope) = (self.rng.range(1..=pace * 4), one_of(self.rng, &["", "", "times=1"]));
                self.inject(format!("{hindrance} {span}ms {scope}"));
            }
            for _ in 0..self.rng.below(3) {
                let records = self.rng.range(1..=3);
                self.inject(format!("produce {} records={records} acks=1", self.partition));
            }
            self.at += self.rng.below(pace);
            self.elect();
            self.at += self.rng.range(1..=pace);
            self.inject(format!("latest {}", self.partition));
        }
    }

    fn reassign(&mut self) {
        let mut brokers = Vec::from_iter((1..=self.shape.brokers).map(|broker| broker.to_string()));
        self.rng.shuffle(&mut brokers);
        brokers.truncate(one_of(self.rng, &[1, 2, 3, 3, 3, 4]));
        let start = format!("reassign {} {}", self.partition, brokers.join(","));
        if self.rng.one_in(3) {
            self.inject(start.replace("reassign", "reassign-strictly"));
        }
        if self.rng.one_in(3) {
            self.inject_and_repair(start, format!("reassign {} cancel", self.partition));
        } else {
            self.inject(start);
        }
    }

    fn recreate_topic(&mut self) {
        let (topic, back) = (self.shape.any_topic(self.rng), self.at + self.rng.below(200));
        if !self.shape.has_topic_ids() {
            return self.elect();
        }
        self.inject(format!("delete-topic {}", topic.name));
        // The first try may find no controller, or the old topic still there.
        self.script.at(back, topic.creation.clone());
        self.script.at(back + 2000, topic.creation.clone());
    }
}
