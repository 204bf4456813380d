//! How long faults last.

use std::time::Duration;

use mootlog_world::{Extent, Injection, Outage, RuleAction};

/// Every client's default timeouts and retries cover a fault that lasts no longer.
const BRIEF: Duration = Duration::from_millis(500);

/// A brief fault of the same kind, if this one keeps a client waiting for long.
pub(super) fn shortened(injection: Injection) -> Option<Injection> {
    use Injection::*;
    let once = |action| Request(action, Extent::default());
    let brief = |outage: Outage| Outage { lasts: None, ..outage };
    match injection {
        Request(RuleAction::NoReply, _) => Some(once(RuleAction::LoseReply)),
        Request(RuleAction::Delay(span), _) => (span > BRIEF).then_some(once(RuleAction::Delay(BRIEF))),
        Request(RuleAction::Throttle(span), _) => (span > BRIEF).then_some(once(RuleAction::Throttle(BRIEF))),
        _ if injection.outage() <= BRIEF => None,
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
