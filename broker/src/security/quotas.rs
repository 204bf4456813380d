//! Counting what clients use of their quotas on one broker (KIP-13, KIP-219).

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{MonoTime, Rate, RateWindow};
use mootlog_metadata::access::{QuotaEntity, QuotaKey, Requester};
use mootlog_metadata::quorum::ControllerRequest;
use mootlog_protocol::settings::{Settings, keys};
use mootlog_protocol::{Call, CallId};

use crate::Outgoing;
use crate::api::Services;

/// Clients choose their ids, so a default quota would let them fill memory. Past this, newcomers share one rate.
const MAX_RATES: usize = 100_000;

#[derive(Debug)]
pub(super) struct Meters {
    pub(super) window: RateWindow,
    rates: BTreeMap<(QuotaKey, QuotaEntity), Rate>,
    swept: MonoTime,
}

impl Meters {
    pub(super) fn new(settings: &Settings) -> Self {
        let window = settings.window(keys::QUOTA_SAMPLES, keys::QUOTA_SAMPLE);
        Self { window, rates: BTreeMap::new(), swept: MonoTime::ZERO }
    }

    /// Counts `amount`, and returns how long the entity must now wait. What it is refused does not count.
    pub(super) fn count(
        &mut self,
        key: QuotaKey,
        (limit, entity): (f64, QuotaEntity),
        amount: f64,
        refuses: bool,
        now: MonoTime,
    ) -> Duration {
        let window = self.window;
        if now - self.swept > window.whole() {
            self.rates.retain(|_, rate| !rate.is_idle(window, now));
            self.swept = now;
        }
        let mut meter = (key, entity);
        if self.rates.len() >= MAX_RATES && !self.rates.contains_key(&meter) {
            meter.1 = QuotaEntity::default();
        }
        let rate = self.rates.entry(meter).or_default();
        rate.record(amount, window, now);
        let excess = rate.excess(limit, window, now);
        if refuses && !excess.is_zero() {
            rate.record(-amount, window, now);
        }
        excess
    }
}

impl Services {
    fn quota(&self, call: &Call, key: QuotaKey) -> Option<(f64, QuotaEntity)> {
        let quotas = self.controller.image().access().quotas();
        (quotas.count() > 0).then(|| quotas.of_client(key, &requester(call)))?
    }

    /// How many bytes a client may use at once without being throttled, if it has this quota.
    pub(crate) fn window_allowance(&self, call: &Call, key: QuotaKey) -> Option<usize> {
        self.quota(call, key)
            .map(|(limit, _)| (limit * self.security.meters.window.least().as_secs_f64()) as usize)
    }

    /// Counts bytes against a client's quota if it has one, and says whether it is throttled.
    ///
    /// A throttled write is carried out, and counts. A throttled read is not.
    pub(crate) fn charge(&mut self, call: &Call, key: QuotaKey, bytes: impl FnOnce() -> usize) -> bool {
        let Some(quota) = self.quota(call, key) else { return false };
        let refuses = key == QuotaKey::ConsumerByteRate;
        let span = self.security.meters.count(key, quota, bytes() as f64, refuses, self.now.mono);
        self.throttle(call.id, span);
        !span.is_zero()
    }

    pub(crate) fn throttle(&mut self, call: CallId, span: Duration) {
        if !span.is_zero() {
            self.outbox.push_back(Outgoing::Throttle(call, span.min(Duration::from_millis(i32::MAX as u64))));
        }
    }
}

fn requester(call: &Call) -> Requester {
    Requester {
        user: call.principal.user_name().unwrap_or_default().into(),
        client_id: call.client_id.to_string(),
    }
}

/// Has the controller charge the partitions of `request` to the sender of `call` (KIP-599).
pub(crate) fn metered(request: ControllerRequest, call: &Call, is_strict: bool) -> ControllerRequest {
    ControllerRequest::Metered { client: requester(call), is_strict, request: Box::new(request) }
}
