//! The commands, as methods. A node is named by its id, or by a [`Target`].

use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicPartition};
use mootlog_world::{
    Access, BadCertificate, Command, CommandReply, FeatureLevels, NodeAction, NodeState, RuleId, SeedRecords,
    Target, TopicSpec, Wait,
};

use super::Cluster;
use crate::{Error, Release};

/// A method for a command that is over when it returns.
macro_rules! at_once {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*) => $command:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($argument: $type),*) -> Result<(), Error> {
            self.command($command).map(drop)
        }
    )*};
}

/// A method and its async twin, for a command that may have to wait.
macro_rules! waiting {
    ($($(#[$doc:meta])* $name:ident / $twin:ident($($argument:ident: $type:ty),*) => $command:expr;)*) => {$(
        at_once! { $(#[$doc])* $name($($argument: $type),*) => $command; }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), without blocking the thread.")]
        pub async fn $twin(&self, $($argument: $type),*) -> Result<(), Error> {
            self.command_async($command).await.map(drop)
        }
    )*};
}

impl Cluster {
    /// Ends every fault of a node or a link, starts what is down, and settles. Rules and skewed clocks stay.
    pub fn recover(&self) -> Result<(), Error> {
        super::wait(self.recover_async())
    }

    /// [`recover`](Self::recover), without blocking the thread.
    pub async fn recover_async(&self) -> Result<(), Error> {
        let repairs = self.hub.lock().world()?.repairs();
        let mut outcome = Ok(());
        for command in repairs.into_iter().chain([Command::Settle]) {
            outcome = outcome.and(self.command_async(command).await.map(drop));
        }
        outcome
    }

    /// Starts one more broker, and returns its id and address. No partition moves to it unasked.
    pub fn add_broker(&self) -> Result<NodeState, Error> {
        match self.command(Command::AddBroker(None))? {
            CommandReply::Broker(broker) => Ok(*broker),
            other => unreachable!("add-broker answers with a broker, not {other:?}"),
        }
    }

    at_once! {
        /// Crashes a node: its connections are reset, and what it wrote but did not sync survives.
        kill(node: impl Into<Target>) => Command::Node(NodeAction::Kill, node.into());
        /// Crashes a node, and loses what it had not synced.
        power_cut(node: impl Into<Target>) => Command::Node(NodeAction::PowerCut, node.into());
        /// Crashes a broker if it is running, and empties its disk.
        wipe(broker: impl Into<Target>) => Command::Node(NodeAction::Wipe, broker.into());
        /// Starts a node that is down. After a crash, a broker serves only once its old session has run out.
        start(node: impl Into<Target>) => Command::Node(NodeAction::Start, node.into());
        /// Freezes a node: connections are accepted, and input queues.
        pause(node: impl Into<Target>) => Command::Node(NodeAction::Pause, node.into());
        /// Lets a paused node carry on.
        resume(node: impl Into<Target>) => Command::Node(NodeAction::Resume, node.into());
        /// Cuts a node off from the others. Clients still reach it.
        isolate(node: impl Into<Target>) => Command::Node(NodeAction::Isolate, node.into());
        /// Drops every message between two nodes.
        cut(a: impl Into<Target>, b: impl Into<Target>) => Command::Cut(a.into(), b.into());
        /// Makes every message between two nodes take this long.
        delay(a: impl Into<Target>, b: impl Into<Target>, by: Duration) => Command::Delay(a.into(), b.into(), by);
        /// Ends every cut, isolation, delay and hold-back.
        heal() => Command::Heal;
        /// Stops a broker fetching from its leaders, so that its replicas lag.
        hold_replication(broker: impl Into<Target>) => Command::Node(NodeAction::HoldReplication, broker.into());
        /// Stops a broker replaying the metadata log, so that it answers from stale metadata.
        hold_metadata(broker: impl Into<Target>) => Command::Node(NodeAction::HoldMetadata, broker.into());
        /// Ends both holds on a broker.
        release(broker: impl Into<Target>) => Command::Node(NodeAction::Release, broker.into());
        /// Makes a broker's disk take no more bytes. Writes get KAFKA_STORAGE_ERROR, and its followers lag.
        fill_disk(broker: impl Into<Target>) => Command::Node(NodeAction::FillDisk, broker.into());
        /// Makes a broker's disk refuse reads and writes.
        fail_disk(broker: impl Into<Target>) => Command::Node(NodeAction::FailDisk, broker.into());
        /// Makes a broker's disk work again.
        mend_disk(broker: impl Into<Target>) => Command::Node(NodeAction::MendDisk, broker.into());
        /// Removes a request rule.
        remove_rule(id: RuleId) => Command::RemoveRule(Some(id));
        /// Removes every request rule.
        clear_rules() => Command::RemoveRule(None);
        /// Has the members of a classic group join again, or raises the epoch of a consumer or share group.
        rebalance(group: &str) => Command::Rebalance(group.into());
        /// Removes a group's members with this `client.id`, or all, as if their sessions had run out.
        evict(group: &str, client: Option<&str>) => Command::Evict { group: group.into(), client: client.map(Into::into) };
        /// Has one more consumer join a group, hold its share of the partitions unread, and leave after `span`.
        add_member(group: &str, span: Duration) => Command::AddMember { group: group.into(), span };
        /// Aborts the open transaction of a transactional id, as if its timeout had run out.
        expire_transaction(id: &str) => Command::ExpireTransaction(id.into());
        /// Closes the connections of the clients with this `client.id`, or of all.
        disconnect(client: Option<&str>) => Command::Disconnect(client.map(Into::into));
        /// Rolls every written log and runs the cleaner, without making any record older.
        compact() => Command::Compact;
        /// Has every partition forget the producers that have no open transaction in it.
        expire_producers() => Command::ExpireProducers;
        /// Ends the logins of one user, or of all, so that each connection closes at its next request.
        expire_sessions(user: Option<&str>) => Command::Access(Access::ExpireSessions(user.map(Into::into)));
        /// Shows new TLS connections a bad certificate, until [`restore_access`](Self::restore_access).
        serve_certificate(flaw: BadCertificate) => Command::Access(Access::ServeCertificate(flaw));
        /// Moves the cluster's clocks on, firing every timer on the way.
        advance(by: Duration) => Command::Advance(by);
        /// Does at once what this much time would do to segments, producers, committed offsets and transactional ids.
        /// Records that clients write afterwards are as fresh as they are.
        skip(span: Duration) => Command::Skip(span);
    }

    waiting! {
        /// Changes settings of a group, such as `share.auto.offset.reset`. The group need not exist yet.
        configure_group / configure_group_async(group: &str, settings: &[(&str, &str)]) =>
            Command::ConfigureGroup(group.into(), settings.iter().map(|&(key, value)| (key.into(), value.into())).collect());
        /// Shuts a node down in a controlled way, so that a broker first hands over what it leads.
        stop / stop_async(node: impl Into<Target>) => Command::Node(NodeAction::Stop, node.into());
        /// Shuts a broker down in a controlled way, and starts it as another release of Kafka.
        upgrade / upgrade_async(broker: impl Into<Target>, to: Release) => Command::Upgrade(broker.into(), to);
        /// Raises every feature to the level that a new cluster of the brokers' release has.
        finalize_upgrade / finalize_upgrade_async() => Command::FinalizeUpgrade;
        /// Finalises another level of a feature, such as `transaction.version`.
        set_feature / set_feature_async(name: &str, level: i32) => Command::SetFeatures(FeatureLevels(vec![(name.into(), level)]));
        /// Moves a broker's replicas to the others, stops it, and unregisters it. Too few others are an error.
        remove_broker / remove_broker_async(broker: impl Into<Target>) =>
            Command::RemoveBroker { broker: broker.into(), shrink: false };
        /// Restarts a broker at a new address, which [`addresses`](Self::addresses) then lists.
        move_broker / move_broker_async(broker: impl Into<Target>) => Command::MoveBroker(broker.into());
        /// Advances until fencing, elections and ISR changes have finished among the nodes that reach each other.
        settle / settle_async() => Command::Settle;
        /// Makes an in-sync replica the leader.
        elect / elect_async(topic: &str, partition: i32, broker: impl Into<Target>) =>
            Command::Elect { partition: TopicPartition::new(topic, partition), broker: broker.into(), unclean: false };
        /// Makes any replica the leader, even if that loses committed records.
        elect_unclean / elect_unclean_async(topic: &str, partition: i32, broker: impl Into<Target>) =>
            Command::Elect { partition: TopicPartition::new(topic, partition), broker: broker.into(), unclean: true };
        /// Waits until a condition holds. At the deadline, the error says what is still pending.
        wait / wait_async(wait: Wait) => Command::Wait(wait);
        /// Writes records through a partition's leader, and waits until the in-sync replicas have them.
        seed_records / seed_records_async(records: SeedRecords) => Command::Seed(records);
        /// Deletes a partition's records before an offset, and waits until every live replica has.
        delete_records / delete_records_async(topic: &str, partition: i32, before: i64) =>
            Command::DeleteRecords(TopicPartition::new(topic, partition), Some(Offset(before)));
        /// Adds a user, or changes its password.
        set_password / set_password_async(user: &str, password: &str) =>
            Command::Access(Access::SetPassword(user.into(), password.into()));
        /// Gives a user a password that nobody knows, until [`restore_access`](Self::restore_access).
        rotate_password / rotate_password_async(user: &str) => Command::Access(Access::RotatePassword(user.into()));
        /// Allows [rights](crate::Rights) such as `alice read,write topic=orders`.
        grant / grant_async(rights: &str) => Command::Access(Access::Grant(rights.parse()?));
        /// Takes such rights away, until [`restore_access`](Self::restore_access).
        revoke / revoke_async(rights: &str) => Command::Access(Access::Revoke(rights.parse()?));
        /// Undoes every revocation, rotation and bad certificate.
        restore_access / restore_access_async() => Command::Access(Access::Restore);
        /// Creates a topic.
        create_topic / create_topic_async(topic: TopicSpec) => Command::CreateTopic(topic);
        /// Deletes a topic.
        delete_topic / delete_topic_async(topic: &str) => Command::DeleteTopic(topic.into());
        /// Starts moving a partition to other replicas.
        reassign / reassign_async(topic: &str, partition: i32, replicas: &[i32]) =>
            Command::Reassign(TopicPartition::new(topic, partition), Some(replicas.iter().copied().map(NodeId).collect()));
    }
}
