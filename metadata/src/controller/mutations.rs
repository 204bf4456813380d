//! `controller_mutation_rate`: a bucket of partitions for each client, which creating and deleting drain (KIP-599).

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, MonoTime};

use super::Controller;
use crate::access::{QuotaEntity, QuotaKey, Requester};

/// From this many buckets on, those that are full again are dropped.
const PRUNED_FROM: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct Mutations {
    buckets: BTreeMap<QuotaEntity, Bucket>,
    /// That of the request under way, if its client has a quota.
    meter: Option<Meter>,
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    /// Below zero it is in debt.
    tokens: f64,
    at: MonoTime,
    full_at: MonoTime,
}

#[derive(Debug)]
struct Meter {
    tokens: f64,
    per_second: f64,
    is_strict: bool,
    throttle: Duration,
}

impl Meter {
    /// How long the bucket takes to fill up to `tokens`.
    fn time_to(&self, tokens: f64) -> Duration {
        Duration::from_millis(((tokens - self.tokens) / self.per_second * 1000.0).round() as u64)
    }
}

impl Controller {
    /// Does `work` at a client's expense, and also returns how long that client is throttled.
    pub(super) fn metered<T>(
        &mut self,
        client: &Requester,
        is_strict: bool,
        now: MonoTime,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (T, Duration) {
        let quota = self.image.access().quotas().of_client(QuotaKey::ControllerMutationRate, client);
        let Some((per_second, entity)) = quota else { return (work(self), Duration::ZERO) };
        let size = per_second * self.config.mutation_window.as_secs_f64();
        let refilled = |it: &Bucket| size.min(it.tokens + per_second * (now - it.at).as_secs_f64());
        let tokens = self.mutations.buckets.get(&entity).map_or(size, refilled);
        self.mutations.meter = Some(Meter { tokens, per_second, is_strict, throttle: Duration::ZERO });
        let outcome = work(self);
        let Mutations { buckets, meter } = &mut self.mutations;
        let meter = meter.take().expect("it was just set");
        if buckets.len() >= PRUNED_FROM {
            buckets.retain(|_, bucket| bucket.full_at > now);
        }
        buckets.insert(entity, Bucket { tokens: meter.tokens, at: now, full_at: now + meter.time_to(size) });
        (outcome, meter.throttle)
    }

    /// Charges for one topic's partitions. A bucket that is not in debt may be overdrawn.
    pub(super) fn charge(&mut self, partitions: usize) -> Result<(), ApiError> {
        let Some(meter) = &mut self.mutations.meter else { return Ok(()) };
        if meter.is_strict && meter.tokens < 0.0 {
            meter.throttle = meter.time_to(0.0);
            return Err(ErrorCode::THROTTLING_QUOTA_EXCEEDED.because("controller_mutation_rate is exceeded"));
        }
        meter.tokens -= partitions as f64;
        if !meter.is_strict {
            meter.throttle = meter.time_to(0.0);
        }
        Ok(())
    }
}
