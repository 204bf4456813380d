//! The faults of a seed. They come in storms, with calm in between: constant chaos starves the deep states.

mod compound;

use mootlog_base::Rng;

use super::{Script, Shape, one_of};

/// Draws one fault and its repair.
type Kind = fn(&mut Storm<'_>);

/// Each seed uses its own few of these.
const KINDS: &[Kind] = &[
    |storm| storm.restart("kill"),
    |storm| storm.restart("stop"),
    |storm| storm.hurt("power-cut", ""),
    |storm| storm.hurt("wipe", ""),
    |storm| storm.damage(),
    |storm| storm.replace_disk(),
    |storm| storm.on_broker("pause", "resume"),
    |storm| storm.on_broker("hold-replication", "release"),
    |storm| storm.on_broker("hold-metadata", "release"),
    |storm| storm.fail_disk(),
    |storm| storm.slow_disk(),
    |storm| storm.upset_controller(),
    |storm| storm.upset_controller(),
    |storm| storm.isolate(),
    |storm| storm.cut("cut"),
    |storm| storm.cut("cut-one-way"),
    |storm| storm.delay(),
    |storm| storm.hold_back(),
    |storm| storm.hold_back(),
    |storm| storm.skew_clock(),
    |storm| storm.upset_clients(),
    |storm| storm.lose_replies(),
    |storm| storm.elect(),
    |storm| storm.elect_repeatedly(),
    |storm| storm.trade_leadership(),
    |storm| storm.fall_behind(),
    |storm| storm.fall_behind(),
    |storm| storm.reassign(),
    |storm| storm.recreate_topic(),
];

/// A stretch of time in which faults overlap, most of them around one broker and one partition.
struct Storm<'a> {
    shape: &'a Shape,
    rng: &'a mut Rng,
    script: &'a mut Script,
    /// When the fault in hand strikes.
    at: u64,
    victim: u64,
    partition: String,
    /// The only broker whose disk a strict run hurts.
    fragile: u64,
}

pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    let odds = one_of(rng, &[2, 4, 4, 8]);
    let kinds = Vec::from_iter(KINDS.iter().filter(|_| rng.one_in(odds)));
    let fragile = shape.any_broker(rng);
    for _ in 0..one_of(rng, &[0, 1, 2, 2, 3, 3, 4, 6]) {
        let (at, victim, partition) = (shape.any_time(rng), shape.any_broker(rng), shape.any_partition(rng));
        let (faults, pace) = (rng.range(1..=8), one_of(rng, &[10, 100, 1000]));
        let mut storm = Storm { shape, rng, script, at, victim, partition, fragile };
        for _ in 0..faults {
            let Some(kind) = storm.rng.pick(&kinds) else { return };
            storm.at += storm.rng.below(pace);
            storm.write();
            kind(&mut storm);
        }
    }
}

impl Storm<'_> {
    /// Faults bite hardest while a write is under way.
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

    /// Milliseconds: a blink, less than a session, or more than a session and the lag time.
    fn span(&mut self) -> u64 {
        let longest = one_of(self.rng, &[30, 600, 2000, 4000]);
        self.rng.range(longest / 8..=longest)
    }

    fn strike(&mut self, fault: String) {
        self.script.at(self.at, fault);
    }

    /// Strikes now and repairs later, and says when.
    fn spell(&mut self, fault: String, repair: String) -> u64 {
        let end = self.at + self.span();
        self.strike(fault);
        self.script.at(end, repair);
        end
    }

    fn on_broker(&mut self, fault: &str, repair: &str) {
        let broker = self.broker();
        self.spell(format!("{fault} {broker}"), format!("{repair} {broker}"));
    }

    fn restart(&mut self, how: &str) {
        self.on_broker(how, "start");
    }

    fn hurtable(&mut self) -> u64 {
        if self.shape.lossy { self.broker() } else { self.fragile }
    }

    fn hurt(&mut self, how: &str, what: &str) {
        let broker = self.hurtable();
        self.spell(format!("{how} {broker} {what}"), format!("start {broker}"));
    }

    fn damage(&mut self) {
        let what = one_of(self.rng, &["tail", "tail", "snapshots", "indexes", "epochs", "checkpoints"]);
        self.hurt("damage", what);
    }

    fn replace_disk(&mut self) {
        let broker = self.hurtable();
        self.replace_disk_of(broker);
    }

    /// After a controlled stop there is no session to wait out, so the empty broker is back at once.
    fn replace_disk_of(&mut self, broker: u64) {
        let stopped = self.at + self.rng.range(20..=200);
        self.strike(format!("stop {broker}"));
        self.script.at(stopped, format!("wipe {broker}"));
        self.script.at(stopped, format!("start {broker}"));
        if self.rng.one_in(2) {
            self.script.at(stopped, format!("hold-replication {broker}"));
            self.script.at(stopped + self.rng.range(200..=3000), format!("release {broker}"));
        }
    }

    fn fail_disk(&mut self) {
        let (how, broker) = (one_of(self.rng, &["fill-disk", "fail-disk"]), self.broker());
        let end = self.spell(format!("{how} {broker}"), format!("mend-disk {broker}"));
        self.script.at(end, format!("start {broker}"));
    }

    fn slow_disk(&mut self) {
        let (node, latency) = (self.node(), one_of(self.rng, &[2, 30, 300]));
        self.spell(format!("slow-disk {node} {latency}ms"), format!("slow-disk {node} 0s"));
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
        self.spell(format!("isolate {target}"), "heal".into());
    }

    fn link(&mut self) -> String {
        let mut ends = [self.broker(), self.node()];
        self.rng.shuffle(&mut ends);
        format!("{} {}", ends[0], ends[1])
    }

    fn cut(&mut self, how: &str) {
        let link = self.link();
        self.spell(format!("{how} {link}"), "heal".into());
    }

    fn delay(&mut self) {
        let (link, delay) = (self.link(), one_of(self.rng, &[20, 150, 700]));
        self.spell(format!("delay {link} {delay}ms"), format!("delay {link} 0ms"));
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
        self.strike(format!("hold-back {kind} {span}ms {scope} {times}"));
    }

    fn skew_clock(&mut self) {
        let (node, wall) = (self.node(), one_of(self.rng, &["0s", "-3s", "2s", "-10m", "10m"]));
        let speed = self.rng.range(80..=125);
        self.strike(format!("skew-clock {node} wall={wall} speed={speed}%"));
    }

    fn upset_clients(&mut self) {
        let (broker, span) = (self.broker(), self.span());
        let fault = match self.rng.below(4) {
            0 => format!("reset-clients {broker}"),
            1 => format!("stall-requests {broker} {span}ms"),
            2 => format!("stall-replies {broker} {span}ms"),
            _ => format!("crash {} after={}", one_of(self.rng, &["p0", "c0"]), self.rng.below(4)),
        };
        self.strike(fault);
    }

    /// Writes are carried out and never answered, and perhaps the leader restarts before they are retried.
    fn lose_replies(&mut self) {
        let (broker, span) = (self.broker(), self.rng.range(100..=2500));
        self.script.at(self.at.saturating_sub(10), format!("stall-replies {broker} {span}ms"));
        if self.rng.one_in(2) {
            self.at += self.rng.below(50);
            self.victim = broker;
            let how = one_of(self.rng, &["stop", "kill"]);
            self.spell(format!("{how} {broker}"), format!("start {broker}"));
        }
    }

    fn elect(&mut self) {
        let unclean = if self.shape.lossy && self.rng.one_in(2) { "--unclean" } else { "" };
        let broker = self.shape.any_broker(self.rng);
        self.strike(format!("elect {} {broker} {unclean}", self.partition));
    }

    /// Leaders that each write a little, and are replaced before it is replicated.
    fn elect_repeatedly(&mut self) {
        let pace = one_of(self.rng, &[5, 30, 150]);
        let hindrance =
            one_of(self.rng, &["", "hold-back fetch", "hold-back fetch-reply", "hold-back fetch-reply"]);
        for _ in 0..self.rng.range(2..=6) {
            if !hindrance.is_empty() && !self.rng.one_in(3) {
                let (span, scope) = (self.rng.range(1..=pace * 4), one_of(self.rng, &["", "", "times=1"]));
                self.strike(format!("{hindrance} {span}ms {scope}"));
            }
            for _ in 0..self.rng.below(3) {
                let records = self.rng.range(1..=3);
                self.strike(format!("produce {} records={records} acks=1", self.partition));
            }
            self.at += self.rng.below(pace);
            self.elect();
            self.at += self.rng.range(1..=pace);
            self.strike(format!("latest {}", self.partition));
        }
    }

    fn reassign(&mut self) {
        let mut brokers = Vec::from_iter((1..=self.shape.brokers).map(|broker| broker.to_string()));
        self.rng.shuffle(&mut brokers);
        brokers.truncate(one_of(self.rng, &[1, 2, 3, 3, 3, 4]));
        let start = format!("reassign {} {}", self.partition, brokers.join(","));
        if self.rng.one_in(3) {
            self.spell(start, format!("reassign {} cancel", self.partition));
        } else {
            self.strike(start);
        }
    }

    fn recreate_topic(&mut self) {
        let (topic, back) = (self.shape.any_topic(self.rng), self.at + self.rng.below(200));
        self.strike(format!("delete-topic {}", topic.name));
        // The first try may find no controller, or the old topic still there.
        self.script.at(back, topic.creation.clone());
        self.script.at(back + 2000, topic.creation.clone());
    }
}
