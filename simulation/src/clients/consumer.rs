//! A consumer of one partition, which honours leader epochs (KIP-320).

use mootlog_base::{ErrorCode, LeaderEpoch, Offset, TopicPartition};

use super::RetryTimer;
use crate::actor::{Actor, Context, FetchOptions, Fetched, Reply, RequestId, Route, Router};
use crate::engine::Simulation;
use crate::ledger::{Fact, Poll};
use crate::outcome::SimulationError;
use crate::plan::NewConsumer;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

#[derive(Debug)]
pub(super) struct Consumer {
    pub(super) partition: TopicPartition,
    options: FetchOptions,
    router: Router,
    /// The route of the last request.
    pub(super) route: Option<Route>,
    asked: Option<(RequestId, Question)>,
    retry: RetryTimer,
    /// Where it last started reading, and how far it has come.
    pub(super) read: Option<(Offset, Offset)>,
    /// The latest offset, as the present leader gave it.
    pub(super) latest: Option<Offset>,
    stopped: bool,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    Earliest,
    Latest,
    Fetch(Offset),
}

pub(crate) fn spawn(simulation: &mut Simulation, new: &NewConsumer) -> Result<(), SimulationError> {
    let (partition, usual) = (new.partition.clone(), FetchOptions::default());
    let options = FetchOptions {
        min_bytes: new.min_bytes.map_or(usual.min_bytes, |it| it.0 as i32),
        max_bytes: new.max_bytes.map_or(usual.max_bytes, |it| it.0 as i32),
        max_wait: new.wait.map_or(usual.max_wait, |it| it.0).max(std::time::Duration::from_millis(1)),
        ..usual
    };
    simulation.spawn_client(&new.name, move || Consumer::new(partition.clone(), options))
}

impl Consumer {
    pub(super) fn new(partition: TopicPartition, options: FetchOptions) -> Self {
        let (router, retry) = Default::default();
        Self {
            partition,
            options,
            router,
            route: None,
            asked: None,
            retry,
            read: None,
            latest: None,
            stopped: false,
        }
    }

    fn ask(&mut self, cx: &mut Context<'_>) {
        if self.asked.is_some() || self.stopped {
            return;
        }
        let Some(route) = self.router.route(cx, &self.partition) else { return self.retry.set(cx) };
        if self.route.as_ref().is_some_and(|old| old.id != route.id) {
            self.start_over();
        }
        self.asked = Some(match (self.latest, self.read) {
            (None, _) => (cx.list_offset(&route, LATEST), Question::Latest),
            (_, None) => (cx.list_offset(&route, EARLIEST), Question::Earliest),
            (_, Some((_, position))) => (cx.fetch(&route, position, self.options), Question::Fetch(position)),
        });
        self.route = Some(route);
    }

    fn start_over(&mut self) {
        (self.read, self.options.last_fetched_epoch) = (None, None);
    }

    fn take_answer(
        &mut self,
        cx: &mut Context<'_>,
        question: Question,
        reply: &Reply,
    ) -> Result<(), ErrorCode> {
        let (id, epoch) =
            self.route.as_ref().map(|it| (it.id, it.leader_epoch)).expect("it asked along a route");
        match question {
            Question::Earliest => self.read = Some(reply.listed().map(|start| (start, start))?),
            Question::Latest => cx.record(Fact::Latest(id, epoch, *self.latest.insert(reply.listed()?))),
            Question::Fetch(from) => match reply.fetched()? {
                Fetched { diverged: Some((epoch, end)), .. } => self.step_back(epoch, end.min(from)),
                fetched => {
                    let Some(last) = fetched.batches.last() else { return Ok(()) };
                    self.options.last_fetched_epoch = Some(last.leader_epoch());
                    self.read = self.read.map(|(start, _)| (start, last.next_offset()));
                    cx.record(Fact::Polled(
                        Poll::new(id, from, last.next_offset(), fetched.records(from)).in_epoch(epoch),
                    ));
                }
            },
        }
        Ok(())
    }

    fn step_back(&mut self, epoch: LeaderEpoch, to: Offset) {
        self.read = self.read.map(|(start, _)| (start.min(to), to));
        self.options.last_fetched_epoch = epoch.known();
    }
}

impl Actor for Consumer {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.ask(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        if let Some((_, question)) = self.asked.take_if(|(request, _)| *request == reply.request()) {
            if let Err(code) = self.take_answer(cx, question, &reply) {
                if code == ErrorCode::OFFSET_OUT_OF_RANGE {
                    self.start_over();
                }
                self.latest = None;
                self.router.forget(&self.partition);
                return self.retry.set(cx);
            }
        } else if !self.router.take(&reply) {
            return;
        }
        self.ask(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.retry.fired();
        self.ask(cx);
    }

    fn wind_down(&mut self, _: &mut Context<'_>) {
        self.stopped = true;
    }
}
