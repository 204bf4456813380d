//! A producer that logs in on the second listener, sometimes wrongly or not at all, and whose rights come and go.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use mootlog_base::{ErrorCode, NodeId, TopicPartition};
use mootlog_storage::BatchBuilder;

use super::was_not_appended;
use crate::actor::{Actor, Address, Context, Reply, RequestId, Route, Router};
use crate::engine::Simulation;
use crate::ledger::{Fact, Fate, Write, WriteId};
use crate::outcome::SimulationError;
use crate::plan::{Acks, Payload};

const TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Debug)]
struct Guest {
    partition: TopicPartition,
    requests_left: u64,
    router: Router,
    /// The connection that it uses with each broker, and how many it has opened.
    lanes: BTreeMap<NodeId, u32>,
    opened: u32,
    /// The logins that must fail.
    wrong_logins: Vec<RequestId>,
    writing: Option<(RequestId, Route, WriteId)>,
}

/// It logs in by PLAIN, with its name for the user and for the password.
pub(crate) fn spawn(
    simulation: &mut Simulation,
    name: &str,
    partition: &TopicPartition,
    requests: u64,
) -> Result<(), SimulationError> {
    if simulation.world().config().settings.listeners().map_or(true, |listeners| listeners.len() < 2) {
        return Err(SimulationError::Refused("a guest needs a second entry in the setting listeners".into()));
    }
    let partition = partition.clone();
    simulation.spawn_client(name, move || Guest {
        partition: partition.clone(),
        requests_left: requests,
        router: Router::default(),
        lanes: BTreeMap::new(),
        opened: 0,
        wrong_logins: Vec::new(),
        writing: None,
    })
}

impl Guest {
    fn write(&mut self, cx: &mut Context<'_>, mut route: Route) {
        let is_new = !self.lanes.contains_key(&route.broker);
        self.opened += u32::from(is_new);
        (route.listener, route.lane) = (1, *self.lanes.entry(route.broker).or_insert(self.opened));
        // The write follows at once, so that a broker which reads on after a failed login would store it.
        let choice = cx.rng().below(if is_new { 6 } else { 40 });
        if choice != 0 && (is_new || choice < 5) {
            self.log_in(cx, route.address(), choice != 1);
        }
        // Where sessions do not expire, a second login is refused without harm to the first.
        let must_fail = is_new && choice <= 1;
        let mut batch = BatchBuilder::new();
        let values = Payload::default().fill(&mut batch, cx);
        let write = cx.begin_write(Write::new(values, Acks::All, None));
        cx.record(Fact::Sent(write));
        if must_fail {
            cx.record(Fact::Ended(write, Fate::Failed));
        }
        self.writing = Some((cx.produce(&route, batch.build(), Acks::All, TIMEOUT), route, write));
        self.requests_left -= 1;
    }

    fn log_in(&mut self, cx: &mut Context<'_>, to: Address, is_right: bool) {
        cx.request(to, &SaslHandshakeRequest::default().with_mechanism("PLAIN".into()), 1, TIMEOUT);
        let token = format!("\0{0}\0{0}{1}", cx.name(), if is_right { "" } else { "?" });
        let login =
            cx.request(to, &SaslAuthenticateRequest::default().with_auth_bytes(token.into()), 2, TIMEOUT);
        self.wrong_logins.extend((!is_right).then_some(login));
    }
}

impl Actor for Guest {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.timer(cx, 0);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.router.take(&reply);
        let is_in = || reply.decode::<SaslAuthenticateResponse>().is_ok_and(|it| it.error_code == 0);
        if self.wrong_logins.contains(&reply.request()) && is_in() {
            return cx.fail("access", "a broker has let a client in with a wrong password");
        }
        let Some((_, route, write)) = self.writing.take_if(|it| it.0 == reply.request()) else { return };
        match reply.produced() {
            Ok(offset) => cx.record(Fact::Ended(write, Fate::Acked(route.id, offset))),
            Err(code) if was_not_appended(code) => cx.record(Fact::Ended(write, Fate::Failed)),
            Err(code) => {
                self.router.forget(&self.partition);
                self.lanes
                    .retain(|broker, _| *broker != route.broker || code != ErrorCode::NETWORK_EXCEPTION);
            }
        }
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        if self.requests_left == 0 {
            return;
        }
        if let Some(route) = self.router.route(cx, &self.partition).filter(|_| self.writing.is_none()) {
            self.write(cx, route);
        }
        let pause = cx.rng().duration(Duration::from_millis(10)..=Duration::from_millis(400));
        cx.set_timer(pause, 0);
    }

    fn wind_down(&mut self, _: &mut Context<'_>) {
        self.requests_left = 0;
    }
}
