//! An unclean election costs committed records only if somebody allowed that, or if the elected disk was hurt.
//!
//! With no ISR and no ELR left, Kafka elects the last known leader unasked. That is harmless after a mere crash.

use std::collections::BTreeSet;

use mootlog_base::TopicName;
use mootlog_metadata::ConfigResource;
use mootlog_world::{Command, Event, World};

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, MetadataChange, ReplicaChange};

const SETTING: &str = "unclean.leader.election.enable";

#[derive(Debug, Default)]
pub(super) struct UnjustifiedLoss {
    /// The topics for which an unclean election was ever enabled or commanded.
    allowed: BTreeSet<TopicName>,
    pub(super) allowed_everywhere: bool,
}

impl Checker for UnjustifiedLoss {
    fn name(&self) -> &'static str {
        "unjustified-loss"
    }

    fn event(&mut self, _: &Ledger, world: &World, event: &Event) -> CheckResult {
        match event {
            Event::Command(Command::Elect { partition, unclean: true, .. }) => {
                self.allowed.insert(partition.topic.clone());
            }
            Event::Node(..) => {
                self.allowed_everywhere |= world.config().settings.given().any(|it| it == (SETTING, "true"));
            }
            _ => {}
        }
        Ok(())
    }

    fn metadata(&mut self, ledger: &Ledger, change: &MetadataChange<'_>) -> CheckResult {
        let enables = |resource: &&ConfigResource| {
            ledger
                .image()
                .configs(resource)
                .get(SETTING)
                .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        for resource in change.delta.configs().filter(enables) {
            match resource {
                ConfigResource::Topic(name) => _ = self.allowed.insert(name.clone()),
                _ => self.allowed_everywhere = true,
            }
        }
        Ok(())
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let (id, broker) = (change.after.partition, change.after.broker);
        if change.forfeited > 0 {
            let allowed = self.allowed_everywhere || self.allowed.contains(&ledger.name_of(id).topic);
            let lost = change.forfeited;
            require!(
                allowed || ledger.hurt.contains(&broker),
                id,
                "broker {broker} was elected without {lost} committed batches"
            );
        }
        Ok(())
    }
}
