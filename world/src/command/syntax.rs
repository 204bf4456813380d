//! How each command is written. Its usage, its parsing and its printing all come from its row here.

use std::str::FromStr;

use mootlog_base::NodeId;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Access, AppAction, Command, CommandError, NodeAction};
use crate::line::{Syntax, Word, Words, version1};

crate::syntax! {
    Command;
    "stop" "NODE" "Shut down in a controlled way": node => Node(NodeAction::Stop, node);
    "kill" "NODE" "Crash; what was written but not synced survives": node => Node(NodeAction::Kill, node);
    "power-cut" "NODE" "Crash, and lose what was not synced": node => Node(NodeAction::PowerCut, node);
    "wipe" "NODE" "Crash if running, and empty the broker's disk": node => Node(NodeAction::Wipe, node);
    "start" "NODE" "Start on what the disk holds": node => Node(NodeAction::Start, node);
    "pause" "NODE" "Freeze; connections are accepted and input queues": node => Node(NodeAction::Pause, node);
    "resume" "NODE" "Carry on after a pause": node => Node(NodeAction::Resume, node);
    "isolate" "NODE" "Cut off from the other nodes; clients still reach it": node => Node(NodeAction::Isolate, node);
    "hold-replication" "NODE" "Stop fetching from leaders": node => Node(NodeAction::HoldReplication, node);
    "hold-metadata" "NODE" "Stop replaying the metadata log, but keep heartbeating": node => Node(NodeAction::HoldMetadata, node);
    "release" "NODE" "End both holds": node => Node(NodeAction::Release, node);
    "fill-disk" "NODE" "Make the broker's disk take no more bytes": node => Node(NodeAction::FillDisk, node);
    "fail-disk" "NODE" "Make the broker's disk refuse reads and writes": node => Node(NodeAction::FailDisk, node);
    "mend-disk" "NODE" "Make the broker's disk work again": node => Node(NodeAction::MendDisk, node);
    "upgrade" "NODE to=RELEASE" "Shut a broker down in a controlled way, and start it as another release of Kafka":
        node, release = "to" => Upgrade(node, release);
    "finalize-upgrade" "" "Raise every feature to the level that a new cluster of the brokers' release has": => FinalizeUpgrade;
    "set-feature" "NAME=LEVEL..." "Finalise other levels of features, such as transaction.version=2": levels => SetFeatures(levels);
    "add-broker" "[id=N]" "Start one more broker, and print its id and address": id = "id" => AddBroker(id);
    "remove-broker" "NODE [--shrink]" "Move a broker's replicas to the others, stop it, and unregister it":
        broker, shrink = "--shrink" => RemoveBroker { broker, shrink };
    "move-broker" "NODE" "Restart a broker at a new address, and print its id and that address": broker => MoveBroker(broker);
    "cut" "NODE NODE" "Drop every message between the two": a, b => Cut(a, b);
    "cut-one-way" "NODE NODE" "Drop every message from the first to the second": from, to => CutOneWay(from, to);
    "delay" "NODE NODE TIME" "Make every message between the two take this long": a, b, span => Delay(a, b, span);
    "hold-next" "NODE NODE KIND"
        "Hold back the next message of a kind, such as fetch or metadata, from the first to the second":
        from, to, kind => HoldNext(from, to, kind);
    "deliver" "NODE NODE" "End hold-next from the first to the second, and send on what it caught": from, to => Deliver(from, to);
    "hold-back" "KIND TIME [from=NODE] [to=NODE] [times=N]"
        "Deliver messages of one kind, such as fetch or alter-partition, only when this time is over":
        hold => HoldBack(hold);
    "skew-clock" "NODE [wall=-5s] [speed=110%]" "Set a node's wall clock off, or its timers' pace":
        node, skew => SkewClock(node, skew);
    "heal" "" "End every cut, isolation, delay and hold-back, and send on what they or hold-next held": => Heal;
    "elect" "TOPIC-P NODE [--unclean]" "Make that replica the leader":
        partition, broker, unclean = "--unclean" => Elect { partition, broker, unclean };
    "create-topic" "NAME[:PARTITIONS[:REPLICAS]] [replicas=1,2]... [KEY=VALUE]..." "Create a topic":
        topic => CreateTopic(topic);
    "delete-topic" "NAME" "Delete a topic": topic => DeleteTopic(topic);
    "reassign" "TOPIC-P 1,2,3|cancel" "Move a partition to other replicas":
        partition, replicas => Reassign(partition, replicas);
    "configure" "TOPIC KEY=VALUE..." "Change a topic's settings": topic, settings => Configure(topic, settings);
    "configure-group" "GROUP KEY=VALUE..." "Change a group's settings, even before it exists":
        group, settings => ConfigureGroup(group, settings);
    "rule" "error CODE|delay TIME|throttle TIME|drop|lose-reply|no-reply [api=] [broker=] [topic=] [partition=] [group=] [txn=] [client=] [nth=] [times=] [for=]"
        "Mistreat the requests that match": rule => AddRule(rule);
    "remove-rule" "ID|all" "Remove a rule, or all": id => RemoveRule(id);
    "rules" "" "List the rules with their hits": => Rules;
    "rebalance" "GROUP" "Make a group rebalance": group => Rebalance(group);
    "evict" "GROUP [client=ID]" "Remove members as if their sessions had run out":
        group, client = "client" => Evict { group, client };
    "add-member" "GROUP TIME" "Have one more consumer hold its share of the partitions for this long":
        group, span => AddMember { group, span };
    "expire-transaction" "ID" "Abort a transaction as if its timeout had run out": id => ExpireTransaction(id);
    "disconnect" "[client=ID]" "Close clients' connections": client = "client" => Disconnect(client);
    "compact" "" "Roll every log and run the cleaner": => Compact;
    "expire-producers" "" "Make partitions forget their idle producers": => ExpireProducers;
    "set-password" "USER PASSWORD" "Add a user, or change its password": user, password => Access(Access::SetPassword(user, password));
    "remove-user" "USER" "Take a user's password away; its open connections stay": user => Access(Access::RemoveUser(user));
    "grant" "USER OPERATIONS [topic=] [group=] [txn=] [cluster] [host=]" "Add ACLs that allow these operations, such as read,write":
        rights => Access(Access::Grant(rights));
    "deny" "USER OPERATIONS [topic=] [group=] [txn=] [cluster] [host=]" "Add ACLs that deny them": rights => Access(Access::Deny(rights));
    "revoke" "USER OPERATIONS [topic=] [group=] [txn=] [cluster] [host=]" "Take these rights away until restore-access":
        rights => Access(Access::Revoke(rights));
    "rotate-password" "USER" "Give a user a password that nobody knows, until restore-access": user => Access(Access::RotatePassword(user));
    "serve-certificate" "expired|wrong-name|untrusted" "Show new TLS connections a bad certificate, until restore-access":
        flaw => Access(Access::ServeCertificate(flaw));
    "restore-access" "" "Undo every revoke, rotate-password and serve-certificate": => Access(Access::Restore);
    "expire-sessions" "[user=USER]" "End logins, so that each connection closes at its next request":
        user = "user" => Access(Access::ExpireSessions(user));
    "quota" "[user=] [client=] [ip=] KEY=VALUE..." "Set client quotas; the name * is the default, and the value none removes":
        quota => Access(Access::Quota(quota));
    "acls" "[--needed]" "List the ACLs, or as kafka-acls commands those that the clients have needed": needed = "--needed" => Acls(needed);
    "on" "API|start [client=] [topic=] [group=] [txn=] [nth=N] [after-previous] [cluster=N] FAULT"
        "When that request comes, stage a fault that is aimed at it": on => On(on);
    "expect" "TOPIC -> TOPIC [exactly-once]" "Have the verdict check that every key of the first topic reaches the second":
        expectation => Expect(expectation);
    "trace" "" "Keep the clients' requests from now on, for the report's JSON": => Trace;
    "advance" "TIME" "Move the clocks on, firing every timer on the way": span => Advance(span);
    "skip" "TIME" "Age segments, producers, offsets and transactional ids at once": span => Skip(span);
    "settle" "" "Advance until fencing, elections and ISR changes have finished": => Settle;
    "report" "" "Say what the clients have lost, doubled or skipped, and why": => Report;
    "reset-report" "" "Forget what the clients have done so far, as between two tests": => ResetReport;
    "state" "" "Describe the nodes, partitions and replicas": => State;
    "partition" "TOPIC-P" "Describe one partition and its replicas": partition => Partition(partition);
    "records" "TOPIC [partition=] [from=] [limit=] [broker=]" "List a topic's records": query => Records(query);
    "groups" "" "Describe the groups, with their members and lag": => Groups;
    "group" "GROUP" "Describe one group": id => Group(id);
    "requests" "[limit=]" "List the latest requests": limit = "limit" => Requests(limit);
    "seed" "TOPIC[-P] [partition=N|key] [acks=1] [[key=KEY] [header=NAME:TEXT]... VALUE]..."
        "Write records to a partition, or each to the partition of its key": records => Seed(records);
    "wait" "CONDITION [within=TIME]" "Wait until the condition holds": wait => Wait(wait);
    "delete-records" "TOPIC-P [before=N]" "Delete the records before an offset, by default the high watermark":
        partition, before = "before" => DeleteRecords(partition, before);
    "kill-app" "" "Crash the application of run --app, which is then started again": => App(AppAction::Kill);
    "pause-app" "TIME" "Freeze that application for this long": span => App(AppAction::Pause(span));
    "double-app" "" "Start a second copy of that application": => App(AppAction::Double);
    "judge" "[strict] [avoidable] [timeout=TIME] [allow=KIND[:CLIENT]]..." "In a script of run, stand for the flags of these names":
        judging => Judge(judging);
}

/// The replicas of a reassignment, or `cancel`.
impl Word for Option<Vec<NodeId>> {
    fn read(word: &str) -> Result<Self, String> {
        (word != "cancel").then(|| Word::read(word)).transpose()
    }

    fn write(&self) -> String {
        self.as_ref().map_or("cancel".into(), Word::write)
    }
}

impl FromStr for Command {
    type Err = CommandError;

    fn from_str(line: &str) -> Result<Self, CommandError> {
        Words::new(line).and_then(Self::from_words).map_err(CommandError::Malformed)
    }
}

impl Serialize for Command {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A stored command was printed and not typed. Every release prints only what the rules of version 1 read back,
/// while the rules for typed lines would take the single quotes off a value that 0.1 printed as `'tea'`.
impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let line = String::deserialize(deserializer)?;
        version1::command(&line).and_then(Self::from_words).map_err(serde::de::Error::custom)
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
            "upgrade leader:orders-0 to=4.1",
            "set-feature metadata.version=27 group.version=1",
            "add-broker id=7",
            "remove-broker leader:orders-0 --shrink",
            "move-broker 2",
            "cut 1 controller",
            "delay 1 2 1s500ms",
            "hold-next 1 controller alter-partition",
            "deliver 2 1",
            "pause-app 12s",
            "judge strict timeout=45s allow=skipped allow=\"doubled:my app\"",
            "elect orders-0 3 --unclean",
            "create-topic orders::2 retention.ms=5",
            "create-topic orders replicas=1,2 replicas=2,3",
            "reassign orders-0 cancel",
            "configure orders cleanup.policy=compact,delete",
            "configure-group workers share.auto.offset.reset=by_duration:PT1H",
            "advance 1m30s",
            "hold-back fetch-reply 2s from=1 to=controller times=1",
            "skew-clock 2 wall=-5s speed=110%",
            "rule error NOT_COORDINATOR api=JoinGroup broker=2 group=\"my group\" client=app times=3",
            "rule delay 2s topic=orders",
            "rule throttle 1s api=Produce topic=orders partition=2 txn=checkout nth=3 times=2 for=5s",
            "evict billing client=app",
            "add-member billing 3s",
            "remove-rule all",
            "set-password alice \"green tea\"",
            "grant \"CN=a b\" read,describeconfigs topic=orders topic=eu-* group=* cluster host=::1",
            "revoke alice all",
            "quota user=* client=app producer_byte_rate=1024 consumer_byte_rate=none",
            "serve-certificate wrong-name",
            "acls --needed",
            "expect orders -> invoices exactly-once",
            "on Produce client=app-* topic=orders nth=3 after-previous error NOT_ENOUGH_REPLICAS for=8s",
            "on start cluster=2 kill brokers=all for=5s",
            "kill coordinator:\"my group\"",
            "skip 7days",
            "records orders partition=1 from=5 limit=2 broker=leader:orders-0",
            r#"seed orders-0 acks=1 tea "green tea" "" key=a null value=null key-hex=ff value=key=b"#,
            r#"seed orders key=a header=trace:1 header="b:c d" header-hex=ff "{\"id\":1}" "'tea'" value=header=a:b"#,
            "seed events-2024 partition=key key=a b",
            "delete-records orders-0 before=5",
            "wait committed billing orders-0 7 within=2s",
            "wait leader orders-0 any",
        ] {
            let command = line.parse::<Command>().unwrap();
            assert_eq!(command.to_string(), line);
            assert_eq!(serde_json::from_value::<Command>(line.into()).unwrap(), command);
        }
    }

    #[test]
    fn an_error_names_the_word() {
        for (line, word) in [
            ("kil 1", "nearest is kill"),
            ("kill one", "\"one\""),
            ("upgrade 1", "to=RELEASE is missing"),
            ("upgrade 1 to=2.8", "3.3, 3.4"),
            ("set-feature transactions.version=2", "nearest is transaction.version"),
            ("heal 1", "\"1\""),
            ("grant alice raed", "one of all, read, write"),
            ("grant alice read topik=a", "nearest is topic"),
            ("grant alice write group=a", "a Group has none"),
            ("set-password alice green tea", "needs quotes"),
            ("deny alice read topic=orders,invoices", "once for each"),
            ("deny alice read topic=*-eu", "once for each"),
            ("deny alice all host=localhost", "an address"),
            ("advance 5", "\"5\""),
            ("rule drop tims=1", "nearest is times"),
            ("rule drop times=1 times=2", "twice"),
            ("seed t-0 tea header=a:b", "no value"),
            ("seed t-0 header=a tea", "NAME:TEXT"),
            ("seed t-0 name=\"bob\"", "single quotes"),
            ("seed t-0 key=user:'7' tea", "single quotes"),
        ] {
            assert!(line.parse::<Command>().unwrap_err().to_string().contains(word), "{line}");
        }
    }
}
