//! Faults that are aimed at one request, and the `on` command that waits for that request.

use std::time::Duration;

use mootlog_protocol::rule::{Kind, profile};
use mootlog_report::trace::Exchange;

use super::rule::api_named;
use super::{BadCertificate, RuleAction};
use crate::line::{Argument, Syntax, Word, Words};

/// A fault for the moment at which a client sends a certain request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct On {
    /// The request.
    pub site: Site,
    /// What happens then.
    pub injection: Injection,
}

crate::arguments!(On: site, injection);

/// Names a request by what it is and not by its time, so that it means the same in another run.
///
/// In a name, `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// The API's name, or [`Site::START`].
    pub api: String,
    /// Only from this `client.id`.
    pub client: Option<String>,
    /// Only about this topic.
    pub topic: Option<String>,
    /// Only about this group.
    pub group: Option<String>,
    /// Only about this transactional id.
    pub transactional_id: Option<String>,
    /// Which of the requests that match, from 1. The n-th Fetch is the first after n - 1 have returned records.
    pub nth: Option<u64>,
    /// Whether to count only from when the `on` before this one fired.
    pub after_previous: bool,
    /// In a script, the ordinal of a cluster that the program starts itself.
    pub cluster: Option<u64>,
}

crate::arguments!(
    Site: api, client = "client", topic = "topic", group = "group", transactional_id = "txn", nth = "nth",
    after_previous = "after-previous", cluster = "cluster"; Site::check
);

impl Site {
    /// In place of an API: at once, which in a script is before the program's first request.
    pub const START: &str = "start";

    /// Whether the requests of an API go to a partition's leader, so that their topic tells them apart.
    #[doc(hidden)]
    pub fn is_for_leader(api: &str) -> bool {
        ["Produce", "Fetch", "ShareFetch", "ShareAcknowledge", "ListOffsets", "OffsetForLeaderEpoch"]
            .contains(&api)
    }

    /// Whether a request is one of those that it counts.
    pub fn matches(&self, request: &Exchange) -> bool {
        let any = |pattern: &Option<String>, names: &[String]| {
            pattern.as_ref().is_none_or(|pattern| names.iter().any(|name| is_match(pattern, name)))
        };
        self.api == request.api
            && any(&self.client, std::slice::from_ref(&request.client))
            && any(&self.topic, &request.topics)
            && any(&self.group, request.group.as_slice())
            && any(&self.transactional_id, request.transactional_id.as_slice())
    }

    /// Whether its topic, if it has one, stands for this one.
    pub(crate) fn covers_topic(&self, name: &str) -> bool {
        self.topic.as_ref().is_none_or(|pattern| is_match(pattern, name))
    }

    /// Refuses what no request could match, and spells the API as Kafka does.
    pub(crate) fn check(&mut self) -> Result<(), String> {
        if self.api.eq_ignore_ascii_case(Self::START) {
            self.api = Self::START.into();
            let bare = Self { api: self.api.clone(), cluster: self.cluster, ..Self::default() };
            return if *self == bare {
                Ok(())
            } else {
                Err("the start is no request, so it takes no filter".into())
            };
        }
        let api = api_named(&self.api)?;
        self.api = api.name.into();
        let names = profile(api.key).map_or(&[][..], |profile| profile.names);
        for (filter, kind, word) in [
            (&self.topic, Kind::Topic, "topic"),
            (&self.group, Kind::Group, "group"),
            (&self.transactional_id, Kind::Transaction, "transactional id"),
        ] {
            if filter.is_some() && !names.contains(&kind) {
                return Err(format!("{} requests cannot be selected by {word}", api.name));
            }
        }
        if self.nth == Some(0) { Err("nth counts from 1".into()) } else { Ok(()) }
    }
}

fn is_match(pattern: &str, name: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

/// A fault that takes its broker, partition, group or transaction from a request. Most heal by themselves.
///
/// One that has no length lasts for some tenths of a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Injection {
    /// A rule for this client's requests of this API.
    Request(RuleAction, Extent),
    /// The next request of this API, from any client, loses its reply.
    LoseNextReply,
    /// The client's connections are closed.
    Disconnect,
    /// Another broker takes over the partition or the coordinator, and a third after it if true.
    MoveLeader(bool),
    /// The followers lag, and one of them is elected.
    ElectLagging,
    /// The followers lag, and the leader is killed.
    KillAhead,
    /// Brokers are killed and started again.
    Kill(Outage),
    /// Brokers are shut down and started again.
    Stop(Outage),
    /// Brokers are frozen.
    Pause(Outage),
    /// The broker is cut off from the other nodes until it is fenced, and for this much longer.
    Isolate(Option<Duration>),
    /// A follower stops fetching.
    Lag(Option<Duration>),
    /// The link between the leader and a follower is cut.
    CutLink(Option<Duration>),
    /// The leader is replaced and does not hear of it.
    StaleLeader(Option<Duration>),
    /// The active controller is killed and started again.
    KillController,
    /// Each broker in turn is shut down and started again.
    RollingRestart,
    /// Each broker in turn starts again as the newest release, and then the features are raised.
    RollingUpgrade,
    /// The broker is killed and stays down.
    StayDown,
    /// The broker restarts at a new address.
    MoveBroker,
    /// A broker is added, and this one is removed.
    ReplaceBroker,
    /// The group rebalances.
    Rebalance,
    /// Another member joins the group, and leaves after this long.
    AddMember(Duration),
    /// The client's members are removed from their groups.
    Evict,
    /// The transaction times out.
    ExpireTransaction,
    /// Segments roll, and compaction runs.
    Compact,
    /// Partitions forget their idle producers.
    ExpireProducers,
    /// The application is killed, before the request is carried out or, if true, after.
    KillApp(bool),
    /// The application is frozen and loses its partitions, to a second copy if true.
    PauseApp(Duration, bool),
    /// A second copy of the application starts.
    DoubleApp,
    /// The user's logins expire.
    ExpireSession,
    /// The user loses its rights on the request's topic, group or transactional id.
    Revoke(Option<Duration>),
    /// The user's password changes, and the client's connections are closed.
    RotatePassword(Option<Duration>),
    /// Brokers show a bad certificate, and the client's connections are closed.
    ServeCertificate(BadCertificate, Option<Duration>),
    /// A replica that is out of sync is elected.
    ElectUnclean,
    /// Every replica loses power.
    PowerCut,
    /// The partition's records are deleted, as by retention.
    DeleteRecords,
    /// The topic is deleted and created again.
    RecreateTopic,
    /// Every broker comes back with an empty disk.
    WipeAll,
    /// Each broker in turn is replaced by a new one, so that no address of the bootstrap list is left.
    ReplaceAll,
}

/// How far an injected rule reaches. By default it acts on one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// On so many requests.
    pub times: Option<u64>,
    /// For so long.
    pub lasts: Option<Duration>,
    /// Only on the request's first partition.
    pub one_partition: bool,
}

crate::arguments!(Extent: times = "times", lasts = "for", one_partition = "one-partition");

/// Which brokers are out, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outage {
    /// By default, the one that got the request.
    pub brokers: Option<Brokers>,
    /// Whether the request is carried out and replicated first, though never answered.
    pub after_storing: bool,
    /// How long.
    pub lasts: Option<Duration>,
}

crate::arguments!(Outage: brokers = "brokers", after_storing = "after-storing", lasts = "for");

/// The brokers of an [`Outage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brokers {
    /// The partition's leader or one of its followers.
    AnyReplica,
    /// Every one.
    All,
}

impl Word for Brokers {
    fn read(word: &str) -> Result<Self, String> {
        let found = [Self::AnyReplica, Self::All].into_iter().find(|it| it.write() == word);
        found.ok_or_else(|| format!("{word:?} is not all or any-replica"))
    }

    fn write(&self) -> String {
        match self {
            Self::AnyReplica => "any-replica".into(),
            Self::All => "all".into(),
        }
    }
}

crate::syntax! {
    Injection;
    "error" "CODE [times=N] [for=TIME] [one-partition]" "The request is refused with this error":
        code, extent => Request(RuleAction::Error(code), extent);
    "drop" "[times=N] [for=TIME]" "The connection closes before the request is carried out":
        extent => Request(RuleAction::Drop, extent);
    "lose-reply" "[times=N] [for=TIME]" "The request is carried out, and the connection closes in place of the reply":
        extent => Request(RuleAction::LoseReply, extent);
    "no-reply" "" "The request is carried out and never answered": extent => Request(RuleAction::NoReply, extent);
    "delay" "TIME" "The request is carried out late": span, extent => Request(RuleAction::Delay(span), extent);
    "throttle" "TIME" "The client is throttled": span, extent => Request(RuleAction::Throttle(span), extent);
    "lose-next-reply" "" "The next request of this API, from any client, loses its reply": => LoseNextReply;
    "disconnect" "" "All of the client's connections close": => Disconnect;
    "move-leader" "[twice]" "Another broker takes over the partition or the coordinator": twice = "twice" => MoveLeader(twice);
    "elect-lagging" "" "The followers lag for a few writes, and one of them is elected": => ElectLagging;
    "kill-ahead" "" "The followers lag for a few writes, and the leader is killed": => KillAhead;
    "kill" "[brokers=all|any-replica] [after-storing] [for=TIME]" "Brokers crash, and start again": outage => Kill(outage);
    "stop" "[brokers=all|any-replica] [for=TIME]" "Brokers shut down, and start again": outage => Stop(outage);
    "pause" "[brokers=all|any-replica] [for=TIME]" "Brokers freeze": outage => Pause(outage);
    "isolate" "[for=TIME]" "The broker is cut off from the other nodes until after it is fenced": span = "for" => Isolate(span);
    "lag" "[for=TIME]" "A follower stops fetching": span = "for" => Lag(span);
    "cut-link" "[for=TIME]" "The link between the leader and a follower is cut": span = "for" => CutLink(span);
    "stale-leader" "[for=TIME]" "The leader is replaced and does not hear of it": span = "for" => StaleLeader(span);
    "kill-controller" "" "The active controller crashes, if there are at least three": => KillController;
    "rolling-restart" "" "Each broker in turn shuts down and starts again": => RollingRestart;
    "rolling-upgrade" "" "Each broker in turn starts again as Kafka 4.1, and then the features are raised": => RollingUpgrade;
    "stay-down" "" "The broker crashes and stays down, if every partition keeps its minimum ISR": => StayDown;
    "move-broker" "" "The broker restarts at a new address": => MoveBroker;
    "replace-broker" "" "A new broker takes over this one's replicas, and this one is removed": => ReplaceBroker;
    "rebalance" "" "The group rebalances": => Rebalance;
    "add-member" "TIME" "Another consumer joins the group for this long": span => AddMember(span);
    "evict" "" "The group's members are removed, as when their sessions run out": => Evict;
    "expire-transaction" "" "The transaction times out": => ExpireTransaction;
    "compact" "" "Segments roll, and compaction runs": => Compact;
    "expire-producers" "" "Partitions forget their idle producers": => ExpireProducers;
    "kill-app" "[after-storing]" "The application is killed and restarted": after = "after-storing" => KillApp(after);
    "pause-app" "TIME [with-copy]" "The application freezes and loses its partitions":
        span, copy = "with-copy" => PauseApp(span, copy);
    "double-app" "" "A second copy of the application starts": => DoubleApp;
    "expire-session" "" "The user's logins expire": => ExpireSession;
    "revoke" "[for=TIME]" "The user loses its rights on what the request names": span = "for" => Revoke(span);
    "rotate-password" "[for=TIME]" "The user's password changes, and its client must log in again": span = "for" => RotatePassword(span);
    "serve-certificate" "expired|wrong-name|untrusted [for=TIME]" "The client must connect again, and meets a bad certificate":
        flaw, span = "for" => ServeCertificate(flaw, span);
    "elect-unclean" "" "A replica that is out of sync is elected": => ElectUnclean;
    "power-cut" "" "Every replica of the partition loses power": => PowerCut;
    "delete-records" "" "Retention deletes all that the partition holds": => DeleteRecords;
    "recreate-topic" "" "The topic is deleted and created again": => RecreateTopic;
    "wipe-all" "" "Every broker is replaced by one with an empty disk": => WipeAll;
    "replace-all" "" "Each broker in turn is replaced by a new one, at a new address": => ReplaceAll;
}

impl Argument for Injection {
    fn take(words: &mut Words) -> Result<Self, String> {
        Self::take_verb(words)
    }

    fn put(&self, line: &mut Vec<String>) {
        line.extend(self.words());
    }
}

impl Injection {
    /// What happens, in a sentence without its full stop.
    pub fn summary(&self) -> &'static str {
        Self::usage().find(|usage| usage.verb == self.verb()).map_or("", |usage| usage.summary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Command;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_does() {
        for (pattern, name) in [("a", "a"), ("*", ""), ("a-*", "a-1"), ("*-b-*-d", "a-b-c-d"), ("a*a", "aa")]
        {
            assert!(is_match(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a", "ab"), ("a-*", "b-a-1"), ("a*a", "a"), ("*b*b*", "abc"), ("a?", "ab")] {
            assert!(!is_match(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn a_site_that_no_request_can_match_is_refused() {
        for (line, why) in [
            ("on Produse drop", "nearest is Produce"),
            ("on Produce nth=0 drop", "from 1"),
            ("on Produce group=g drop", "by group"),
            ("on start nth=2 kill", "no filter"),
            ("on Produce explode", "rolling-restart"),
        ] {
            assert!(line.parse::<Command>().unwrap_err().to_string().contains(why), "{line}");
        }
    }
}
