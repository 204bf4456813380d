//! A member of a group that commits offsets for its partitions, and reads them back.

use std::time::Duration;

use kafka_protocol::messages::OffsetCommitResponse;
use mootlog_base::{ErrorCode, NodeId};

use super::asking::{Asking, succeeded};
use super::{Session, Subscription, Topic};
use crate::actor::{Actor, Context, Reply};
use crate::clients::transaction::copier::Copier;
use crate::engine::Simulation;
use crate::ledger::{Exchange, GroupFact, Tag};
use crate::outcome::SimulationError;
use crate::plan::Membership;

/// The mean time between two requests about offsets.
const PACE: Duration = Duration::from_millis(300);

#[derive(Debug)]
struct Member {
    session: Session,
    asking: Asking<Question>,
    /// The number of its assignment, and its coordinator, when it last read its offsets.
    resumed: Option<(u64, NodeId)>,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    Fetch(u64),
    Commit(Tag),
}

pub(crate) fn spawn(
    simulation: &mut Simulation,
    name: &str,
    topic: &str,
    membership: Membership,
) -> Result<(), SimulationError> {
    let group = format!("{topic}-members");
    let subscription = Subscription::new(simulation, group, Topic::named(simulation, topic)?, membership);
    simulation.spawn_client(name, move || Member {
        session: Session::new(subscription.clone()),
        asking: Asking::default(),
        resumed: None,
    })
}

pub(crate) fn leave(simulation: &mut Simulation, name: &str) -> Result<(), SimulationError> {
    simulation.tell(name, |member: &mut Member, cx| {
        member.session.leave(cx);
        member.pump(cx);
    })
}

pub(crate) fn silence(
    simulation: &mut Simulation,
    name: &str,
    span: Duration,
) -> Result<(), SimulationError> {
    simulation
        .tell(name, |member: &mut Member, cx| member.session.fall_silent(cx, span))
        .or_else(|_| simulation.tell(name, |copier: &mut Copier, cx| copier.session.fall_silent(cx, span)))
}

impl Member {
    fn pump(&mut self, cx: &mut Context<'_>) {
        self.session.pump(cx);
        if self.session.held().is_empty() || !self.asking.is_free(cx) {
            return;
        }
        let Some(broker) = self.session.coordinator(cx) else { return };
        let assignment_number = self.session.assignment_number();
        if self.resumed != Some((assignment_number, broker)) || cx.rng().one_in(4) {
            self.session.fetch_offsets(cx, broker, &mut self.asking, Question::Fetch(assignment_number));
        } else {
            let tag = cx.env.ledger.history.transactions.next_tag();
            self.session.commit(cx, broker, tag, &mut self.asking, Question::Commit(tag));
        }
    }

    fn take_answer(
        &mut self,
        cx: &mut Context<'_>,
        (question, exchange): (Question, Exchange),
        reply: &Reply,
    ) -> Result<(), ErrorCode> {
        match question {
            Question::Fetch(assignment_number) => {
                self.session.fetched_offsets(cx, reply)?;
                self.resumed = Some((assignment_number, exchange.broker));
            }
            Question::Commit(tag) => {
                let topics = reply.decode::<OffsetCommitResponse>()?.topics;
                succeeded(topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code))?;
                self.session.record(cx, GroupFact::Accepted(exchange, Vec::new()));
                self.session.record(cx, GroupFact::Committed(tag));
            }
        }
        Ok(())
    }
}

impl Actor for Member {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.session.start_afresh(cx);
        self.pump(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.session.take(cx, &reply);
        if let Some(asked) = self.asking.take(cx, &reply) {
            self.take_answer(cx, asked, &reply).unwrap_or_else(|code| self.session.heed(code));
            let pause = cx.rng().duration(Duration::ZERO..=PACE * 2);
            self.asking.pause(cx, pause);
        }
        self.pump(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.pump(cx);
    }

    fn wind_down(&mut self, cx: &mut Context<'_>) {
        self.session.wind_down();
        self.pump(cx);
    }
}
