//! Works out one partition's next state: its reassignment, eligible leader replicas and leader.

use mootlog_base::{Mark, NodeId, PartitionId, Probes};

use crate::features::FeatureRules;
use crate::record::{NodeList, PartitionChangeRecord};
use crate::{ConfigResource, MetadataImage, Nodes, PartitionState};

pub(crate) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
pub(crate) const UNCLEAN_LEADER_ELECTION: &str = "unclean.leader.election.enable";

/// The settings that hold where the metadata log has none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Defaults {
    pub(crate) min_insync_replicas: usize,
    pub(crate) unclean_leader_election: bool,
    /// Whether that setting counts at all, here or in the log.
    pub(crate) obeys_unclean_setting: bool,
}

/// How far an election may go. Only a controller asks for a preferred or a forced one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Election {
    /// Keep the leader if it can stay, and otherwise take a replica that holds every committed record.
    Clean,
    /// The same, but the first replica takes over if it can.
    #[cfg(feature = "quorum")]
    Preferred,
    /// As a last resort take any replica that is up.
    Unclean,
    /// Take this replica, whatever it holds.
    #[cfg(feature = "quorum")]
    Forced(NodeId),
}

/// A change that is being built. The caller edits the target state, and [`Change::into_record`] works out the
/// leader and the ELR from it.
#[derive(Debug)]
pub(crate) struct Change<'a> {
    id: PartitionId,
    current: &'a PartitionState,
    pub(crate) target: PartitionState,
    pub(crate) election: Election,
    min_insync_replicas: usize,
    rules: FeatureRules,
    /// A broker that is about to be fenced or replaced, though the image does not show that yet.
    leaving: Option<NodeId>,
    /// Whether the leaving broker may have lost records.
    distrusted: bool,
    image: &'a MetadataImage,
    probes: &'a Probes,
}

impl<'a> Change<'a> {
    /// Starts a change of a partition that exists. Its election is unclean if the topic allows that.
    pub(crate) fn new(
        image: &'a MetadataImage,
        id: PartitionId,
        defaults: Defaults,
        probes: &'a Probes,
    ) -> Self {
        let topic = image.topic(id.topic).expect("the topic exists");
        let current = topic.partition(id.index).expect("the partition exists");
        // These two have the same name for a topic and for the cluster.
        let setting = |key: &str| {
            let resources = [ConfigResource::Topic(topic.name().clone()), ConfigResource::Cluster];
            resources.iter().find_map(|resource| image.configs(resource).get(key)).map(|value| value.trim())
        };
        let unclean = setting(UNCLEAN_LEADER_ELECTION).map(|on| on.eq_ignore_ascii_case("true"));
        let unclean = defaults.obeys_unclean_setting && unclean.unwrap_or(defaults.unclean_leader_election);
        let min_isr = setting(MIN_INSYNC_REPLICAS).and_then(|count| count.parse().ok());
        Self {
            id,
            current,
            target: PartitionState::clone(current),
            election: if unclean { Election::Unclean } else { Election::Clean },
            min_insync_replicas: min_isr.unwrap_or(defaults.min_insync_replicas),
            rules: image.rules(),
            leaving: None,
            distrusted: false,
            image,
            probes,
        }
    }

    /// Takes `broker` out of the ISR and the election and, if it may have lost records, out of the ELR too.
    #[cfg(feature = "quorum")]
    pub(crate) fn without(mut self, broker: NodeId, distrusted: bool) -> Self {
        self.target.isr.retain(|member| *member != broker);
        Self { leaving: Some(broker), distrusted, ..self }
    }

    #[cfg(feature = "quorum")]
    pub(crate) fn with_election(self, election: Election) -> Self {
        Self { election, ..self }
    }

    /// The record that makes the change, unless it alters nothing.
    pub(crate) fn into_record(mut self) -> Option<PartitionChangeRecord> {
        self.complete_reassignment();
        if self.rules.has_elr {
            self.update_elr();
        } else {
            self.keep_last_in_sync();
        }
        self.install(self.choose_leader());
        (self.target != *self.current).then(|| self.differences())
    }

    /// Whether `broker` is known to hold every committed record, and may therefore lead.
    pub(crate) fn is_complete(&self, broker: NodeId) -> bool {
        let PartitionState { isr, elr, .. } = &self.target;
        if isr.is_empty() { elr.contains(&broker) } else { isr.contains(&broker) }
    }

    fn is_available(&self, broker: NodeId) -> bool {
        Some(broker) != self.leaving && self.target.replicas.contains(&broker) && self.image.is_active(broker)
    }

    /// A reassignment ends in whichever change first finds every replica that stays in sync.
    fn complete_reassignment(&mut self) {
        let target = &mut self.target;
        // Completing would take the partition away from the broker that is being made its leader.
        #[cfg(feature = "quorum")]
        if matches!(self.election, Election::Forced(broker) if target.removing.contains(&broker)) {
            return;
        }
        let stays = |broker: &NodeId| !target.removing.contains(broker);
        if target.is_reassigning() && target.replicas.iter().all(|id| !stays(id) || target.isr.contains(id)) {
            self.probes.mark(Mark::ReassignmentCompleted);
            target.replicas.retain(|broker| stays(broker));
            target.isr.retain(|broker| stays(broker));
            (target.adding, target.removing) = Default::default();
        }
    }

    /// Below the minimum ISR the high watermark stands still, so a replica that drops out misses no committed
    /// record and stays eligible (KIP-966).
    fn update_elr(&mut self) {
        let Self { current, target, .. } = self;
        target.elr.clear();
        if target.isr.len() < self.min_insync_replicas.min(target.replicas.len()) {
            let was_complete = |broker: &NodeId| current.isr.contains(broker) || current.elr.contains(broker);
            let distrusted = self.leaving.filter(|_| self.distrusted);
            let dropped = target.replicas.iter().copied().filter(|broker| !target.isr.contains(broker));
            target.elr.extend(dropped.filter(|broker| was_complete(broker) && Some(*broker) != distrusted));
            target.elr.sort();
        }
        // A partition that lost its leader before ELR was turned on lists that leader in its ISR.
        if current.leader.is_none() && target.isr.is_empty() && !current.isr.is_empty() {
            target.last_known_elr = Nodes::from_slice(&current.isr[..1]);
        }
    }

    /// Without ELR the last replica in sync stays listed, since only it can lead again, whatever it has lost.
    fn keep_last_in_sync(&mut self) {
        let Self { current, target, .. } = self;
        (target.elr, target.last_known_elr) = Default::default();
        if target.isr.is_empty() {
            target.isr = current.isr.iter().copied().filter(|it| target.replicas.contains(it)).collect();
        }
    }

    fn choose_leader(&self) -> Option<NodeId> {
        let PartitionState { replicas, elr, isr, last_known_elr, .. } = &self.target;
        let first_choice = match self.election {
            #[cfg(feature = "quorum")]
            Election::Forced(broker) => return Some(broker),
            #[cfg(feature = "quorum")]
            Election::Preferred => replicas.first(),
            Election::Clean | Election::Unclean => None,
        };
        let in_order = first_choice.into_iter().chain(&self.current.leader).chain(replicas);
        let clean = in_order.filter(|broker| self.is_complete(**broker));
        // With no complete replica left, the last leader is the best guess, whatever the topic's setting.
        let last_leader = last_known_elr.iter().filter(|_| isr.is_empty() && elr.is_empty());
        let any = replicas.iter().filter(|_| self.election == Election::Unclean);
        clean.chain(last_leader).chain(any).copied().find(|broker| self.is_available(*broker))
    }

    fn install(&mut self, leader: Option<NodeId>) {
        self.target.leader = leader;
        let Some(leader) = leader else {
            if let Some(last_leader) = self.current.leader {
                self.probes.mark(Mark::PartitionLeftLeaderless);
                self.target.last_known_elr = self.rules.has_elr.then_some(last_leader).into_iter().collect();
            }
            return;
        };
        if !self.is_complete(leader) {
            let was_last_leader = self.target.last_known_elr.contains(&leader);
            self.probes.mark(if was_last_leader {
                Mark::LastKnownLeaderElected
            } else {
                Mark::UncleanElection
            });
            self.target.isr = Nodes::from_slice(&[leader]);
            self.target.elr.clear();
            self.target.recovering = true;
        } else if self.target.isr.is_empty() {
            self.probes.mark(Mark::EligibleReplicaElected);
            self.target.isr.push(leader);
            self.target.elr.retain(|broker| *broker != leader);
        }
        self.target.last_known_elr.clear();
    }

    fn differences(&self) -> PartitionChangeRecord {
        let Self { current, target, .. } = self;
        let list = |field: fn(&PartitionState) -> &Nodes| {
            (field(target) != field(current)).then(|| NodeList(field(target).to_vec()))
        };
        // Naming the same leader again starts a new epoch, which fences the fetches of a dropped replica.
        let drops_replica = current.replicas.iter().any(|broker| !target.replicas.contains(broker));
        let shrinks = current.isr.iter().any(|broker| !target.isr.contains(broker));
        let starts_epoch =
            target.leader != current.leader || drops_replica || (shrinks && self.rules.shrink_starts_epoch);
        PartitionChangeRecord {
            id: self.id,
            isr: list(|state| &state.isr),
            leader: starts_epoch.then(|| target.leader.unwrap_or(NodeId::NONE)),
            replicas: list(|state| &state.replicas),
            removing: list(|state| &state.removing),
            adding: list(|state| &state.adding),
            recovering: (target.recovering != current.recovering).then_some(target.recovering),
            elr: list(|state| &state.elr),
            last_known_elr: list(|state| &state.last_known_elr),
        }
    }
}
