//! Changes the settings that the metadata log holds.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{ApiError, ErrorCode};

use super::request::{ConfigChange, ConfigOp};
use super::response::Outcomes;
use super::{Controller, refuse_duplicates};
use crate::change::MIN_INSYNC_REPLICAS;
use crate::record::{ClearElrRecord, ConfigRecord};
use crate::{ConfigResource, Configs};

/// The longest string that every version of Kafka's protocol can carry back to a client.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

impl Controller {
    pub(super) fn alter_configs(
        &mut self,
        changes: &[ConfigChange],
        validate_only: bool,
    ) -> Outcomes<ConfigResource> {
        let mut alter = |change: &ConfigChange| {
            let configs = self.edited(change)?;
            self.check_configs(&change.resource, &configs)?;
            self.check_min_isr(change, &configs)?;
            self.check_exists(&change.resource)?;
            if !validate_only {
                // A broker's settings are written even if they stay the same, so that brokers reload the files
                // that they name (KAFKA-14136). For the minimum ISR, that clears every ELR.
                let of_brokers =
                    matches!(change.resource, ConfigResource::Broker(_) | ConfigResource::Cluster);
                let edited = change.edits.iter().filter(|_| of_brokers).map(|(key, ..)| key);
                self.write_configs(&change.resource, &configs, &Vec::from_iter(edited));
            }
            Ok(())
        };
        (refuse_duplicates(changes, |change| &change.resource).into_iter())
            .map(|(resource, change)| (resource.clone(), change.and_then(&mut alter)))
            .collect()
    }

    pub(super) fn check_configs(&self, resource: &ConfigResource, configs: &Configs) -> Result<(), ApiError> {
        if let Some((key, _)) = configs.iter().find(|(_, value)| value.len() > MAX_VALUE_BYTES) {
            return Err(
                ErrorCode::INVALID_CONFIG.because(format!("{key} is longer than {MAX_VALUE_BYTES} bytes"))
            );
        }
        self.config.schema.validate(resource, configs)
    }

    /// Makes `new` the settings of `resource`. Those in `forced` get a record even if they do not change.
    pub(super) fn write_configs(&mut self, resource: &ConfigResource, new: &Configs, forced: &[&String]) {
        let old = self.image.configs(resource);
        let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
        let changed: BTreeSet<&String> = changed.chain(forced.iter().copied()).collect();
        let records = Vec::from_iter(
            changed.iter().map(|key| ConfigRecord::new(resource, *key, new.get(*key).cloned())),
        );
        let voids_elr =
            self.image.rules().has_elr && records.iter().any(|record| record.key == MIN_INSYNC_REPLICAS);
        self.write(records);
        if voids_elr && matches!(resource, ConfigResource::Topic(_) | ConfigResource::Cluster) {
            // The cluster's name is empty, which stands for every topic.
            self.write([ClearElrRecord { topic: resource.name() }]);
        }
    }

    /// All the settings that the resource would have after `change`.
    fn edited(&self, change: &ConfigChange) -> Result<Configs, ApiError> {
        let ConfigChange { resource, edits, replaces_all } = change;
        let mut configs = if *replaces_all { Configs::new() } else { self.image.configs(resource).clone() };
        // Kafka's broker makes these two checks of every edit, before its controller tries any.
        for (key, edit) in refuse_duplicates(edits, |(key, ..)| key) {
            if matches!(edit?, (_, op, None) if *op != ConfigOp::Delete) {
                return Err(ErrorCode::INVALID_REQUEST.because(format!("setting {key} has no value")));
            }
        }
        for edit @ (key, ..) in edits {
            match edit {
                (_, ConfigOp::Delete, _) | (_, _, None) => configs.remove(key),
                (_, ConfigOp::Set, Some(value)) => configs.insert(key.clone(), value.clone()),
                (_, op, Some(items)) => {
                    let not_a_list =
                        || ErrorCode::INVALID_CONFIG.because(format!("{key} does not hold a list"));
                    let default = self.config.schema.list_default(resource, key).ok_or_else(not_a_list)?;
                    let list = edit_list(configs.get(key).unwrap_or(&default), *op, items);
                    configs.insert(key.clone(), list)
                }
            };
        }
        Ok(configs)
    }

    /// The controller tracks eligible leader replicas by the minimum ISR, so it must know the one that each
    /// leader applies: no broker may have its own, nor fall back on its static one (KIP-966).
    fn check_min_isr(&self, change: &ConfigChange, configs: &Configs) -> Result<(), ApiError> {
        let refusal = match change.resource {
            _ if !self.image.rules().has_elr => return Ok(()),
            ConfigResource::Broker(_) if change.edits.iter().any(|(key, ..)| key == MIN_INSYNC_REPLICAS) => {
                "cannot be changed for one broker"
            }
            ConfigResource::Cluster if !configs.contains_key(MIN_INSYNC_REPLICAS) => {
                "cannot be removed from the cluster's settings"
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::INVALID_CONFIG
            .because(format!("{MIN_INSYNC_REPLICAS} {refusal} while ELR is enabled")))
    }

    fn check_exists(&self, resource: &ConfigResource) -> Result<(), ApiError> {
        let code = match resource {
            ConfigResource::Topic(name) if name.is_empty() => ErrorCode::INVALID_REQUEST,
            ConfigResource::Topic(name) if self.image.topic_named(name).is_none() => {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            ConfigResource::Broker(id) if self.image.broker(*id).is_none() => {
                ErrorCode::BROKER_ID_NOT_REGISTERED
            }
            _ => return Ok(()),
        };
        Err(code.because(format!("there is no {resource}")))
    }
}

/// As in Kafka, items are compared with the spaces around them, and each one that is subtracted removes one copy.
fn edit_list(list: &str, op: ConfigOp, items: &str) -> String {
    let mut list: Vec<&str> = list.split(',').filter(|item| !item.is_empty()).collect();
    let items = items.trim_end_matches(',').split(',');
    if op == ConfigOp::Append {
        let mut present: BTreeSet<&str> = list.iter().copied().collect();
        list.extend(items.filter(|item| present.insert(item)));
    } else {
        let mut copies = BTreeMap::<&str, isize>::new();
        items.for_each(|item| *copies.entry(item).or_default() += 1);
        list.retain(|item| {
            let unwanted = copies.entry(item).or_default();
            *unwanted -= 1;
            *unwanted < 0
        });
    }
    list.join(",")
}
