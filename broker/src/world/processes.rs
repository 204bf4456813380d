//! Starting and ending the nodes' processes, and carrying their input and output.

use mootlog_base::NodeId;
use mootlog_metadata::quorum::ControllerNode;

use super::machine::Process;
use super::network::Envelope;
use super::{Event, Step, World};
use crate::node::{Body, Outgoing};
use crate::{Broker, Message};

/// How many messages wait for a paused node. Later ones are lost, and their senders time out.
const MAX_PAUSED_MESSAGES: usize = 10_000;

impl World {
    pub(super) fn boot(&mut self) -> Result<(), String> {
        (0..self.machines.len()).try_for_each(|slot| self.spawn(slot))?;
        (0..self.machines.len()).for_each(|slot| self.drain(slot));
        Ok(())
    }

    pub(super) fn start(&mut self, slot: usize) -> Result<(), String> {
        self.spawn(slot)?;
        self.reset_peers(slot);
        self.drain(slot);
        Ok(())
    }

    fn spawn(&mut self, slot: usize) -> Result<(), String> {
        let machine = &mut self.machines[slot];
        let (id, disk, rng, probes) =
            (machine.id, machine.disk.clone(), self.rng.fork(), self.probes.clone());
        let now = machine.clock.read(self.now);
        let cannot_start =
            |error: &dyn std::error::Error| format!("{} cannot start: {error}", machine.name());
        let process = if machine.is_controller() {
            let mut config =
                self.config.settings.controller_config(id, &Vec::from_iter(self.config.controller_ids()));
            config.observe_commits = true;
            let controller = ControllerNode::start(config, disk, rng, probes, now);
            Process::Controller(Box::new(controller.map_err(|error| cannot_start(&error))?))
        } else {
            let broker = Broker::start(id, self.config.clone(), disk, rng, probes, now);
            let mut broker = broker.map_err(|error| cannot_start(&error))?;
            broker.services.skipped = self.skipped;
            Process::Broker(Box::new(broker))
        };
        (machine.process, machine.halted) = (Some(process), None);
        machine.run += 1;
        self.report_status(slot);
        Ok(())
    }

    /// Ends a process at once. A pause and the holds end with it.
    pub(super) fn terminate(&mut self, slot: usize) -> Option<Process> {
        self.connections_of(self.machines[slot].id).into_iter().for_each(|id| self.announce_reset(id));
        let machine = &mut self.machines[slot];
        let (id, process) = (machine.id, machine.process.take()?);
        (machine.paused, machine.deadline, machine.metadata_held) = (None, None, false);
        self.network.replication_held.remove(&id);
        self.reset_connections(id);
        self.reset_peers(slot);
        self.report_status(slot);
        Some(process)
    }

    /// Stops every node cleanly and at once, without moving any leadership, as at the end of a server's life.
    pub fn close(&mut self) {
        (0..self.machines.len()).for_each(|slot| self.stop_cleanly(slot));
    }

    fn stop_cleanly(&mut self, slot: usize) {
        if let Some(Process::Broker(broker)) = self.terminate(slot)
            && let Err(error) = broker.close()
        {
            tracing::warn!(broker = %self.machines[slot].id, "could not stop cleanly: {error}");
        }
    }

    pub(super) fn report_status(&mut self, slot: usize) {
        let machine = &self.machines[slot];
        tracing::info!("{} is {}", machine.name(), machine.status());
        self.report(Event::Node(machine.id, machine.status()));
    }

    fn reset_peers(&mut self, slot: usize) {
        for peer in (0..self.machines.len()).filter(|peer| *peer != slot) {
            self.reset(self.machines[slot].id, self.machines[peer].id);
        }
    }

    /// Tells `to` that its connection with `from` is gone or new.
    pub(super) fn reset(&mut self, from: NodeId, to: NodeId) {
        self.send(from, to, Message(Body::Reset));
    }

    fn send(&mut self, from: NodeId, to: NodeId, message: Message) {
        if let Some(run) =
            self.machine(to).filter(|machine| machine.process.is_some()).map(|machine| machine.run)
        {
            self.network.send(from, to, run, message, self.now.mono);
        }
    }

    pub(super) fn deliver(&mut self, envelope: Envelope) -> Step {
        let slot = self.slot(envelope.to);
        let machine = &mut self.machines[slot];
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
        self.receive(slot, from, message);
        Step::Delivered(from, to, traffic)
    }

    pub(super) fn receive(&mut self, slot: usize, from: NodeId, message: Message) {
        if self.trace_messages {
            self.report(Event::Message { from, to: self.machines[slot].id, message: message.clone() });
        }
        let now = self.machines[slot].clock.read(self.now);
        match (&mut self.machines[slot].process, message.0) {
            (Some(Process::Broker(broker)), body) => broker.at(now).receive(from, Message(body)),
            (Some(Process::Controller(controller)), Body::Quorum(message)) => {
                controller.receive(from, message, now)
            }
            (Some(Process::Controller(controller)), Body::Reset) => controller.peer_reset(from, now),
            _ => {}
        }
        self.drain(slot);
    }

    pub(super) fn fire_timers(&mut self, slot: usize) -> Step {
        let now = self.machines[slot].clock.read(self.now);
        match &mut self.machines[slot].process {
            Some(Process::Broker(broker)) => broker.at(now).fire_timers(),
            Some(Process::Controller(controller)) => controller.fire_timers(now),
            None => {}
        }
        self.drain(slot);
        Step::Timer(self.machines[slot].id)
    }

    pub(super) fn with_broker(&mut self, slot: usize, act: impl FnOnce(&mut Broker)) {
        let now = self.machines[slot].clock.read(self.now);
        if let Some(broker) = self.machines[slot].broker_mut() {
            act(broker.at(now));
            self.drain(slot);
        }
    }

    /// Takes all that a process has to say, and notes when it next wants the time.
    pub(super) fn drain(&mut self, slot: usize) {
        let id = self.machines[slot].id;
        let deadline = loop {
            match &mut self.machines[slot].process {
                Some(Process::Broker(broker)) => match broker.poll() {
                    Some(outgoing) => self.carry(slot, outgoing),
                    None => break broker.next_deadline(),
                },
                Some(Process::Controller(controller)) => {
                    if let Some(batch) = controller.poll_committed() {
                        self.report(Event::Committed(id, batch));
                    } else if let Some((to, message)) = controller.poll_message() {
                        self.send(id, to, Message(Body::Quorum(message)));
                    } else {
                        break controller.next_deadline();
                    }
                }
                None => break None,
            }
        };
        let machine = &mut self.machines[slot];
        machine.deadline = deadline.filter(|_| machine.paused.is_none()).map(|at| machine.clock.when(at));
    }

    fn carry(&mut self, slot: usize, outgoing: Outgoing) {
        let id = self.machines[slot].id;
        match outgoing {
            Outgoing::Send(to, message) => self.send(id, to, message),
            Outgoing::Reply(call, response) => self.reply(call, response),
            Outgoing::Hangup(call, reason) => self.hang_up(call.connection, &reason),
            Outgoing::Saw(sighting) => self.witnessed(|witness, scene| witness.saw(scene, id, sighting)),
            Outgoing::Event(event) => self.report(event),
            Outgoing::Answered(command, answer) => self.controller_answered(command, answer),
            Outgoing::Serving => {
                self.report_status(slot);
                self.wake_connections(id);
            }
            Outgoing::Stopped => self.stop_cleanly(slot),
            Outgoing::Halted(reason) => {
                tracing::error!(broker = %id, "halted: it {reason}");
                self.terminate(slot);
                self.machines[slot].halted = Some(reason);
            }
        }
    }
}
