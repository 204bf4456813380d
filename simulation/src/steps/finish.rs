//! The end of a run: the liveness phase, and the final read.

use mootlog_base::{NodeId, TopicName, TopicPartition};
use mootlog_world::line::Syntax;
use mootlog_world::{Command, FIRST_CONTROLLER, NodeAction, NodeStatus, Target};

use crate::actor::Actor;
use crate::checkers::Violation;
use crate::clients::Auditor;
use crate::engine::{DEADLINE, POLL_INTERVAL, Simulation};
use crate::journal::Detail;
use crate::outcome::SimulationError;

impl Simulation {
    /// Ends every fault, and requires the cluster to recover, take a write and serve every partition in full.
    ///
    /// It must first do what it can while `absent` stays silent, so that no lucky restart hides a stall.
    pub(super) fn finish(&mut self, absent: Option<NodeId>) -> Result<(), SimulationError> {
        // A broker that has been removed is as absent as it can be.
        let absent =
            absent.filter(|node| self.world.status(*node).is_some() || !self.disks.contains_key(node));
        if let Some(node) = absent {
            self.world
                .status(node)
                .ok_or_else(|| SimulationError::Unknown(format!("there is no node {node}")))?;
            if node >= FIRST_CONTROLLER && self.world.config().controllers < 3 {
                return Err(SimulationError::Refused(format!(
                    "the controllers have no majority without {node}"
                )));
            }
        }
        let detail = self.env.journal.detail;
        // A user's actors may make their mistake while the cluster recovers.
        if detail == Detail::Story && self.user_code.is_empty() {
            self.set_detail(Detail::Quiet);
        }
        let audited = absent
            .map_or(Ok(()), |_| self.recover_and_audit(absent))
            .and_then(|()| self.recover_and_audit(None));
        self.set_detail(detail);
        audited
    }

    fn recover_and_audit(&mut self, absent: Option<NodeId>) -> Result<(), SimulationError> {
        self.end_faults(absent);
        if absent.is_none() {
            self.elect_where_no_candidate_is_left();
        }
        self.expect("the cluster has not recovered", |it| it.unrecovered(absent));
        if absent.is_none() {
            self.wind_down_actors();
            if self.user_code.is_empty() {
                self.expect("a client is stuck", Self::pending_work);
            } else {
                self.await_user_code();
            }
        }
        // The audit would put records of its own among the user's.
        if !self.user_code.is_empty() {
            if absent.is_none() {
                self.run_user_checks();
            }
            return Ok(());
        }
        let (name, partitions) = (format!("auditor-{}", self.actors.len()), self.partitions_to_audit(absent));
        self.spawn_client(&name, move || Auditor::new(partitions.clone(), absent.is_none()))?;
        self.expect("the cluster does not serve", |it| it.actor::<Auditor>(&name)?.pending());
        if absent.is_none() {
            self.expect("the cluster has not come to rest", |it| it.unrecovered(None));
            self.await_checkers();
            self.judge(|checker, ledger| checker.end(ledger));
        }
        Ok(())
    }

    fn end_faults(&mut self, absent: Option<NodeId>) {
        self.env.journal.trace(format_args!("the faults end"));
        self.probes.disable_rare_paths();
        self.env.connections.end_stalls(&mut self.env.tasks);
        self.slow_disks.clear();
        self.world.config().broker_ids().for_each(|broker| self.mend_rot(broker));
        self.command(Command::RemoveRule(None));
        self.cure_all_but(absent);
        absent.into_iter().for_each(|node| self.command(Command::Node(NodeAction::Pause, node.into())));
        // A broker cannot be started until it has stopped.
        self.expect("a shutdown has not ended", |it| {
            let mut present = it.world.config().broker_ids().filter(|node| Some(*node) != absent);
            let stopping = present.find(|node| it.world.status(*node) == Some(NodeStatus::Stopping));
            stopping.map(|node| format!("broker {node} is still stopping"))
        });
        self.cure_all_but(absent);
        self.revive_actors();
    }

    /// Setting a topic's minimum ISR makes Kafka forget who may lead its offline partitions, and only an operator's
    /// unclean election brings those back.
    fn elect_where_no_candidate_is_left(&mut self) {
        self.expect("the cluster has not recovered", |it| it.world.unsettled());
        let forgotten = self.ledger().partitions().filter(|partition| {
            let state = partition.state();
            state.leader.is_none()
                && state.isr.is_empty()
                && state.elr.is_empty()
                && state.last_known_elr.is_empty()
        });
        let elections = forgotten.map(|it| Command::Elect {
            partition: it.name().clone(),
            broker: it.state().replicas[0].into(),
            unclean: true,
        });
        Vec::from_iter(elections).into_iter().for_each(|election| self.command(election));
    }

    /// Ends each fault in the world's table, except those of the absent node itself.
    fn cure_all_but(&mut self, absent: Option<NodeId>) {
        for mut cure in self.world.cures() {
            if !matches!(&cure.targets_mut()[..], [Target::Node(node)] if Some(*node) == absent) {
                self.command(cure);
            }
        }
    }

    /// Runs until no checker awaits anything. The first that still does at the deadline fails the run.
    fn await_checkers(&mut self) {
        let deadline = self.now() + DEADLINE;
        let awaited = |it: &mut Self| {
            let ledger = &it.env.ledger;
            it.checkers
                .ask(|one| one.awaited(ledger).map(Violation::new).map_or(Ok(()), Err))
                .err()
                .or_else(|| it.awaited_by_models())
        };
        while let Some((checker, why)) = self.failure().is_none().then(|| awaited(self)).flatten() {
            if self.now() >= deadline {
                return self.fail(checker, why.evidence);
            }
            self.advance(POLL_INTERVAL);
        }
    }

    fn unrecovered(&self, absent: Option<NodeId>) -> Option<String> {
        let halted = self.world.halted().next().filter(|_| absent.is_none());
        halted.or_else(|| self.world.unsettled()).or_else(|| {
            self.ledger().partitions().find_map(|partition| {
                let state = partition.state();
                let present = |replica: &&NodeId| Some(**replica) != absent;
                let electable = absent.is_none() || state.isr.iter().chain(&state.elr).any(|it| present(&it));
                let why = match state.leader {
                    None => electable.then(|| "has no leader".to_owned())?,
                    Some(_) => {
                        let missing =
                            state.replicas.iter().filter(present).find(|it| !state.isr.contains(it))?;
                        format!("lacks broker {missing} in its ISR")
                    }
                };
                Some(format!("{} {why}", partition.name()))
            })
        })
    }

    /// The clients' partitions. While a node is absent, only those whose ISRs suffice for a write under acks=all.
    fn partitions_to_audit(&self, absent: Option<NodeId>) -> Vec<TopicPartition> {
        let partitions = self.ledger().partitions().filter(|partition| {
            let leader =
                partition.state().leader.and_then(|leader| partition.replica(leader)?.leading.as_ref());
            (absent.is_none() || leader.is_some_and(|it| it.isr.len() >= it.min_isr))
                && !TopicName::is_internal(&partition.name().topic)
        });
        partitions.map(|partition| partition.name().clone()).collect()
    }
}
