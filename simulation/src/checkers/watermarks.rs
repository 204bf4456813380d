//! The high watermark lies within the log. A leader's never falls, and stands still below the minimum ISR.

use std::collections::BTreeSet;

use mootlog_base::NodeId;
use mootlog_world::{Event, World};

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange, ReplicaView};

#[derive(Debug, Default)]
pub(super) struct Watermarks {
    /// The brokers that run a release before 3.7, whose high watermark moves however small the ISR is.
    pub(super) old_brokers: BTreeSet<NodeId>,
}

impl Checker for Watermarks {
    fn name(&self) -> &'static str {
        "watermark-bounds"
    }

    fn event(&mut self, _: &Ledger, world: &World, event: &Event) -> CheckResult {
        if let Event::Node(node, _) = *event {
            self.old_brokers.remove(&node);
            let is_old = world.release_of(node).is_some_and(|it| !it.behaviour().watermark_needs_min_isr);
            self.old_brokers.extend(is_old.then_some(node));
        }
        Ok(())
    }

    fn replica(&mut self, _: &Ledger, change: &ReplicaChange) -> CheckResult {
        let ReplicaView { broker, partition: id, log_start, high_watermark, log_end, .. } = change.after;
        let within = (log_start..=log_end).contains(&high_watermark);
        require!(
            within,
            id,
            "broker {broker} has high watermark {high_watermark} in a log of {log_start}..{log_end}"
        );
        let led_on = |before: &&ReplicaView| {
            before.leading.is_some() && before.leader_epoch == change.after.leader_epoch
        };
        let Some(before) = change.before.as_ref().filter(led_on) else { return Ok(()) };
        let old = before.high_watermark;
        require!(
            old <= high_watermark,
            id,
            "leader {broker} lowered the high watermark from {old} to {high_watermark}"
        );
        // Between two partition epochs that are not neighbours, the ISR may have been larger.
        let is_short = |view: &ReplicaView| view.leading.as_ref().is_some_and(|it| it.isr.len() < it.min_isr);
        let held = !self.old_brokers.contains(&broker)
            && is_short(before)
            && is_short(&change.after)
            && change.after.partition_epoch <= before.partition_epoch.next();
        require!(
            !held || old == high_watermark,
            id,
            "leader {broker} committed {old}..{high_watermark} below the minimum ISR"
        );
        Ok(())
    }
}
