//! What a simulation can be told to do. Each action's usage, parsing and printing come from its row here.

use std::fmt;

use mootlog_base::{NodeId, TopicPartition};
use mootlog_world::line::{Syntax, Usage, Words};
use mootlog_world::{Command, Target};

use super::arguments::*;

/// What one instruction of a simulation does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A command that every cluster takes.
    Cluster(Command),
    /// Something that needs the simulator's clients, disks or checkers.
    Simulator(SimulatorAction),
}

/// An action that only a simulation has. Its [`usage`](Syntax::usage) says what each does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SimulatorAction {
    Produce(Produce),
    Fetch(Fetch),
    Latest { partition: TopicPartition, to: Option<NodeId>, epoch: Option<i32> },
    Producer(NewProducer),
    Send { producer: String, partition: TopicPartition, payload: Payload },
    Consumer(NewConsumer),
    Damage(NodeId, Damage),
    Rot(NodeId),
    MendRot(NodeId),
    SlowDisk(NodeId, Span),
    Zombie { name: String, partition: TopicPartition, requests: Option<Count<1, 10_000>>, transactions: bool },
    Erratic { name: String, topic: String, requests: Option<Count<1, 10_000>>, transactions: bool },
    Guest { name: String, partition: TopicPartition, requests: Option<Count<1, 10_000>> },
    Admin { name: String, requests: Option<Count<1, 10_000>> },
    LegacyProducer { name: String, partition: TopicPartition, requests: Option<Count<1, 10_000>> },
    BadProposal(TopicPartition, Flaw),
    ReassignStrictly(TopicPartition, Option<Vec<NodeId>>),
    ElectLeaders(Election),
    Member { name: String, topic: String, membership: Membership },
    Leave(String),
    ShareConsumer { name: String, topic: String },
    Copier(NewCopier),
    Reader { name: String, topic: String, max_bytes: Option<FetchBytes> },
    Silence(String, Span),
    Crash { client: String, after: Option<u64>, down: Option<Span> },
    Freeze(String, Span),
    Double(String, Span),
    ResetClients(NodeId),
    Stall(Direction, NodeId, Span),
    Replica(NodeId, TopicPartition),
    Logs(TopicPartition),
    WatchUpdates(NodeId),
    WatchMessages(NodeId, NodeId),
    Unwatch,
    Drain,
    Finish { without: Option<NodeId> },
}

mootlog_world::syntax! {
    SimulatorAction;
    "produce"
        "TOPIC-P [\"VALUE\"... | records=N] [size=BYTES] [keys=N] [acks=0|1|all] [codec=NAME] [timeout=TIME] \
         [to=BROKER] [producer-id=N [sequence=N]] [damaged]"
        "Send one Produce request, once": request => Produce(request);
    "fetch" "TOPIC-P [offset=N] [to=BROKER] [epoch=N] [last-epoch=N] [wait=TIME]" "Send one Fetch request":
        request => Fetch(request);
    "latest" "TOPIC-P [to=BROKER] [epoch=N]" "Ask for the latest offset":
        partition, to = "to", epoch = "epoch" => Latest { partition, to, epoch };
    "producer" "NAME [acks=0|1|all] [idempotent] [codec=NAME] [in-flight=N] [timeout=TIME]"
        "Start a producer that finds leaders and retries": producer => Producer(producer);
    "send" "PRODUCER TOPIC-P [\"VALUE\"... | records=N] [size=BYTES] [keys=N]" "Give a producer one batch to write":
        producer, partition, payload => Send { producer, partition, payload };
    "consumer" "NAME TOPIC-P [min-bytes=N] [max-bytes=N] [wait=TIME]" "Start a consumer that reads a partition from its start":
        consumer => Consumer(consumer);
    "damage" "BROKER tail|sealed|snapshots|indexes|epochs|checkpoints"
        "Cut the power, and flip bits in those files or lose them": broker, damage => Damage(broker, damage);
    "rot" "BROKER" "Flip a bit in a sealed segment of each of a running broker's logs": broker => Rot(broker);
    "mend-rot" "BROKER" "Flip those bits back, as the broker's end also does": broker => MendRot(broker);
    "slow-disk" "NODE TIME" "Make a node stand still this long after each write; 0s ends it":
        node, latency => SlowDisk(node, latency);
    "zombie" "NAME TOPIC-P [requests=N] [transactions]"
        "Start a producer that sends old epochs, gaps, old retries, bad records and late markers among its writes":
        name, partition, requests = "requests", transactions = "transactions" => Zombie { name, partition, requests, transactions };
    "erratic" "NAME TOPIC [requests=N] [transactions]"
        "Start a client that sends the coordinators stale, repeated and contradictory requests among its proper ones":
        name, topic, requests = "requests", transactions = "transactions" => Erratic { name, topic, requests, transactions };
    "guest" "NAME TOPIC-P [requests=N]"
        "Start a producer that logs in on the second listener with NAME for user and password, sometimes wrongly":
        name, partition, requests = "requests" => Guest { name, partition, requests };
    "admin" "NAME [requests=N]"
        "Start a client that creates and deletes ACLs at random, and spends its controller_mutation_rate without creating a topic":
        name, requests = "requests" => Admin { name, requests };
    "reassign-strictly" "TOPIC-P BROKER,...|cancel" "Ask for a reassignment that may not change the number of replicas":
        partition, replicas => ReassignStrictly(partition, replicas);
    "legacy-producer" "NAME TOPIC-P [requests=N]"
        "Start a producer of message formats 0 and 1, which damages some messages; it needs a release before 4.0":
        name, partition, requests = "requests" => LegacyProducer { name, partition, requests };
    "bad-proposal" "TOPIC-P old-leader|old-state|future|from-follower|no-leader|stranger|twice|old-run|recovering"
        "Send the controller an ISR proposal that it must refuse": partition, flaw => BadProposal(partition, flaw);
    "elect-leaders" "preferred|unclean" "Ask for that election wherever it is needed": election => ElectLeaders(election);
    "member" "NAME TOPIC [protocol=classic|consumer|oldest] [static] [revoke=TIME]"
        "Start a member of the group TOPIC-members, which commits and fetches offsets":
        name, topic, membership => Member { name, topic, membership };
    "leave" "MEMBER" "Have a member leave its group": member => Leave(member);
    "share-consumer" "NAME TOPIC"
        "Start a member of the share group TOPIC-sharers, which accepts, releases, rejects and forgets records":
        name, topic => ShareConsumer { name, topic };
    "copier"
        "NAME FROM TO [protocol=classic|consumer] [static] [revoke=TIME] [id=NAME] [version=1|2] \
         [timeout=TIME] [linger=TIME] [abort=ONE-IN-N]"
        "Start a member of the group FROM-to-TO, which copies records in transactions": copier => Copier(copier);
    "reader" "NAME TOPIC [max-bytes=N]" "Start a read_committed consumer of a whole topic":
        name, topic, max_bytes = "max-bytes" => Reader { name, topic, max_bytes };
    "silence" "MEMBER|COPIER TIME" "Stop a client's heartbeats, while its work goes on":
        client, span => Silence(client, span);
    "crash" "CLIENT [after=STEPS] [down=TIME]" "Crash a client, and start it again":
        client, after = "after", down = "down" => Crash { client, after, down };
    "freeze" "CLIENT TIME" "Pause a client for this long": client, span => Freeze(client, span);
    "double" "CLIENT TIME" "Run a second copy of a client for this long, on the same disk":
        client, span => Double(client, span);
    "reset-clients" "BROKER" "Reset the clients' connections to a broker": broker => ResetClients(broker);
    "stall-requests" "BROKER TIME" "Hold back what clients send to a broker":
        broker, span => Stall(Direction::Requests, broker, span);
    "stall-replies" "BROKER TIME" "Hold back what a broker sends to clients":
        broker, span => Stall(Direction::Replies, broker, span);
    "replica" "BROKER TOPIC-P" "Show what one replica knows": broker, partition => Replica(broker, partition);
    "logs" "TOPIC-P" "Show the last records of every replica": partition => Logs(partition);
    "watch-updates" "BROKER" "From now on, show what metadata does to its replicas": broker => WatchUpdates(broker);
    "watch-messages" "NODE NODE"
        "From now on, show the messages between the two, except heartbeats and the metadata log":
        a, b => WatchMessages(a, b);
    "unwatch" "" "End every watch": => Unwatch;
    "drain" "" "Require the clients to finish their work, while the faults stay": => Drain;
    "finish" "[without=NODE]" "End the faults; require recovery, a new write, and a full read of every partition":
        without = "without" => Finish { without };
}

impl Syntax for Action {
    fn usage() -> impl Iterator<Item = Usage> {
        SimulatorAction::usage().chain(Command::usage())
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::Cluster(command) => command.verb(),
            Self::Simulator(action) => action.verb(),
        }
    }

    fn take_arguments(verb: &str, words: &mut Words) -> Result<Option<Self>, String> {
        match SimulatorAction::take_arguments(verb, words)? {
            Some(action) => Ok(Some(action.into())),
            None => Ok(Command::take_arguments(verb, words)?.map(Self::Cluster)),
        }
    }

    fn put_arguments(&self, line: &mut Vec<String>) {
        match self {
            Self::Cluster(command) => command.put_arguments(line),
            Self::Simulator(action) => action.put_arguments(line),
        }
    }

    fn targets_mut(&mut self) -> Vec<&mut Target> {
        match self {
            Self::Cluster(command) => command.targets_mut(),
            Self::Simulator(action) => action.targets_mut(),
        }
    }
}

impl mootlog_world::plan::Action for Action {
    fn command(&self) -> Option<&Command> {
        match self {
            Self::Cluster(command) => Some(command),
            Self::Simulator(_) => None,
        }
    }
}

impl From<Command> for Action {
    fn from(command: Command) -> Self {
        Self::Cluster(command)
    }
}

impl From<SimulatorAction> for Action {
    fn from(action: SimulatorAction) -> Self {
        Self::Simulator(action)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().join(" "))
    }
}
