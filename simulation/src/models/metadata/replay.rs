//! What a metadata log replays to (KIP-631, KIP-868).

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::Offset;
use mootlog_metadata::record::{MetadataRecord, NodeList};
use mootlog_metadata::{MetadataBatch, MetadataImage, Nodes};

use super::REPLAY;
use super::cluster::{Broker, Cluster, State};
use crate::models::{Verdict, must, must_have};

#[derive(Debug, Default)]
pub(in crate::models) struct Replay {
    batches: BTreeMap<Offset, Arc<MetadataBatch>>,
    pub(super) cluster: Cluster,
    /// The offset up to which `cluster` reflects the log.
    pub(super) end: Offset,
    /// The records of the open transaction.
    withheld: Option<Vec<MetadataRecord>>,
}

impl Replay {
    /// Takes a batch that a controller has seen committed, and the image that the real loader has made of the log.
    pub(in crate::models) fn take(&mut self, batch: &Arc<MetadataBatch>, image: &MetadataImage) -> Verdict {
        let offset = batch.base_offset;
        if let Some(first) = self.batches.get(&offset) {
            must!(REPLAY, first.records == batch.records, "has committed other records at offset {offset}");
            return Ok(());
        }
        let next = self.batches.values().next_back().map_or(Offset::ZERO, |last| last.end_offset());
        must_have!(REPLAY, "its next batch at offset", offset, next);
        self.batches.insert(offset, batch.clone());
        for (offset, record) in batch.iter() {
            match (record, &mut self.withheld) {
                (MetadataRecord::BeginTransaction(_), _) => self.withheld = Some(Vec::new()),
                (MetadataRecord::AbortTransaction(_), _) => self.withheld = None,
                (MetadataRecord::EndTransaction(_), withheld) => {
                    withheld.take().iter().flatten().for_each(|record| apply(&mut self.cluster, record));
                }
                (_, Some(withheld)) => withheld.push(record.clone()),
                (_, None) => apply(&mut self.cluster, record),
            }
            if self.withheld.is_none() {
                self.end = offset.next();
            }
        }
        must_have!(REPLAY, "a log that loads up to offset", image.end_offset(), self.end);
        self.cluster.compare(REPLAY, image)
    }
}

fn apply(cluster: &mut Cluster, record: &MetadataRecord) {
    match record {
        MetadataRecord::RegisterBroker(it) => {
            let (fenced, stopping) = (it.fenced, it.in_controlled_shutdown);
            cluster
                .brokers
                .insert(it.id, Broker { epoch: it.epoch, incarnation: it.incarnation, fenced, stopping });
        }
        MetadataRecord::UnregisterBroker(it) => _ = cluster.brokers.remove(&it.id),
        MetadataRecord::BrokerChange(it) => {
            cluster.brokers.entry(it.id).and_modify(|broker| {
                broker.fenced = it.fenced.unwrap_or(broker.fenced);
                broker.stopping = broker.stopping || it.enters_controlled_shutdown;
            });
        }
        MetadataRecord::Topic(it) => _ = cluster.topics.insert(it.id, it.name.clone()),
        MetadataRecord::RemoveTopic(it) => cluster.remove_topic(it.id),
        MetadataRecord::Partition(it) => {
            let state = State {
                leader: it.leader.known(),
                leader_epoch: it.leader_epoch.0,
                partition_epoch: it.partition_epoch.0,
                replicas: it.replicas[..].into(),
                isr: it.isr[..].into(),
                elr: it.elr[..].into(),
                last_leader: it.last_known_elr[..].into(),
                adding: it.adding[..].into(),
                removing: it.removing[..].into(),
                recovering: it.recovering,
            };
            cluster.partitions.insert(it.id, state);
        }
        MetadataRecord::PartitionChange(it) => {
            let Some(state) = cluster.partitions.get_mut(&it.id) else { return };
            let set = |list: &mut Nodes, new: &Option<NodeList>| {
                new.iter().for_each(|new| *list = new.0[..].into())
            };
            set(&mut state.replicas, &it.replicas);
            set(&mut state.isr, &it.isr);
            set(&mut state.elr, &it.elr);
            set(&mut state.last_leader, &it.last_known_elr);
            set(&mut state.adding, &it.adding);
            set(&mut state.removing, &it.removing);
            state.recovering = it.recovering.unwrap_or(state.recovering);
            state.partition_epoch += 1;
            if let Some(leader) = it.leader {
                (state.leader, state.leader_epoch) = (leader.known(), state.leader_epoch + 1);
            }
        }
        MetadataRecord::ClearElr(it) => cluster.clear_elr(&it.topic),
        MetadataRecord::Config(it) => {
            let key = (it.resource(), it.key.clone());
            cluster.configs.remove(&key);
            cluster.configs.extend(it.value.clone().map(|value| (key, value)));
        }
        MetadataRecord::FeatureLevel(it) => {
            cluster.features.insert(it.name.clone(), it.level);
            cluster.features.retain(|_, level| *level > 0);
        }
        MetadataRecord::Acl(it) => _ = cluster.acls.insert(it.id, it.acl()),
        MetadataRecord::RemoveAcl(it) => _ = cluster.acls.remove(&it.id),
        MetadataRecord::ProducerIds(it) => cluster.next_producer_id = it.next_producer_id.0,
        _ => {}
    }
}
