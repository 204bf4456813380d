//! Records that a share group gave up at its delivery limit, with no dead letter to keep them.
//!
//! A rejected record is not among them, since that is its consumer's own decision.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::MonoTime;
use mootlog_broker::{Cause, Unlocked};
use mootlog_coordinator::share::{DeliveryState, ShareKey};

use super::Detector;
use crate::Fault;
use crate::verdict::evidence::{Client, Context, ENTRY_BYTES, Event, Offsets, readable};
use crate::verdict::output::{Finding, FindingKind};

/// By how their last delivery ended, and to which `client.id` it went.
#[derive(Debug, Default)]
pub(super) struct Archived(BTreeMap<(ShareKey, Ending, StrBytes), GivenUp>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Released,
    LockExpired,
    SessionClosed,
}

#[derive(Debug)]
struct GivenUp {
    client: Client,
    records: Offsets,
    deliveries: i16,
    at: MonoTime,
    faults: Vec<Fault>,
    /// Whether anything had disturbed the clients by then.
    was_disturbed: bool,
}

impl Detector for Archived {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        let Event::Unlocked(Unlocked {
            key,
            offsets,
            holder,
            cause,
            state: DeliveryState::Archived,
            delivery_count,
        }) = event
        else {
            return;
        };
        let ending = match cause {
            Cause::Gap | Cause::Accepted | Cause::Rejected => return,
            Cause::Released => Ending::Released,
            Cause::LockExpired => Ending::LockExpired,
            Cause::SessionClosed => Ending::SessionClosed,
        };
        let Some(leader) = cx.cluster.leader(key.partition) else { return };
        let given_up =
            self.0.entry((key.clone(), ending, holder.client.clone())).or_insert_with(|| GivenUp {
                client: Client { name: holder.client.clone(), connection: holder.connection, producer: None },
                records: Offsets::default(),
                deliveries: *delivery_count,
                at: cx.now(),
                faults: if ending == Ending::Released {
                    Vec::new()
                } else {
                    cx.faults(key.partition, MonoTime::ZERO)
                },
                was_disturbed: cx.disturbances.any_since(MonoTime::ZERO),
            });
        readable(leader.log(), offsets.clone()).for_each(|records| given_up.records.insert(records));
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let findings = self.0.iter().filter_map(|((key, ending, _), it)| {
            let (how, prevention) = ending.words();
            let evidence = format!(
                "share group {:?} archived them at its limit of {} deliveries, when {how}; nobody accepted them, and they have no dead letter",
                key.group, it.deliveries
            );
            let finding = cx.finding(FindingKind::Archived, &it.client, key.partition, it.at).about(&it.records)?;
            let unavoidable = *ending == Ending::SessionClosed && it.was_disturbed;
            Some(Finding { unavoidable, ..finding.explained(evidence, &it.faults, prevention) })
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        self.0
            .iter()
            .map(|((key, _, name), it)| ENTRY_BYTES + key.group.len() + name.len() + it.records.bytes())
            .sum()
    }
}

impl Ending {
    /// What happened, and what would have prevented it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Released => (
                "the client released them",
                "set a record aside and reject it before its last delivery, or give the group errors.deadletterqueue.topic.name",
            ),
            Self::LockExpired => (
                "their lock expired",
                "acknowledge or renew within share.record.lock.duration.ms, or fetch fewer records at once",
            ),
            Self::SessionClosed => (
                "the client's session ended",
                "acknowledge each record before closing, and do not let one record crash the consumer",
            ),
        }
    }
}
