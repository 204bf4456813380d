//! Records that a share group's member accepted in vain.
//!
//! A broker cannot see whether an application heard of the failure. So it counts only if the client left before the
//! records were finished, or if it had itself let their lock expire. A client that polls on gets them again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, Offset};
use mootlog_broker::{Cause, Unlocked};
use mootlog_coordinator::share::{DeliveryState, ShareKey};

use super::Detector;
use crate::verdict::evidence::{
    Acceptance, Ask, Context, ENTRY_BYTES, Event, Exchange, Failure, Offsets, Reply, Role,
};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Debug, Default)]
pub(super) struct Unacknowledged {
    /// The offsets that each group is done with.
    finished: BTreeMap<ShareKey, Offsets>,
    /// The offsets whose locks a member let expire, with the time on the clients' clock at which the first was taken.
    expired: BTreeMap<(ShareKey, Arc<str>), (Offsets, MonoTime)>,
    /// By whether the lock had expired, and by `client.id`.
    failed: BTreeMap<(ShareKey, bool, StrBytes), Failed>,
}

#[derive(Debug)]
struct Failed {
    first: Failure,
    api: &'static str,
    records: Offsets,
}

impl Detector for Unacknowledged {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Unlocked(unlocked) => self.unlocked(cx, unlocked),
            Event::Answered(exchange @ Exchange { ask: Ask::Share { group, member, accepts }, .. }) => {
                for accept in accepts.iter().filter(|it| !exchange.is_carried_out(it.reply)) {
                    let key = ShareKey { group: group.as_str().into(), partition: accept.partition };
                    self.refused(cx, exchange, (key, member.as_str().into()), accept);
                }
            }
            // A process that is killed cannot wait for its records to come again.
            Event::Stopped(stop) => self
                .failed
                .retain(|(_, was_late, _), it| *was_late || !stop.strikes(it.first.client.connection)),
            _ => {}
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let late = self.failed.iter().filter(|((_, was_late, _), _)| *was_late);
        let findings = late.filter_map(|((key, ..), failed)| {
            let sequel =
                "their lock had expired with no fault to explain it, so the group processes them twice";
            let prevention =
                "acknowledge or renew within share.record.lock.duration.ms, or fetch fewer records at once";
            failed.judge(cx, key, &failed.records, (sequel, prevention))
        });
        findings.collect()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let has_left = |it: &Failed| cx.connections.of(&it.first.client, Role::Consumer).next().is_none();
        let left = self.failed.iter().filter(|((_, was_late, _), it)| !was_late && has_left(it));
        let findings = left.filter_map(|((key, ..), failed)| {
            let sequel = "the client left before they were acknowledged again, so the group will deliver them once more";
            let prevention = "check what commitSync returns, or set an acknowledgement callback, and poll on until each record is confirmed";
            failed.judge(cx, key, &self.unfinished(cx, key, &failed.records), (sequel, prevention))
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        let finished = self.finished.iter().map(|(key, it)| key.group.len() + it.bytes());
        let expired = self.expired.iter().map(|((key, _), (it, _))| key.group.len() + it.bytes());
        let failed =
            self.failed.iter().map(|((key, ..), it)| key.group.len() + it.first.bytes() + it.records.bytes());
        finished.chain(expired).chain(failed).map(|bytes| ENTRY_BYTES + bytes).sum()
    }
}

impl Unacknowledged {
    /// Those of `records` that the group will still deliver.
    fn unfinished(&self, cx: Context<'_>, key: &ShareKey, records: &Offsets) -> Offsets {
        let Some(log) = cx.cluster.leader(key.partition).map(|it| it.log()) else {
            return Offsets::default();
        };
        let (start, end) = (log.start_offset(), log.end_offset());
        // An outcome can be stored although its leader died before it heard of that.
        let stored = cx.cluster.brokers().into_iter().find_map(|broker| broker.share_state(key));
        let open = stored.map_or_else(
            || Offsets::from_iter(std::iter::once(start..end)),
            |it| it.unfinished(start, end).collect(),
        );
        let left = Offsets::from_iter(open.iter().flat_map(|run| records.within(run)));
        left.without(self.finished.get(key).into_iter().flat_map(Offsets::iter))
    }

    fn unlocked(&mut self, cx: Context<'_>, unlocked: &Unlocked) {
        let Unlocked { key, offsets, holder, cause, state, .. } = unlocked;
        if *state != DeliveryState::Available {
            self.finished.entry(key.clone()).or_default().insert(offsets.clone());
        }
        if *cause == Cause::LockExpired {
            let taken =
                MonoTime::ZERO + (cx.client_time() - MonoTime::ZERO).saturating_sub(holder.lock_duration);
            let expired = self.expired.entry((key.clone(), holder.member.clone())).or_default();
            // A disturbance excuses the locks before it, and must not excuse those after it.
            if expired.0.is_empty() || cx.disturbances.any_since(expired.1) {
                *expired = (Offsets::default(), taken);
            }
            expired.0.insert(offsets.clone());
        }
    }

    fn refused(
        &mut self,
        cx: Context<'_>,
        exchange: &Exchange,
        member: (ShareKey, Arc<str>),
        accept: &Acceptance,
    ) {
        let Acceptance { partition, offsets, reply } = accept;
        let Some(log) = cx.cluster.leader(*partition).map(|it| it.log()) else { return };
        let offsets = offsets.start.max(log.start_offset())..offsets.end.min(log.end_offset());
        let expired = self.expired.get(&member).filter(|(_, taken)| {
            *reply == Reply::Error(ErrorCode::INVALID_RECORD_STATE) && !cx.disturbances.any_since(*taken)
        });
        let late: Vec<Range<Offset>> = expired
            .filter(|_| !offsets.is_empty())
            .into_iter()
            .flat_map(|(it, _)| it.within(offsets.clone()))
            .collect();
        let was_late = !late.is_empty();
        let failed =
            self.failed.entry((member.0, was_late, exchange.client.name.clone())).or_insert_with(|| Failed {
                first: cx.failure_of_lock(exchange, *partition, *reply),
                api: exchange.api,
                records: Offsets::default(),
            });
        if was_late { late } else { vec![offsets] }.into_iter().for_each(|it| failed.records.insert(it));
    }
}

impl Failed {
    fn judge(
        &self,
        cx: Context<'_>,
        key: &ShareKey,
        records: &Offsets,
        (sequel, prevention): (&str, &str),
    ) -> Option<Finding> {
        let Failure { client, reply, faults, at, .. } = &self.first;
        let evidence = format!(
            "it accepted them for share group {:?}, but its {} {reply}; {sequel}",
            key.group, self.api
        );
        let finding = cx.finding(FindingKind::Unacknowledged, client, key.partition, *at).about(records)?;
        Some(finding.explained(evidence, faults, prevention))
    }
}
