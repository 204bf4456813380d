//! Who a client is, what it may do, and how much of it.

mod censor;
mod check;
mod connections;
mod needs;
mod quotas;
mod rights;
pub mod sasl;

use std::sync::Arc;

use mootlog_metadata::access::QuotaKey;
use mootlog_protocol::Call;
use mootlog_protocol::settings::Settings;
use mootlog_protocol::wire::Request;

pub(crate) use check::Check;
pub use check::{Clearance, Demand};
pub use connections::Admission;
pub(crate) use quotas::metered;
pub(crate) use rights::Rights;
pub use rights::java_address;

use crate::api::Services;
use crate::{Broker, Outgoing};

/// What a broker keeps about its clients' logins, rights and quotas.
#[derive(Debug)]
pub(crate) struct Security {
    /// None without an authorizer.
    policy: Option<Arc<rights::Policy>>,
    meters: quotas::Meters,
    passwords: sasl::CheckedPasswords,
}

impl Security {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            policy: rights::Policy::of(settings).map(Arc::new),
            meters: quotas::Meters::new(settings),
            passwords: sasl::CheckedPasswords::default(),
        }
    }

    pub(crate) fn has_authorizer(&self) -> bool {
        self.policy.is_some()
    }
}

impl Services {
    pub(crate) fn rights_of(&self, call: &Call) -> Rights {
        Rights::new(self.security.policy.as_ref(), self.controller.image().access(), call)
    }

    /// Whether the rights that a request needs are worked out. They are for a user even without an authorizer, so
    /// that its ACLs can be learned before any exist.
    pub(crate) fn watches(&self, call: &Call) -> bool {
        self.security.has_authorizer() || !call.principal.is_anonymous()
    }

    pub(crate) fn check(&self, call: &Call) -> Check {
        Check::new(self.rights_of(call), call.version, self.watches(call))
    }

    /// Tells observers which rights a request needed, and returns what becomes of it.
    pub(crate) fn tell_demands(&mut self, call: &Call, check: Check) -> Clearance {
        let (demands, clearance) = check.finish();
        if !demands.is_empty() {
            self.outbox.push_back(Outgoing::Demanded(call.clone(), demands));
        }
        clearance
    }
}

impl Broker {
    /// Whether [`clear`](Self::clear) could have anything to say about this call.
    pub fn is_guarded(&self, call: &Call) -> bool {
        self.services.watches(call) || self.image().access().quotas().count() > 0
    }

    /// Counts a request against its client's quota, and says what of it the client has no right to.
    ///
    /// That must be refused before the rest goes to [`handle`](Self::handle).
    pub fn clear(&mut self, call: &Call, request: &Request) -> Clearance {
        let services = &mut self.services;
        if let Request::Produce(request) = request {
            services.charge(call, QuotaKey::ProducerByteRate, || request.frame_bytes);
        }
        if !services.watches(call) {
            return Clearance::default();
        }
        let mut check = services.check(call);
        check.request(request, services.controller.image());
        let censor = censor::of(request, &check.rights, call.version, services.controller.image());
        Clearance { censor, ..services.tell_demands(call, check) }
    }
}
