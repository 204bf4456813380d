//! The end of a run: the liveness phase, and the final read.

use std::time::Duration;

use mootlog_base::{NodeId, TopicName, TopicPartition};
use mootlog_broker::{Command, NodeAction, NodeStatus};

use super::{Detail, Simulation, SimulationError};
use crate::clients::Auditor;

/// Far beyond every timeout that recovery depends on.
const DEADLINE: Duration = Duration::from_secs(180);
/// How often the awaited condition is looked at.
const GLANCE: Duration = Duration::from_millis(50);

impl Simulation {
    /// Ends every fault, and requires the cluster to recover, take a write and serve every partition in full.
    pub(crate) fn finish(&mut self) -> Result<(), SimulationError> {
        let detail = self.around.journal.detail;
        if detail == Detail::Story {
            self.set_detail(Detail::Quiet);
        }
        let finished = self.recover_and_audit();
        self.set_detail(detail);
        finished
    }

    fn recover_and_audit(&mut self) -> Result<(), SimulationError> {
        self.end_faults();
        self.expect("the cluster has not recovered", Self::unrecovered);
        self.wind_down_actors();
        self.expect("a client is stuck", Self::pending_work);
        let partitions = self.client_partitions();
        self.spawn(&format!("auditor-{}", self.seats.len()), move || Auditor::new(partitions.clone()))?;
        self.expect("the cluster does not serve", Self::pending_work);
        self.expect("the cluster has not come to rest", Self::unrecovered);
        self.judge(|checker, ledger| checker.end(ledger));
        Ok(())
    }

    fn end_faults(&mut self) {
        self.probes.disable_rare_paths();
        self.around.links.end_stalls();
        self.command(Command::Heal);
        let nodes: Vec<NodeId> = self.disks.keys().copied().collect();
        for node in &nodes {
            self.command(Command::Node(NodeAction::Resume, (*node).into()));
            if self.world.broker(*node).is_some() {
                self.command(Command::Node(NodeAction::Release, (*node).into()));
            }
        }
        self.expect("a shutdown has not ended", |it| {
            let stopping = nodes.iter().find(|node| it.world.status(**node) == Some(NodeStatus::Stopping));
            stopping.map(|node| format!("broker {node} is still stopping"))
        });
        nodes.into_iter().for_each(|node| self.command(Command::Node(NodeAction::Start, node.into())));
        self.revive_actors();
    }

    /// Runs until nothing is `unmet`. If the deadline comes first, the run fails and names what still is.
    pub(super) fn expect(&mut self, complaint: &str, unmet: impl Fn(&Self) -> Option<String>) {
        let deadline = self.now() + DEADLINE;
        self.advance(Duration::ZERO);
        while let Some(why) = self.failure().is_none().then(|| unmet(self)).flatten() {
            if self.now() >= deadline {
                return self.fail("liveness", format!("{complaint}: {why}"));
            }
            self.advance(GLANCE);
        }
    }

    fn unrecovered(&self) -> Option<String> {
        self.world.halted().next().or_else(|| self.world.unsettled()).or_else(|| {
            self.ledger().image().topics().find_map(|topic| {
                topic.partitions().find_map(|(id, state)| {
                    let why = match state.replicas.iter().find(|replica| !state.isr.contains(replica)) {
                        _ if state.leader.is_none() => "has no leader".into(),
                        Some(replica) => format!("lacks broker {replica} in its ISR"),
                        None => return None,
                    };
                    Some(format!("{}-{} {why}", topic.name(), id.index))
                })
            })
        })
    }

    fn client_partitions(&self) -> Vec<TopicPartition> {
        let topics = self.ledger().image().topics().filter(|topic| !TopicName::is_internal(topic.name()));
        topics
            .flat_map(|topic| {
                topic.partitions().map(|(id, _)| TopicPartition::new(topic.name().clone(), id.index))
            })
            .collect()
    }
}
