//! Starting and ending the nodes' processes, and carrying their input and output.

use mootlog_base::{NodeId, RarePath};
use mootlog_broker::{Broker, Message};
use mootlog_broker::{BrokerEvent, LogAccess, Outgoing};
use mootlog_metadata::quorum::{ControllerConfig, ControllerNode};
use mootlog_report::verdict;

use super::machine::Process;
use super::network::Envelope;
use super::{Event, Step, Tapped, World};
use crate::{Command, CommandId, NodeAction};

/// How many messages wait for a paused node. Later ones are lost, and their senders time out.
const MAX_PAUSED_MESSAGES: usize = 10_000;

impl World {
    pub(super) fn boot(&mut self) -> Result<(), String> {
        self.machines.ids().into_iter().try_for_each(|id| self.spawn(id))?;
        self.machines.ids().into_iter().for_each(|id| self.drain(id));
        Ok(())
    }

    pub(super) fn start(&mut self, id: NodeId) -> Result<(), String> {
        self.take_next_release(id);
        self.spawn(id)?;
        self.reset_peers(id);
        self.drain(id);
        Ok(())
    }

    pub(super) fn controller_config(&self, id: NodeId) -> ControllerConfig {
        let settings = self.config.settings.read_by(self.machines[id].release);
        let mut config = settings.controller_config(id, &Vec::from_iter(self.config.controller_ids()));
        config.observe_commits = true;
        config
    }

    fn spawn(&mut self, id: NodeId) -> Result<(), String> {
        let machine = &self.machines[id];
        let (disk, rng, probes) = (machine.disk.clone(), self.rng.fork(), self.probes.clone());
        let now = machine.clock.read(self.now);
        let cannot_start =
            |error: &dyn std::error::Error| format!("{} cannot start: {error}", machine.name());
        let process = if machine.is_controller() {
            let controller = ControllerNode::start(self.controller_config(id), disk, rng, probes, now);
            Process::Controller(Box::new(controller.map_err(|error| cannot_start(&error))?))
        } else {
            let config = self.config.broker_config(id, machine.release, self.added.time.clone());
            let broker = Broker::start(config, disk, rng, probes, now);
            Process::Broker(Box::new(broker.map_err(|error| cannot_start(&error))?))
        };
        let machine = &mut self.machines[id];
        (machine.process, machine.halted) = (Some(process), None);
        machine.run += 1;
        self.report_status(id);
        Ok(())
    }

    /// Ends a process at once. A pause and the holds end with it.
    pub(super) fn terminate(&mut self, id: NodeId) -> Option<Process> {
        self.last_image = self.image().clone();
        self.connections_of(id).into_iter().for_each(|id| self.announce_reset(id));
        let machine = &mut self.machines[id];
        let process = machine.process.take()?;
        (machine.paused, machine.deadline, machine.metadata_held) = (None, None, false);
        machine.restarts = false;
        self.network.replication_held.remove(&id);
        self.cure(&Command::Node(NodeAction::Kill, id.into()));
        self.reset_connections(id);
        self.reset_peers(id);
        self.report_status(id);
        Some(process)
    }

    /// Stops every node cleanly and at once, without moving any leadership, as at the end of a server's life.
    pub fn close(&mut self) {
        self.machines.ids().into_iter().for_each(|id| self.stop_cleanly(id));
    }

    fn stop_cleanly(&mut self, id: NodeId) {
        if let Some(Process::Broker(broker)) = self.terminate(id)
            && let Err(error) = broker.close()
        {
            tracing::warn!(broker = %id, "could not stop cleanly: {error}");
        }
    }

    pub(super) fn report_status(&mut self, id: NodeId) {
        let machine = &self.machines[id];
        tracing::info!("{} is {}", machine.name(), machine.status());
        self.report(Event::Node(machine.id, machine.status()));
    }

    fn reset_peers(&mut self, id: NodeId) {
        for peer in self.machines.ids().into_iter().filter(|peer| *peer != id) {
            self.reset(id, peer);
        }
    }

    /// Tells `to` that its connection with `from` is gone or new.
    pub(super) fn reset(&mut self, from: NodeId, to: NodeId) {
        self.send(from, to, Message::Reset);
    }

    fn send(&mut self, from: NodeId, to: NodeId, message: Message) {
        if let Some(run) =
            self.machine(to).filter(|machine| machine.process.is_some()).map(|machine| machine.run)
        {
            // Asking twice makes it one message in sixteen.
            if self.probes.rare(RarePath::RepeatedMessage) && self.probes.rare(RarePath::RepeatedMessage) {
                self.network.repeat(from, to, run, &message, self.now.mono);
            }
            self.network.send(from, to, run, message, self.now.mono);
        }
    }

    pub(super) fn deliver(&mut self, envelope: Envelope) -> Step {
        let machine = &mut self.machines[envelope.to];
        if machine.process.is_none() || machine.run != envelope.run || !self.network.admits(&envelope) {
            return Step::Undelivered;
        }
        let Envelope { from, to, message, .. } = envelope;
        if let Some(inbox) = &mut machine.paused {
            if inbox.len() < MAX_PAUSED_MESSAGES {
                inbox.push_back((from, message));
            }
            return Step::Undelivered;
        }
        let traffic = message.traffic();
        self.receive(to, from, message);
        Step::Delivered(from, to, traffic)
    }

    pub(super) fn receive(&mut self, id: NodeId, from: NodeId, message: Message) {
        if self.trace_messages {
            self.report(Event::Message { from, to: id, message: message.clone() });
        }
        self.tap(id, || Tapped::Received(from, message.clone()));
        let now = self.machines[id].clock.read(self.now);
        match (&mut self.machines[id].process, message) {
            (Some(Process::Broker(broker)), message) => broker.at(now).receive(from, message),
            (Some(Process::Controller(controller)), Message::Quorum(message)) => {
                controller.receive(from, message, now)
            }
            (Some(Process::Controller(controller)), Message::Reset) => controller.peer_reset(from, now),
            _ => {}
        }
        self.drain(id);
    }

    pub(super) fn fire_timers(&mut self, id: NodeId) -> Step {
        self.tap(id, || Tapped::Timers);
        let now = self.machines[id].clock.read(self.now);
        match &mut self.machines[id].process {
            Some(Process::Broker(broker)) => broker.at(now).fire_timers(),
            Some(Process::Controller(controller)) => controller.fire_timers(now),
            None => {}
        }
        self.drain(id);
        Step::Timer(id)
    }

    pub(super) fn with_broker(&mut self, id: NodeId, act: impl FnOnce(&mut Broker)) {
        self.tap(id, || Tapped::Called);
        let now = self.machines[id].clock.read(self.now);
        if let Some(broker) = self.machines[id].broker_mut() {
            act(broker.at(now));
            self.drain(id);
        }
    }

    pub(super) fn with_awake_brokers(&mut self, act: impl Fn(&mut Broker)) {
        for id in self.config.broker_ids() {
            if self.machines[id].is_awake() {
                self.with_broker(id, &act);
            }
        }
    }

    /// Takes all that a process has to say, and notes when it next wants the time.
    pub(super) fn drain(&mut self, id: NodeId) {
        let deadline = loop {
            match &mut self.machines[id].process {
                Some(Process::Broker(broker)) => match broker.poll() {
                    Some(outgoing) => self.carry(id, outgoing),
                    None => break broker.next_deadline(),
                },
                Some(Process::Controller(controller)) => {
                    if let Some(batch) = controller.poll_committed() {
                        self.report(Event::Committed(id, batch));
                    } else if let Some((to, message)) = controller.poll_message() {
                        self.carry(id, Outgoing::Send(to, Message::Quorum(message)));
                    } else {
                        break controller.next_deadline();
                    }
                }
                None => break None,
            }
        };
        let machine = &mut self.machines[id];
        machine.deadline = deadline.filter(|_| machine.paused.is_none()).map(|at| machine.clock.when(at));
    }

    fn carry(&mut self, id: NodeId, outgoing: Outgoing) {
        match &outgoing {
            Outgoing::Send(to, message) => self.tap(id, || Tapped::Sent(*to, message.clone())),
            Outgoing::Reply(call, response) => self.tap(id, || Tapped::Replied(*call, response.clone())),
            Outgoing::Hangup(call, _) => self.tap(id, || Tapped::HungUp(*call)),
            Outgoing::Accessed(access @ LogAccess::Stored(..)) => {
                self.tap(id, || Tapped::Accessed(access.clone()))
            }
            _ => {}
        }
        match outgoing {
            Outgoing::Send(to, message) => self.send(id, to, message),
            Outgoing::Reply(call, response) => self.reply(call, response),
            Outgoing::Hangup(call, reason) => self.hang_up(call.connection, &reason),
            Outgoing::Throttle(call, span) => self.throttle(call, span),
            Outgoing::Demanded(call, demands) => self.note_demands(&call, demands),
            Outgoing::Accessed(access) => self.tell_verdict(verdict::Input::Log(id, access)),
            Outgoing::Coordinated(event) => self.tell_timeline_of_coordinator(id, event),
            Outgoing::Event(event) => self.report(match event {
                BrokerEvent::Applied(end_offset, transitions) => {
                    Event::Applied { broker: id, end_offset, transitions }
                }
                BrokerEvent::Replica(partition, change) => Event::Replica { broker: id, partition, change },
                BrokerEvent::CoordinatorLoaded(partition) => Event::CoordinatorLoaded(id, partition),
            }),
            Outgoing::Answered(token, answer) => self.controller_answered(CommandId(token.0), answer),
            Outgoing::Serving => {
                self.make_up_for_skip(id);
                self.report_status(id);
                self.wake_connections(id);
            }
            Outgoing::Stopped if self.machines[id].restarts => {
                self.stop_cleanly(id);
                self.restart(id);
            }
            Outgoing::Stopped => self.stop_cleanly(id),
            Outgoing::Halted(reason) => {
                tracing::error!(broker = %id, "halted: it {reason}");
                self.begin_halt(id);
                self.terminate(id);
                self.machines[id].halted = Some(reason);
            }
        }
    }
}
