//! Seeded runs of logins, changes of rights, quotas and faults, in which no refused write may be stored.
//!
//! `ACCESS_SEEDS=3000 cargo test --release -p mootlog-world --test world access_draws` runs more of them.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ProduceResponse;
use mootlog_base::{ErrorCode, Rng};
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{Operation, Pattern, Permission};
use mootlog_world::{Event, NodeStatus, RecordQuery};

use super::access::{decoded, guarded, login};
use super::*;

const USERS: [&str; 2] = ["ann", "bea"];
const TOPICS: [&str; 3] = ["a", "ab", "b"];
/// The correlation id of a write, which tells its reply from those of a login.
const WRITE: u8 = 1;

/// Who a connection claims to be, and whether it gave the right password.
#[derive(Clone, Copy)]
struct Client {
    broker: NodeId,
    user: &'static str,
    is_genuine: bool,
}

struct Run {
    cluster: Cluster,
    rng: Rng,
    clients: BTreeMap<ConnectionId, Client>,
    /// The values that a broker took from a genuine client whom its own ACLs then allowed.
    permitted: BTreeSet<String>,
    /// Each connection's unanswered write.
    waiting: BTreeMap<ConnectionId, (&'static str, String)>,
    refused: BTreeSet<String>,
    throttled: usize,
}

/// The authorizer's rule for a write, stated afresh over a plain list.
fn may_write(image: &MetadataImage, user: &str, topic: &str) -> bool {
    let matching = image.access().acls().iter().map(|(_, acl)| acl).filter(|acl| {
        let covers = if acl.pattern == Pattern::PREFIXED {
            topic.starts_with(&acl.name)
        } else {
            [topic, "*"].contains(&&*acl.name)
        };
        covers
            && [user, "*"].contains(&&acl.principal[5..])
            && [Operation::WRITE, Operation::ALL].contains(&acl.operation)
    });
    BTreeSet::from_iter(matching.map(|acl| acl.permission)) == [Permission::ALLOW].into()
}

impl Run {
    fn feed(&mut self, input: Input) {
        self.cluster.0.input(input);
        while let Some(step) = self.cluster.0.step() {
            let outputs = Vec::from_iter(std::iter::from_fn(|| self.cluster.0.poll_output()));
            // A step that takes a request changes no image, so this is the one that the broker went by.
            if let mootlog_world::Step::Request(id) = step
                && let Some((client, (topic, value))) = self.clients.get(&id).zip(self.waiting.get(&id))
                && self
                    .cluster
                    .0
                    .broker(client.broker)
                    .is_some_and(|it| client.is_genuine && may_write(it.image(), client.user, topic))
            {
                self.permitted.insert(value.clone());
            }
            outputs.into_iter().for_each(|output| self.hear(output));
        }
    }

    fn hear(&mut self, output: Output) {
        match output {
            Output::Close(id) => _ = (self.clients.remove(&id), self.waiting.remove(&id)),
            Output::Event(Event::Login(id, step)) => {
                assert!(self.clients[&id].is_genuine || format!("{step:?}").starts_with("Refused"));
            }
            Output::Send { connection, frame, .. } if frame.iter().flatten().nth(7) == Some(&WRITE) => {
                let Some((_, value)) = self.waiting.remove(&connection) else { return };
                let reply: ProduceResponse = decoded(&frame, 9);
                self.throttled += usize::from(reply.throttle_time_ms > 0);
                if reply.responses[0].partition_responses[0].error_code
                    == ErrorCode::TOPIC_AUTHORIZATION_FAILED.0
                {
                    self.refused.insert(value);
                }
            }
            _ => {}
        }
    }

    fn command(&mut self, line: &str) {
        let id = CommandId(self.rng.next_u64() >> 1);
        self.feed(Input::Command(id, line.parse().unwrap()));
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *self.rng.pick(items).unwrap()
    }

    fn draw(&mut self, turn: u64) {
        let (user, topic, broker) = (self.pick(&USERS), self.pick(&TOPICS), NodeId(self.pick(&[1, 2, 3])));
        match self.rng.below(20) {
            0..=3 if self.cluster.0.status(broker) == Some(NodeStatus::Running) => {
                let (connection, is_genuine) = (ConnectionId(100 + turn), !self.rng.one_in(4));
                self.clients.insert(connection, Client { broker, user, is_genuine });
                self.feed(Input::Connect { connection, broker, listener: 0, host: "::1".into() });
                let password = format!("{user}-{}", if is_genuine { "hush" } else { "guess" });
                self.feed(Input::Bytes(connection, login(user, &password)));
            }
            4..=6 => {
                let verb = self.pick(&["grant", "grant", "grant", "deny", "revoke"]);
                let (who, operation) =
                    (self.pick(&[user, user, "*"]), self.pick(&["write", "write", "all", "read"]));
                let name = self.pick(&[topic, topic, "a*", "*"]);
                self.command(&format!("{verb} {who} {operation} topic={name}"));
            }
            7 => {
                let (who, rate) = (self.pick(&[user, "*"]), self.pick(&["10", "20", "none"]));
                self.command(&format!("quota user={who} producer_byte_rate={rate}"));
            }
            8 => {
                let verb = self.pick(&["kill", "start", "start", "hold-metadata", "release"]);
                self.command(&format!("{verb} {broker}"));
            }
            9 => {
                let lines = [
                    &format!("rotate-password {user}"),
                    "restore-access",
                    "restore-access",
                    "expire-sessions",
                ];
                let line = self.pick(&lines).to_owned();
                self.command(&line);
            }
            10 => {
                let span = self.rng.duration(Duration::ZERO..=Duration::from_millis(600));
                self.feed(Input::Clock(self.cluster.0.now() + span));
            }
            _ => {
                let idle =
                    Vec::from_iter(self.clients.iter().filter(|(id, _)| !self.waiting.contains_key(id)));
                let Some((id, client)) = self.rng.pick(&idle).map(|(id, client)| (**id, **client)) else {
                    return;
                };
                // Each broker leads one topic at first.
                let (topic, value) = (TOPICS[client.broker.0 as usize - 1], turn.to_string());
                let request = self.cluster.write(topic, value.as_bytes()).with_acks(1);
                self.waiting.insert(id, (topic, value));
                let mut bytes = frame(&request, 9);
                bytes[11] = WRITE;
                self.feed(Input::Bytes(id, bytes));
            }
        }
    }
}

/// How many writes were stored, refused and throttled.
fn run(seed: u64) -> [usize; 3] {
    let (cluster, rng) = (Cluster::start_with(guarded(3, seed, &[])), Rng::new(seed, "access"));
    let (clients, permitted, waiting, refused) = Default::default();
    let mut run = Run { cluster, rng, clients, permitted, waiting, refused, throttled: 0 };
    for (topic, replicas) in TOPICS.iter().zip(["1,2", "2,3", "3,1"]) {
        run.command(&format!("create-topic {topic} replicas={replicas}"));
    }
    (0..120).for_each(|turn| run.draw(turn));
    (1..=3).for_each(|broker| run.command(&format!("start {broker}")));
    (1..=3).for_each(|broker| run.command(&format!("release {broker}")));
    run.command("settle");
    let mut stored = 0;
    for topic in TOPICS {
        for value in run.cluster.0.records(&RecordQuery::from(topic)).unwrap().values() {
            assert!(
                run.permitted.contains(&value) && !run.refused.contains(&value),
                "seed {seed} stored write {value}"
            );
            stored += 1;
        }
    }
    [stored, run.refused.len(), run.throttled]
}

#[test]
#[allow(clippy::disallowed_methods, reason = "the variable only says how many seeds to run")]
fn no_refused_write_is_stored() {
    let seeds = std::env::var("ACCESS_SEEDS").map_or(10, |count| count.parse().unwrap());
    let totals = (0..seeds).map(run).fold([0; 3], |sum, one| [0, 1, 2].map(|at| sum[at] + one[at]));
    println!("{seeds} seeds: {totals:?} writes stored, refused and throttled");
    assert!(totals.iter().all(|count| *count > 0), "{totals:?}");
}
