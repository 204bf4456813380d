//! The groups and transactions of a seed, if it has any, and the faults that are aimed at them.

use mootlog_base::Rng;

use super::{Script, Shape, one_of};

/// Timeouts short enough to run out within a burst of faults.
const SETTINGS: &str = "offsets.topic.num.partitions=1 transaction.state.log.num.partitions=1 \
    group.min.session.timeout.ms=1200 group.consumer.min.session.timeout.ms=1200 \
    group.consumer.session.timeout.ms=1500 group.consumer.min.heartbeat.interval.ms=300 \
    group.consumer.heartbeat.interval.ms=300 offsets.commit.timeout.ms=600 \
    offsets.retention.check.interval.ms=700 transaction.abort.timed.out.transaction.cleanup.interval.ms=300";
/// Settings under which a polite client could not do its work.
const LIMITS: &[&str] = &[
    "group.max.size=2",
    "group.consumer.max.size=2",
    "transactional.id.expiration.ms=250 transaction.remove.expired.transaction.cleanup.interval.ms=200",
    "offsets.retention.minutes=1",
];
const OFFSETS: &str = "__consumer_offsets-0";
const TRANSACTIONS: &str = "__transaction_state-0";
const GROUP_APIS: &[&str] =
    &["JoinGroup", "SyncGroup", "Heartbeat", "ConsumerGroupHeartbeat", "OffsetCommit", "OffsetFetch"];
const COPIER_APIS: &[&str] =
    &["InitProducerId", "AddPartitionsToTxn", "Produce", "TxnOffsetCommit", "EndTxn", "EndTxn", "SyncGroup"];

/// What must be there before the first timed command.
#[derive(Debug, Default)]
pub(super) struct Needs {
    pub(super) settings: String,
    pub(super) creations: Vec<String>,
}

struct Workload<'a> {
    shape: &'a Shape,
    rng: &'a mut Rng,
    script: &'a mut Script,
    /// Whether the clients are copiers.
    copies: bool,
    clients: u64,
    inputs: u64,
}

pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) -> Needs {
    let (is_polite, is_erratic) = (rng.one_in(4), rng.one_in(4));
    if !is_polite && !is_erratic {
        return Needs::default();
    }
    let (copies, clients, inputs) = (rng.one_in(2), rng.range(1..=3), rng.range(1..=3));
    // Without verification a late write can hang a transaction, or end up in the next one (KIP-890).
    let copies = copies && shape.release.behaviour().verifies_offset_commits;
    let replicas = shape.brokers.min(3);
    let create = |name, partitions| {
        format!("create-topic {name}:{partitions}:{replicas} min.insync.replicas={}", replicas.min(2))
    };
    let topics = [("in", inputs, is_polite), ("out", 2, is_polite && copies), ("side", 3, is_erratic)];
    let creations =
        topics.into_iter().filter(|it| it.2).map(|(name, partitions, _)| create(name, partitions)).collect();
    let mut settings = vec![SETTINGS, one_of(rng, &["", "", "group.initial.rebalance.delay.ms=200"])];
    if !is_polite {
        settings.extend(LIMITS.iter().filter(|_| rng.one_in(3)));
    }

    let mut workload = Workload { shape, rng, script, copies, clients, inputs };
    match (is_polite, copies) {
        (true, true) => workload.copiers(),
        (true, false) => workload.members(),
        (false, _) => {}
    }
    for _ in 0..if is_polite { one_of(workload.rng, &[0, 1, 2, 3, 5]) } else { 0 } {
        workload.burst();
    }
    if is_erratic {
        workload.erratic();
    }
    Needs { settings: settings.join(" "), creations }
}

impl Workload<'_> {
    /// Starts the clients, the first at once and most of the others later.
    fn enter(&mut self, protocols: &[&[&str]], mut line: impl FnMut(&mut Rng, u64, String) -> String) {
        let protocols = one_of(self.rng, protocols);
        for number in 0..self.clients {
            let protocol = match one_of(self.rng, protocols) {
                "consumer" if !self.shape.release.behaviour().has_new_group_coordinator => "classic",
                protocol => protocol,
            };
            let fixed = if protocol != "oldest" && self.rng.one_in(3) { "static" } else { "" };
            let revoke = one_of(self.rng, &["", "", "revoke=100ms", "revoke=600ms", "revoke=2s"]);
            let early = number == 0 || self.rng.one_in(3);
            let at = if early { self.shape.start } else { self.shape.any_time(self.rng) };
            self.script.at(at, line(self.rng, number, format!("protocol={protocol} {fixed} {revoke}")));
        }
    }

    fn members(&mut self) {
        self.clients += 1;
        let protocols: [&[&str]; 4] =
            [&["classic"], &["consumer"], &["classic", "oldest"], &["classic", "consumer"]];
        self.enter(&protocols, |_, number, manner| format!("member m{number} in {manner}"));
        let leavers = one_of(self.rng, &[0, 1, 1, self.clients]);
        for number in self.clients - leavers..self.clients {
            self.script.at(self.shape.any_time(self.rng), format!("leave m{number}"));
        }
        if self.rng.one_in(12) {
            self.script.at(self.shape.any_time(self.rng), "delete-topic in".into());
        }
    }

    fn copiers(&mut self) {
        let protocols: [&[&str]; 3] = [&["classic"], &["consumer"], &["classic", "consumer"]];
        let newest = if self.shape.release.behaviour().has_new_group_coordinator { 2 } else { 1 };
        self.enter(&protocols, |rng, number, manner| {
            // Two that share a transactional id fence each other, as a zombie and its successor do.
            let id = if rng.one_in(5) { "id=m0" } else { "" };
            let (version, timeout) = (rng.range(1..=newest), one_of(rng, &["800ms", "2s", "5s"]));
            let linger = one_of(rng, &["", "linger=100ms", "linger=500ms", "linger=1500ms"]);
            let abort = one_of(rng, &["", "abort=3", "abort=8"]);
            format!(
                "copier m{number} in out {manner} {id} version={version} timeout={timeout} {linger} {abort}"
            )
        });
        let limit = one_of(self.rng, &["", "max-bytes=200"]);
        self.script.at(self.shape.start, format!("reader r0 out {limit}"));
        self.script.at(self.shape.start, "producer feeder idempotent".into());
        for _ in 0..self.rng.range(8..=20) {
            let at = self.shape.any_time(self.rng);
            self.feed(at);
        }
    }

    fn erratic(&mut self) {
        let manner = if self.rng.one_in(4) { "" } else { "transactions" };
        self.script.at(self.shape.start, format!("erratic e0 side requests=400 {manner}"));
        for _ in 0..one_of(self.rng, &[0, 1, 3, 6]) {
            let at = self.shape.any_time(self.rng);
            self.upset_coordinator(at, &[OFFSETS, OFFSETS, TRANSACTIONS, TRANSACTIONS, "side-0"]);
        }
        let (at, broker) = (self.shape.any_time(self.rng), self.shape.any_broker(self.rng));
        match self.rng.below(8) {
            0 => self.script.at(at, "delete-topic side".into()),
            1 => self.script.at(at, format!("create-topic sight:2:{}", self.shape.brokers.min(3))),
            2 => {
                self.script.at(at, format!("skew-clock {broker} wall={}", one_of(self.rng, &["59s", "10m"])))
            }
            _ => {}
        }
    }

    fn feed(&mut self, at: u64) {
        let (partition, records) = (self.rng.below(self.inputs), self.rng.range(1..=8));
        self.script.at(at.max(self.shape.start), format!("send feeder in-{partition} records={records}"));
    }

    fn burst(&mut self) {
        let (mut at, pace) = (self.shape.any_time(self.rng), one_of(self.rng, &[20, 300, 1000]));
        for _ in 0..self.rng.range(1..=3) {
            at += self.rng.below(pace);
            if self.copies {
                // The fault then falls inside a transaction.
                let lead = one_of(self.rng, &[5, 30, 200]);
                let before = self.rng.below(lead);
                self.feed(at.saturating_sub(before));
            }
            let partitions: &[&str] =
                if self.copies { &[OFFSETS, TRANSACTIONS, TRANSACTIONS, "out-0"] } else { &[OFFSETS] };
            if self.rng.one_in(2) { self.upset_client(at) } else { self.upset_coordinator(at, partitions) }
        }
        if self.copies && self.rng.one_in(2) {
            self.delay_markers(at);
        }
    }

    /// The coordinator's markers are slow to arrive or go by old metadata, and the output's leaders change meanwhile.
    fn delay_markers(&mut self, at: u64) {
        let (leader, span) = (self.shape.any_broker(self.rng), self.rng.range(200..=900));
        self.script.at(at, format!("elect out-0 {leader}"));
        let hindrance = match self.rng.below(2) {
            0 => format!("delay {leader} leader:{TRANSACTIONS} {span}ms"),
            _ => format!("hold-metadata leader:{TRANSACTIONS}"),
        };
        self.script.at(at, hindrance);
        self.feed(at + span + 60);
        self.feed(at);
        for turn in 1..=4 {
            let away = at + turn * span;
            self.script.at(away, format!("elect out-0 {}", leader % self.shape.brokers + 1));
            self.script.at(away + 40, format!("elect out-0 {leader}"));
        }
        self.script.at(at + 5 * span, "heal".into());
        (1..=self.shape.brokers)
            .for_each(|broker| self.script.at(at + 5 * span, format!("release {broker}")));
    }

    fn upset_client(&mut self, at: u64) {
        let (client, span) = (self.rng.below(self.clients), self.rng.range(50..=3500));
        let api = one_of(self.rng, if self.copies { COPIER_APIS } else { GROUP_APIS });
        let fault = match self.rng.below(4) {
            0 => format!("silence m{client} {span}ms"),
            1 => format!("crash m{client} after={} down={}ms", self.rng.below(8), span / 2),
            2 => format!("rule lose-reply api={api} client=m{client} times=1"),
            _ => format!("rule delay {span}ms api={api} client=m{client} times=1"),
        };
        self.script.at(at, fault);
    }

    fn upset_coordinator(&mut self, at: u64, partitions: &[&str]) {
        upset_leader(self.shape, one_of(self.rng, partitions), at, self.rng, self.script);
    }
}

/// Moves, isolates, kills, stops or pauses the leader of a partition.
pub(super) fn upset_leader(shape: &Shape, partition: &str, at: u64, rng: &mut Rng, script: &mut Script) {
    let end = at + rng.range(200..=3500);
    let (fault, repair) = match rng.below(6) {
        0 => return script.at(at, format!("elect {partition} {}", shape.any_broker(rng))),
        1 | 2 => {
            script.at(at, format!("isolate leader:{partition}"));
            return script.at(end, "heal".into());
        }
        _ => one_of(rng, &[("kill", "start"), ("stop", "start"), ("pause", "resume")]),
    };
    script.at(at, format!("{fault} leader:{partition}"));
    // Which broker leads is not known yet, so all are repaired.
    (1..=shape.brokers).for_each(|broker| script.at(end, format!("{repair} {broker}")));
}
