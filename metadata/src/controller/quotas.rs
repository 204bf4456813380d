//! Sets and removes client quotas.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use mootlog_base::{ApiError, ErrorCode};

use super::Controller;
use super::request::QuotaChange;
use super::response::Outcomes;
use crate::access::{QuotaEntity, QuotaKey};
use crate::record::ClientQuotaRecord;

const MAX_ENTITIES: usize = 1_000_000;

impl Controller {
    /// As in Kafka, an entity that is named twice gets an error, and yet its first change is made.
    pub(super) fn alter_quotas(
        &mut self,
        changes: &[QuotaChange],
        validate_only: bool,
    ) -> Outcomes<QuotaEntity> {
        let mut outcomes = BTreeMap::new();
        for QuotaChange { entity, edits } in changes {
            let outcome = if outcomes.contains_key(entity) {
                Err(format!("the request names {entity} more than once"))
            } else {
                self.check_quotas(entity, edits)
            };
            if outcome.is_ok() && !validate_only {
                let quotas = self.image.access().quotas();
                let changed = edits.iter().filter(|(key, value)| quotas.get(entity, key) != *value);
                self.write(Vec::from_iter(
                    changed.map(|(key, value)| ClientQuotaRecord::new(entity, key, *value)),
                ));
            }
            outcomes.insert(entity.clone(), outcome.map_err(invalid));
        }
        outcomes.into_iter().collect()
    }

    fn check_quotas(&self, entity: &QuotaEntity, edits: &[(String, Option<f64>)]) -> Result<(), String> {
        check_entity(entity)?;
        let mut keys = BTreeSet::new();
        for (key, value) in edits {
            if !keys.insert(key) {
                return Err(format!("the request names {key} more than once"));
            }
            value.iter().try_for_each(|value| check_value(entity, key, *value))?;
        }
        if self.image.access().quotas().count() >= MAX_ENTITIES && edits.iter().any(|(_, it)| it.is_some()) {
            return Err(format!("at most {MAX_ENTITIES} entities have quotas"));
        }
        Ok(())
    }
}

fn invalid(reason: String) -> ApiError {
    ErrorCode::INVALID_REQUEST.because(reason)
}

fn check_entity(entity: &QuotaEntity) -> Result<(), String> {
    for (kind, name) in &entity.0 {
        match (kind.as_str(), name.as_deref()) {
            (_, Some("")) => return Err(format!("the name of the {kind} is empty")),
            (QuotaEntity::USER | QuotaEntity::CLIENT_ID, _) => {}
            (QuotaEntity::IP, _) if entity.0.len() > 1 => return Err("an ip is an entity by itself".into()),
            // Kafka asks the DNS about any other name, which a deterministic cluster cannot.
            (QuotaEntity::IP, Some(name)) if name != "localhost" && name.parse::<IpAddr>().is_err() => {
                return Err(format!("{name} is not an IP address"));
            }
            (QuotaEntity::IP, _) => {}
            _ => return Err(format!("there is no type of entity {kind}")),
        }
    }
    if entity.0.is_empty() { Err("the entity has no user, client-id or ip".into()) } else { Ok(()) }
}

fn check_value(entity: &QuotaEntity, name: &str, value: f64) -> Result<(), String> {
    let is_address = entity.0.contains_key(QuotaEntity::IP);
    let mut keys =
        QuotaKey::ALL.into_iter().filter(|key| (*key == QuotaKey::ConnectionCreationRate) == is_address);
    let most = match keys.find(|key| key.name() == name) {
        None => return Err(format!("{entity} has no quota {name}")),
        Some(_) if value <= 0.0 || value.is_nan() => return Err(format!("{name} must be above 0")),
        Some(QuotaKey::RequestPercentage | QuotaKey::ControllerMutationRate) => return Ok(()),
        Some(QuotaKey::ProducerByteRate | QuotaKey::ConsumerByteRate) => i64::MAX,
        Some(QuotaKey::ConnectionCreationRate) => i32::MAX.into(),
    };
    if value > most as f64 || value.fract() > 1e-6 {
        return Err(format!("{name} must be a whole number up to {most}"));
    }
    Ok(())
}
