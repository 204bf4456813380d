//! Reading a command from its line.

use std::str::FromStr;
use std::time::Duration;

use mootlog_base::{NodeId, TopicName, nearest};

use super::{Command, CommandError, NodeAction, Target, TopicSpec, fault, records, rule, wait, words};

/// How one command is written, and what it does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Usage {
    /// Its first word.
    pub verb: &'static str,
    /// What follows.
    pub arguments: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    read: Read,
}

#[derive(Clone, Copy, Debug)]
enum Read {
    Node(NodeAction),
    With(fn(&mut Words<'_>) -> Result<Command, String>),
}

const fn node(verb: &'static str, action: NodeAction, summary: &'static str) -> Usage {
    Usage { verb, arguments: "NODE", summary, read: Read::Node(action) }
}

const fn other(
    verb: &'static str,
    arguments: &'static str,
    summary: &'static str,
    read: fn(&mut Words<'_>) -> Result<Command, String>,
) -> Usage {
    Usage { verb, arguments, summary, read: Read::With(read) }
}

/// Every command.
pub const USAGE: &[Usage] = &[
    node("stop", NodeAction::Stop, "Shut down in a controlled way"),
    node("kill", NodeAction::Kill, "Crash; what was written but not synced survives"),
    node("power-cut", NodeAction::PowerCut, "Crash, and lose what was not synced"),
    node("wipe", NodeAction::Wipe, "Crash if running, and empty the broker's disk"),
    node("start", NodeAction::Start, "Start on what the disk holds"),
    node("pause", NodeAction::Pause, "Freeze; connections are accepted and input queues"),
    node("resume", NodeAction::Resume, "Carry on after a pause"),
    node("isolate", NodeAction::Isolate, "Cut off from the other nodes; clients still reach it"),
    node("hold-replication", NodeAction::HoldReplication, "Stop fetching from leaders"),
    node("hold-metadata", NodeAction::HoldMetadata, "Stop replaying the metadata log, but keep heartbeating"),
    node("release", NodeAction::Release, "End both holds"),
    node("fill-disk", NodeAction::FillDisk, "Make the broker's disk take no more bytes"),
    node("fail-disk", NodeAction::FailDisk, "Make the broker's disk refuse reads and writes"),
    node("mend-disk", NodeAction::MendDisk, "Make the broker's disk work again"),
    other("cut", "NODE NODE", "Drop every message between the two", |w| {
        Ok(Command::Cut(w.next()?, w.next()?))
    }),
    other("cut-one-way", "NODE NODE", "Drop every message from the first to the second", |w| {
        Ok(Command::CutOneWay(w.next()?, w.next()?))
    }),
    other("delay", "NODE NODE TIME", "Make every message between the two take this long", |w| {
        Ok(Command::Delay(w.next()?, w.next()?, w.span()?))
    }),
    other(
        "hold-next",
        "NODE NODE KIND",
        "Hold back the next message of a kind, such as fetch or metadata, from the first to the second",
        |w| Ok(Command::HoldNext(w.next()?, w.next()?, w.next()?)),
    ),
    other("deliver", "NODE NODE", "Send on what was held back from the first to the second", |w| {
        Ok(Command::Deliver(w.next()?, w.next()?))
    }),
    other(
        "hold-back",
        "KIND TIME [from=NODE] [to=NODE] [times=N]",
        "Deliver messages of one kind, such as fetch or alter-partition, only when this time is over",
        fault::read_hold_back,
    ),
    other(
        "skew-clock",
        "NODE [wall=-5s] [speed=110%]",
        "Set a node's wall clock off, or its timers' pace",
        fault::read_skew,
    ),
    other("heal", "", "End every cut, isolation, delay and hold-back", |_| Ok(Command::Heal)),
    other("elect", "TOPIC-P NODE [--unclean]", "Make that replica the leader", elect),
    other(
        "create-topic",
        "NAME[:PARTITIONS[:REPLICAS]] [replicas=1,2]... [KEY=VALUE]...",
        "Create a topic",
        create_topic,
    ),
    other("delete-topic", "NAME", "Delete a topic", |w| Ok(Command::DeleteTopic(w.topic()?))),
    other("reassign", "TOPIC-P 1,2,3|cancel", "Move a partition to other replicas", reassign),
    other("configure", "TOPIC KEY=VALUE...", "Change a topic's settings", configure),
    other(
        "rule",
        "error CODE|delay TIME|drop|lose-reply [api=] [broker=] [topic=] [group=] [client=] [times=]",
        "Mistreat the requests that match",
        rule::read_rule,
    ),
    other("remove-rule", "ID|all", "Remove a rule, or all", rule::read_removal),
    other("rules", "", "List the rules with their hits", |_| Ok(Command::Rules)),
    other("advance", "TIME", "Move the clocks on, firing every timer on the way", |w| {
        Ok(Command::Advance(w.span()?))
    }),
    other("skip", "TIME", "Age segments, producers, offsets and transactional ids at once", |w| {
        Ok(Command::Skip(w.span()?))
    }),
    other("settle", "", "Advance until fencing, elections and ISR changes have finished", |_| {
        Ok(Command::Settle)
    }),
    other("report", "", "Say what the clients have lost, doubled or skipped, and why", |_| {
        Ok(Command::Report)
    }),
    other("state", "", "Describe the nodes, partitions and replicas", |_| Ok(Command::State)),
    other("partition", "TOPIC-P", "Describe one partition and its replicas", |w| {
        Ok(Command::Partition(w.next()?))
    }),
    other(
        "records",
        "TOPIC [partition=] [from=] [limit=] [broker=]",
        "List a topic's records",
        records::read_query,
    ),
    other("groups", "", "Describe the groups, with their members and lag", |_| Ok(Command::Groups)),
    other("group", "GROUP", "Describe one group", |w| Ok(Command::Group(w.word()?.into()))),
    other("requests", "[limit=]", "List the latest requests", |w| {
        Ok(Command::Requests(w.options(&["limit"])?.first().map(|(_, limit)| number(limit)).transpose()?))
    }),
    other(
        "seed",
        "TOPIC-P [acks=1] [[key=KEY] VALUE]...",
        "Write records to a partition",
        records::read_seed,
    ),
    other("wait", "CONDITION [within=TIME]", "Wait until the condition holds", wait::read_wait),
];

impl NodeAction {
    pub(super) fn verb(self) -> &'static str {
        let usage = USAGE.iter().find(|usage| matches!(usage.read, Read::Node(action) if action == self));
        usage.expect("every action has a verb").verb
    }
}

#[derive(Debug)]
pub(super) struct Words<'a>(pub(super) std::vec::IntoIter<&'a str>);

impl<'a> Words<'a> {
    pub(super) fn word(&mut self) -> Result<&'a str, String> {
        self.0.next().ok_or_else(|| "an argument is missing".into())
    }

    pub(super) fn next<T: FromStr<Err = String>>(&mut self) -> Result<T, String> {
        self.word()?.parse()
    }

    pub(super) fn topic(&mut self) -> Result<TopicName, String> {
        let name = self.word()?;
        TopicName::check(name).map(|()| name.into())
    }

    pub(super) fn span(&mut self) -> Result<Duration, String> {
        let word = self.word()?;
        humantime::parse_duration(word).map_err(|_| format!("{word:?} is not a time like 250ms, 30s or 7d"))
    }

    /// All the rest, as `KEY=VALUE`.
    fn pairs(&mut self) -> Result<Vec<(String, String)>, String> {
        let pair = |word: &str| word.split_once('=').map(|(key, value)| (key.into(), value.into()));
        self.0.by_ref().map(|word| pair(word).ok_or_else(|| format!("{word:?} is not KEY=VALUE"))).collect()
    }

    /// All the rest, as `KEY=VALUE` with each key one of `known`, and at most once.
    pub(super) fn options(&mut self, known: &[&str]) -> Result<Vec<(String, String)>, String> {
        let pairs = self.pairs()?;
        for (place, (key, _)) in pairs.iter().enumerate() {
            if !known.contains(&key.as_str()) {
                return Err(format!("{key:?} is not one of {}", known.join(", ")));
            } else if pairs[..place].iter().any(|(earlier, _)| earlier == key) {
                return Err(format!("{key} is given twice"));
            }
        }
        Ok(pairs)
    }
}

pub(super) fn number<T: FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("{word:?} is not a whole number"))
}

fn elect(words: &mut Words<'_>) -> Result<Command, String> {
    let (partition, broker) = (words.next()?, words.next()?);
    match words.0.next() {
        flag @ (None | Some("--unclean")) => {
            Ok(Command::Elect { partition, broker, unclean: flag.is_some() })
        }
        Some(word) => Err(format!("{word:?} is not --unclean")),
    }
}

fn create_topic(words: &mut Words<'_>) -> Result<Command, String> {
    let mut topic: TopicSpec = words.next()?;
    for (key, value) in words.pairs()? {
        match key.as_str() {
            "replicas" => topic.assignment.push(node_ids(&value)?),
            _ => topic.configs.push((key, value)),
        }
    }
    Ok(Command::CreateTopic(topic))
}

fn reassign(words: &mut Words<'_>) -> Result<Command, String> {
    let (partition, replicas) = (words.next()?, words.word()?);
    Ok(Command::Reassign(partition, (replicas != "cancel").then(|| node_ids(replicas)).transpose()?))
}

fn configure(words: &mut Words<'_>) -> Result<Command, String> {
    match (words.topic()?, words.pairs()?) {
        (_, configs) if configs.is_empty() => Err("no setting is given".into()),
        (topic, configs) => Ok(Command::Configure(topic, configs)),
    }
}

fn node_id(word: &str) -> Option<NodeId> {
    word.strip_prefix(['b', 'c']).unwrap_or(word).parse().ok().map(NodeId)
}

pub(super) fn node_ids(list: &str) -> Result<Vec<NodeId>, String> {
    list.split(',')
        .map(|word| node_id(word).ok_or_else(|| format!("{word:?} is not a broker's id")))
        .collect()
}

impl FromStr for Target {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        if let Some(group) = word.strip_prefix("coordinator:") {
            return Ok(Self::CoordinatorOf(group.into()));
        }
        match (word, word.strip_prefix("leader:")) {
            ("controller", _) => Ok(Self::ActiveController),
            (_, Some(partition)) => partition.parse().map(Self::LeaderOf),
            _ => node_id(word).map(Self::Node).ok_or_else(|| {
                format!(
                    "{word:?} is not a node: write an id, controller, leader:TOPIC-P or coordinator:GROUP"
                )
            }),
        }
    }
}

impl FromStr for Command {
    type Err = CommandError;

    fn from_str(line: &str) -> Result<Self, CommandError> {
        let words = words::split(line).map_err(CommandError::Malformed)?;
        let mut words = Words(Vec::from_iter(words.iter().map(String::as_str)).into_iter());
        let verb = words.0.next().unwrap_or_default();
        let usage = USAGE.iter().find(|usage| usage.verb == verb).ok_or_else(|| {
            let nearest = nearest(verb, USAGE.iter().map(|usage| usage.verb)).unwrap_or_default();
            CommandError::Malformed(format!("unknown command {verb:?}; the nearest is {nearest}"))
        })?;
        let command = match usage.read {
            Read::Node(action) => words.next().map(|node| Self::Node(action, node)),
            Read::With(read) => read(&mut words),
        };
        let command = command.and_then(|command| match words.0.next() {
            Some(extra) => Err(format!("{extra:?} is one word too many")),
            None => Ok(command),
        });
        command.map_err(|reason| {
            CommandError::Malformed(format!("{reason} (usage: {})", [verb, usage.arguments].join(" ").trim()))
        })
    }
}

impl TryFrom<String> for Command {
    type Error = CommandError;

    fn try_from(line: String) -> Result<Self, CommandError> {
        line.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_displays_as_the_line_that_it_was_read_from() {
        for line in [
            "power-cut 2",
            "kill leader:my-orders-0",
            "cut 1 controller",
            "delay 1 2 1s500ms",
            "hold-next 1 controller alter-partition",
            "deliver 2 1",
            "elect orders-0 3 --unclean",
            "create-topic orders::2 retention.ms=5",
            "create-topic orders replicas=1,2 replicas=2,3",
            "reassign orders-0 cancel",
            "configure orders cleanup.policy=compact,delete",
            "advance 1m30s",
            "hold-back fetch-reply 2s from=1 to=controller times=1",
            "skew-clock 2 wall=-5s speed=110%",
            "rule error NOT_COORDINATOR api=JoinGroup broker=2 group=\"my group\" client=app times=3",
            "rule delay 2s topic=orders",
            "remove-rule all",
            "kill coordinator:\"my group\"",
            "skip 7days",
            "records orders partition=1 from=5 limit=2 broker=leader:orders-0",
            r#"seed orders-0 acks=1 tea "green tea" "" key=a null value=null key-hex=ff value=key=b"#,
            "wait committed billing orders-0 7 within=2s",
            "wait leader orders-0 any",
        ] {
            assert_eq!(line.parse::<Command>().unwrap().to_string(), line);
        }
    }

    #[test]
    fn an_error_names_the_word() {
        for (line, word) in [
            ("kil 1", "nearest is kill"),
            ("kill one", "\"one\""),
            ("heal 1", "\"1\""),
            ("advance 5", "\"5\""),
        ] {
            assert!(line.parse::<Command>().unwrap_err().to_string().contains(word), "{line}");
        }
    }
}
