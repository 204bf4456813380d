//! Three fake brokers that really replicate, under a controller that is a few lines long.
//!
//! `cargo run -p mootlog-replica --example fake_broker` cuts a follower off, lets it return, and replaces the leader.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use mootlog_replica::base::{BrokerEpoch, NodeId, Now, PartitionId, TopicId, Uuid};
use mootlog_replica::metadata::record::{
    MetadataRecord, PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord, TopicRecord,
};
use mootlog_replica::metadata::{Loader, MetadataBatch};
use mootlog_replica::storage::{BatchBuilder, MemoryDisk, Origin};
use mootlog_replica::{Acks, Effect, ReplicaConfig, ReplicaManager};

const BROKERS: [NodeId; 3] = [NodeId(0), NodeId(1), NodeId(2)];

struct Cluster {
    /// The controller's log is this loader, and nothing more.
    metadata: Loader,
    brokers: [ReplicaManager; 3],
    now: Now,
    /// Messages to and from this broker are lost.
    cut_off: Option<NodeId>,
}

impl Cluster {
    fn new() -> Self {
        let brokers =
            BROKERS.map(|id| ReplicaManager::new(ReplicaConfig::new(id), Arc::new(MemoryDisk::new())));
        let mut cluster = Self { metadata: Loader::new(), brokers, now: Now::default(), cut_off: None };
        for id in BROKERS {
            cluster.commit(RegisterBrokerRecord::new(id, BrokerEpoch(cluster.metadata.next_offset().0)));
        }
        cluster
    }

    /// Adds a record to the metadata log, and has every broker apply it.
    fn commit(&mut self, record: impl Into<MetadataRecord>) {
        let batch = MetadataBatch::new(self.metadata.next_offset(), vec![record.into()]);
        let delta = self.metadata.load([&batch]).expect("the record fits the image");
        for broker in &mut self.brokers {
            broker.apply(&delta, self.metadata.image(), self.now);
        }
    }

    fn carry_out(&mut self, from: NodeId, effect: Effect) {
        match effect {
            Effect::Send { to, .. } if [Some(from), Some(to)].contains(&self.cut_off) => {}
            Effect::Send { to, message } => self.brokers[to.0 as usize].receive(from, message, self.now),
            Effect::AlterPartition(proposals) => {
                for proposal in proposals {
                    let decision = proposal.decide(from, self.metadata.image());
                    decision.record.into_iter().for_each(|record| self.commit(record));
                    self.brokers[from.0 as usize].isr_answered(proposal, decision.outcome, self.now);
                }
            }
            // A real fake broker answers a parked Produce or Fetch when its wait is `Completed`.
            Effect::Completed { .. } | Effect::Changed { .. } => {}
        }
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.now.mono + span;
        while self.now.mono < end {
            while let Some((from, effect)) =
                BROKERS.iter().find_map(|id| Some((*id, self.brokers[id.0 as usize].poll_effect(self.now)?)))
            {
                self.carry_out(from, effect);
            }
            let next = self.brokers.iter().filter_map(ReplicaManager::next_deadline).fold(end, Ord::min);
            self.now = self.now + (next - self.now.mono);
            self.brokers.iter_mut().for_each(|broker| broker.fire_timers(self.now));
        }
    }

    /// Writes a record, lets a minute pass, and returns the size of the ISR and the high watermark.
    fn produce(&mut self, id: PartitionId, value: &str) -> Result<(usize, i64), Box<dyn Error>> {
        let leader = self.metadata.image().partition(id).and_then(|it| it.leader).ok_or("no leader")?;
        let batch = BatchBuilder::new().record(self.now.wall, None, Some(value.as_bytes())).build_checked();
        self.brokers[leader.0 as usize].append(id, batch, Origin::CLIENT, Acks::All, self.now)?;
        self.run_for(Duration::from_secs(60));

        let replica = self.brokers[leader.0 as usize].partition(id).ok_or("no replica")?;
        let (isr, high_watermark) =
            (replica.leadership().ok_or("no leader")?.isr(), replica.log().high_watermark());
        println!("{value}: leader {leader}, ISR {isr:?}, high watermark {high_watermark}");
        Ok((isr.len(), high_watermark.0))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut cluster, orders) = (Cluster::new(), PartitionId::new(TopicId(Uuid::from_u128(7)), 0));
    cluster.commit(TopicRecord::new("orders", orders.topic));
    cluster.commit(PartitionRecord::new(orders, BROKERS));
    assert_eq!(cluster.produce(orders, "tea")?, (3, 1));

    // The write commits once the leader has had the controller drop the follower from the ISR.
    cluster.cut_off = Some(NodeId(2));
    assert_eq!(cluster.produce(orders, "coffee")?, (2, 2));

    cluster.cut_off = None;
    assert_eq!(cluster.produce(orders, "cocoa")?, (3, 3));

    cluster.commit(PartitionChangeRecord::new(orders).with_leader(NodeId(2)));
    assert_eq!(cluster.produce(orders, "milk")?, (3, 4));
    Ok(())
}

#[test]
fn the_isr_shrinks_and_grows_and_no_record_is_lost() {
    main().unwrap();
}
