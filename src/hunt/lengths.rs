//! How long faults last.

use std::time::Duration;

use mootlog_world::{Extent, Injection, Outage, RuleAction};

/// Every client's default timeouts and retries cover a fault that lasts no longer.
const BRIEF: Duration = Duration::from_millis(500);

/// How long a fault may keep a client from its work, beyond a fail-over.
pub(super) fn outage(injection: Injection) -> Duration {
    use Injection::*;
    match injection {
        Request(RuleAction::Delay(span) | RuleAction::Throttle(span), extent) => {
            span.max(extent.lasts.unwrap_or_default())
        }
        Request(_, extent) => extent.lasts.unwrap_or_default(),
        Kill(outage) | Stop(outage) | Pause(outage) => outage.lasts.unwrap_or_default(),
        Isolate(span) | Lag(span) | CutLink(span) | StaleLeader(span) => span.unwrap_or_default(),
        AddMember(span) | PauseApp(span, _) => span,
        LoseNextReply | Disconnect | MoveLeader(_) | ElectLagging | KillAhead | KillController
        | RollingRestart | StayDown | Rebalance | Evict | ExpireTransaction | Compact | ExpireProducers
        | KillApp(_) | DoubleApp | ElectUnclean | PowerCut | DeleteRecords | RecreateTopic | WipeAll => {
            Duration::ZERO
        }
    }
}

/// A brief fault of the same kind, if this one keeps a client waiting for long.
pub(super) fn shortened(injection: Injection) -> Option<Injection> {
    use Injection::*;
    let once = |action| Request(action, Extent::default());
    let brief = |outage: Outage| Outage { lasts: None, ..outage };
    match injection {
        Request(RuleAction::NoReply, _) => Some(once(RuleAction::LoseReply)),
        Request(RuleAction::Delay(span), _) => (span > BRIEF).then_some(once(RuleAction::Delay(BRIEF))),
        Request(RuleAction::Throttle(span), _) => (span > BRIEF).then_some(once(RuleAction::Throttle(BRIEF))),
        _ if outage(injection) <= BRIEF => None,
        Request(action, _) => Some(once(action)),
        Kill(outage) => Some(Kill(brief(outage))),
        Stop(outage) => Some(Stop(brief(outage))),
        Pause(outage) => Some(Pause(brief(outage))),
        Isolate(_) => Some(Isolate(None)),
        Lag(_) => Some(Lag(None)),
        CutLink(_) => Some(CutLink(None)),
        StaleLeader(_) => Some(StaleLeader(None)),
        // The others that have a length leave the cluster as it is.
        _ => None,
    }
}
