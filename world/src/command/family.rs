//! The families of faults, and which faults of each a real Kafka can meet a request with.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use mootlog_base::ErrorCode;
use mootlog_protocol::rule::{refusal_errors, retriable_errors};
use mootlog_protocol::wire::ServedApi;
use serde::{Deserialize, Serialize};

use super::rule::api_named;
use super::{BadCertificate, Brokers, Extent, Injection, Outage, RuleAction, Site};

/// How long a restarted cluster takes to have its leaders again, which counts towards an outage.
const RECOVERY: Duration = Duration::from_millis(1500);

/// A group of faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Family {
    /// Retriable errors, dropped requests, lost, late and absent replies, and throttling.
    Requests,
    /// Leaders and coordinators that move, outages, restarts, new brokers and addresses, and stale metadata.
    Brokers,
    /// Rebalances, evictions and transactions that time out.
    Groups,
    /// Segments that roll, compaction, and connections and producers that expire.
    Upkeep,
    /// The application is killed, paused or doubled.
    App,
    /// Errors that no retry cures.
    Refusals,
    /// Faults through which Kafka does not promise to keep records, or its clients.
    Lossy,
}

impl Family {
    const ALL: [Self; 7] =
        [Self::Requests, Self::Brokers, Self::Groups, Self::Upkeep, Self::App, Self::Refusals, Self::Lossy];

    /// Its name in `--faults`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Brokers => "brokers",
            Self::Groups => "groups",
            Self::Upkeep => "upkeep",
            Self::App => "app",
            Self::Refusals => "refusals",
            Self::Lossy => "lossy",
        }
    }
}

/// Some families. It is written with commas between them, and `default` and `all` stand for several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Families(u8);

impl Families {
    /// Those that a correct program with Kafka's default timeouts survives.
    pub fn survivable() -> Self {
        Self::from_iter([Family::Requests, Family::Brokers, Family::Groups, Family::Upkeep, Family::App])
    }

    /// Whether it has this one.
    pub fn contains(self, family: Family) -> bool {
        self.0 & 1 << family as u8 != 0
    }

    /// Each that it has.
    pub fn iter(self) -> impl Iterator<Item = Family> {
        Family::ALL.into_iter().filter(move |family| self.contains(*family))
    }

    /// It, less one.
    #[must_use]
    pub fn without(self, family: Family) -> Self {
        self.iter().filter(|it| *it != family).collect()
    }

    /// The faults of these families for a request of `api`, those that most often find a bug first.
    ///
    /// None keeps a partition or a coordinator away for longer than `longest`.
    #[doc(hidden)]
    pub fn injections(self, api: &str, longest: Duration) -> Vec<(Family, Injection)> {
        let mut all = match api_named(api) {
            Ok(api) => at_request(api, longest),
            Err(_) if api == Site::START => at_start(longest),
            Err(_) => Vec::new(),
        };
        all.retain(|(family, _)| self.contains(*family));
        all
    }

    /// Its further fault for a request of `api`, in a cluster that runs a release before the default one.
    #[doc(hidden)]
    pub fn upgrade_injection(self, api: &str) -> Option<(Family, Injection)> {
        (is_work(api) && self.contains(Family::Brokers))
            .then_some((Family::Brokers, Injection::RollingUpgrade))
    }

    /// Its further faults for a request of `api`, in a cluster that is guarded like this.
    #[doc(hidden)]
    pub fn security_injections(
        self,
        api: &str,
        longest: Duration,
        guards: Guards,
    ) -> Vec<(Family, Injection)> {
        let brief = Some(longest.min(Duration::from_secs(1)));
        let offers = [
            (guards.acls, Injection::Revoke(brief)),
            (guards.sasl, Injection::ExpireSession),
            (guards.sasl, Injection::RotatePassword(brief)),
            (guards.tls, Injection::ServeCertificate(BadCertificate::Expired, brief)),
            (guards.tls, Injection::ServeCertificate(BadCertificate::WrongName, brief)),
        ];
        let offers =
            offers.into_iter().filter(|(suits, _)| *suits && is_work(api) && self.contains(Family::Refusals));
        offers.map(|(_, injection)| (Family::Refusals, injection)).collect()
    }
}

/// What stands between a cluster and its clients, and so can turn against them.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guards {
    pub sasl: bool,
    /// With certificates that the cluster has made itself.
    pub tls: bool,
    pub acls: bool,
}

fn is_work(api: &str) -> bool {
    use ApiKey::*;
    api_named(api).is_ok_and(|api| {
        [Produce, Fetch, ShareFetch, ShareAcknowledge, OffsetCommit, EndTxn].contains(&api.key)
    })
}

fn outage(brokers: Option<Brokers>, after_storing: bool, lasts: Duration) -> Outage {
    Outage { brokers, after_storing, lasts: Some(lasts.saturating_sub(RECOVERY).max(lasts / 10)) }
}

fn at_start(longest: Duration) -> Vec<(Family, Injection)> {
    let long = |brokers| outage(brokers, false, longest);
    let all = [Injection::Kill(long(Some(Brokers::All))), Injection::StayDown, Injection::Pause(long(None))];
    all.map(|injection| (Family::Brokers, injection)).into()
}

fn at_request(served: &ServedApi, longest: Duration) -> Vec<(Family, Injection)> {
    use ApiKey::*;
    use Injection::*;
    let api = served.key;
    let is = |apis: &[ApiKey]| apis.contains(&api);
    let (is_write, is_read) = (is(&[Produce]), is(&[Fetch, ShareFetch]));
    let is_commit = is(&[OffsetCommit, TxnOffsetCommit, ShareAcknowledge]);
    let is_member = is(&[JoinGroup, SyncGroup, Heartbeat, ConsumerGroupHeartbeat, ShareGroupHeartbeat]);
    let in_transaction = is(&[AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit, EndTxn]);
    let is_work = is_write || is_read || is_commit || is(&[EndTxn]);
    let has_leader = is_work
        || is_member
        || in_transaction
        || is(&[ListOffsets, OffsetForLeaderEpoch, OffsetFetch, InitProducerId]);
    // An administrator's change cannot be repeated safely, so no client survives the loss of its reply.
    let repeats = has_leader || is(&[ApiVersions, Metadata, FindCoordinator, LeaveGroup]);

    let (brief, half) = (longest.min(Duration::from_secs(1)), longest / 2);
    let once = |action| Request(action, Extent::default());
    let lasting = |action| Request(action, Extent { lasts: Some(longest), ..Extent::default() });
    let errors = retriable_errors(api).iter().map(|code| RuleAction::Error(*code)).filter(|_| repeats);
    let persistent =
        errors.clone().filter(|it| matches!(it, RuleAction::Error(code) if can_last(api, *code)));
    let partly = errors
        .clone()
        .take(1)
        .map(|action| Request(action, Extent { one_partition: true, ..Extent::default() }));
    let everywhere = Some(Brokers::All);

    let mut list = Vec::new();
    let mut offer = |family, suits: bool, injections: &mut dyn Iterator<Item = Injection>| {
        list.extend(injections.filter(|_| suits).map(|injection| (family, injection)));
    };
    macro_rules! offer {
        ($($family:ident if $suits:expr => $injections:expr;)*) => {$(offer(Family::$family, $suits, &mut $injections.into_iter());)*};
    }
    offer! {
        App if is_work => [KillApp(false), KillApp(true)];
        Requests if repeats => [once(RuleAction::LoseReply)];
        Requests if true => persistent.clone().take(1).map(lasting);
        Brokers if is_write => [ElectLagging];
        Groups if is_work || is_member => [Evict];
        Groups if in_transaction || is_write => [ExpireTransaction];
        Brokers if repeats => [Kill(outage(everywhere, false, longest))];
        Groups if is_work || is_member => [Rebalance];
        Requests if true => errors.map(once);
        Brokers if has_leader => [MoveLeader(false)];
        App if is_work => [PauseApp(half, true)];
        Requests if true => [once(RuleAction::Delay(if repeats { longest } else { brief }))];
        Groups if is_work || is_member => [AddMember(half)];
        Requests if repeats => [once(RuleAction::Drop)];
        Brokers if is_write || is_commit => [Lag(Some(half))];
        Brokers if has_leader => [Kill(outage(None, true, longest)), MoveLeader(true)];
        Requests if is_write || is_read || is_commit => partly;
        Lossy if is_write => [ElectUnclean, PowerCut];
        Lossy if is_write || is_read => [Injection::DeleteRecords, RecreateTopic, WipeAll, ReplaceAll];
        Refusals if true => refusal_errors(api).iter().map(|code| once(RuleAction::Error(*code)));
        Brokers if repeats => [StayDown];
        Requests if served.throttles && api != ApiVersions => [once(RuleAction::Throttle(half))];
        Upkeep if is_write || is_read => [Compact, ExpireProducers];
        Upkeep if is_work || is_member => [Disconnect];
        App if is_work => [DoubleApp, PauseApp(half, false)];
        Brokers if is_write => [KillAhead];
        Brokers if has_leader => [Pause(outage(None, false, longest)), StaleLeader(Some(half))];
        Brokers if is_work => [RollingRestart, Isolate(Some(half)), Stop(outage(everywhere, false, half))];
        Brokers if is_write || is_read || is_commit => [MoveBroker, ReplaceBroker];
        Requests if true => persistent.skip(1).take(2).map(lasting);
        // A quota that is only just exceeded throttles every request a little.
        Requests if served.throttles && is_work => [lasting(RuleAction::Throttle(Duration::from_millis(1)))];
        // A client waits for these two as long as a rebalance may take, which is five minutes.
        Requests if repeats && !is(&[JoinGroup, SyncGroup]) => [once(RuleAction::NoReply)];
    }
    list
}

/// Whether Kafka can give this error to one API for seconds on end, while it answers the client's other requests.
///
/// It cannot keep denying that it is the coordinator that FindCoordinator names and that takes the heartbeats.
fn can_last(api: ApiKey, code: ErrorCode) -> bool {
    match code {
        // A coordinator loads a long log, or a transaction is slow to end.
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        | ErrorCode::CONCURRENT_TRANSACTIONS
        | ErrorCode::UNSTABLE_OFFSET_COMMIT => true,
        // Its log has too few replicas in sync, which stops only the requests that write to it.
        ErrorCode::COORDINATOR_NOT_AVAILABLE => !matches!(api, ApiKey::Heartbeat | ApiKey::OffsetFetch),
        // A broker's metadata lags, or a new leader's high watermark, or the followers.
        ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::UNKNOWN_LEADER_EPOCH
        | ErrorCode::OFFSET_NOT_AVAILABLE
        | ErrorCode::LEADER_NOT_AVAILABLE
        | ErrorCode::NOT_ENOUGH_REPLICAS => true,
        _ => false,
    }
}

impl FromIterator<Family> for Families {
    fn from_iter<T: IntoIterator<Item = Family>>(families: T) -> Self {
        Self(families.into_iter().fold(0, |bits, family| bits | 1 << family as u8))
    }
}

impl FromStr for Families {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let named = |word: &str| match word.trim().to_ascii_lowercase().as_str() {
            "default" => Ok(Self::survivable()),
            "all" => Ok(Self::from_iter(Family::ALL)),
            word => (Family::ALL.into_iter().find(|it| it.name() == word).map(|it| Self::from_iter([it])))
                .ok_or_else(|| {
                    format!("{word:?} is not one of {}, default or all", Self::from_iter(Family::ALL))
                }),
        };
        list.split(',').try_fold(Self::default(), |sum, word| Ok(Self(sum.0 | named(word)?.0)))
    }
}

impl fmt::Display for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(Family::name)).join(","))
    }
}
