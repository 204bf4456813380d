//! A member of a group that commits offsets for its partitions, and reads them back.

use std::time::Duration;

use kafka_protocol::messages::OffsetCommitResponse;
use mootlog_base::{ErrorCode, NodeId};

use super::line::{Line, succeeded};
use super::{Session, Subscription, Topic};
use crate::clients::transaction::copier::Copier;
use crate::engine::{Simulation, SimulationError};
use crate::plan::Membership;
use crate::{Actor, Context, Exchange, GroupFact, Reply, Tag};

/// The mean time between two requests about offsets.
const PACE: Duration = Duration::from_millis(300);

#[derive(Debug)]
struct Member {
    session: Session,
    line: Line<Question>,
    /// The tenure and the coordinator in which it last read its offsets.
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
    simulation.spawn(name, move || Member {
        session: Session::new(subscription.clone()),
        line: Line::default(),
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
        if self.session.held().is_empty() || !self.line.is_free(cx) {
            return;
        }
        let Some(broker) = self.session.coordinator(cx) else { return };
        let tenure = self.session.tenure();
        if self.resumed != Some((tenure, broker)) || cx.rng().one_in(4) {
            self.session.fetch_offsets(cx, broker, &mut self.line, Question::Fetch(tenure));
        } else {
            let tag = cx.around.ledger.history.transactions.next_tag();
            self.session.commit(cx, broker, tag, &mut self.line, Question::Commit(tag));
        }
    }

    fn take_answer(
        &mut self,
        cx: &mut Context<'_>,
        (question, exchange): (Question, Exchange),
        reply: &Reply,
    ) -> Result<(), ErrorCode> {
        match question {
            Question::Fetch(tenure) => {
                self.session.fetched_offsets(cx, reply)?;
                self.resumed = Some((tenure, exchange.broker));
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
        if let Some(asked) = self.line.take(cx, &reply) {
            self.take_answer(cx, asked, &reply).unwrap_or_else(|code| self.session.heed(code));
            let pause = cx.rng().duration(Duration::ZERO..=PACE * 2);
            self.line.pause(cx, pause);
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
