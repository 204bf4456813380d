//! Seeded runs of everything going wrong at once, under the network's own checks.

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{Mark, NodeId, RarePath, TopicPartition};
use mootlog_metadata::MetadataImage;
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, ElectionType, TopicRef};

use crate::network::{BROKERS, Network, SECOND, VOTERS, create};

const SEEDS: u64 = 30;

fn request(network: &mut Network) -> ControllerRequest {
    let topic = format!("t{}", network.rng.below(3));
    let mut replicas = BROKERS.to_vec();
    network.rng.shuffle(&mut replicas);
    replicas.truncate(network.rng.index(4));
    match network.rng.below(7) {
        0 | 1 => create(&topic, 3),
        2 => ControllerRequest::DeleteTopics(vec![TopicRef::Name(topic.into())]),
        3 => ControllerRequest::ElectLeaders { election: ElectionType::Unclean, partitions: None },
        4 => ControllerRequest::AlterPartitionReassignments {
            targets: vec![(
                TopicPartition::new(topic, 0),
                Some(replicas).filter(|replicas| !replicas.is_empty()),
            )],
            allow_replication_factor_change: true,
        },
        _ => ControllerRequest::AllocateProducerIds,
    }
}

fn disturb(network: &mut Network, node: NodeId) {
    let (now, running) = (network.now, network.brokers.contains_key(&node));
    match network.rng.below(20) {
        0 => network.kill(node),
        1 => drop(network.isolated.insert(node)),
        2 | 3 => network.heal(),
        4 if running => network.client(node).begin_shutdown(now),
        5 | 6 if running => {
            let held = network.rng.one_in(3);
            network.client(node).hold_metadata(held, now);
        }
        _ if running && network.brokers[&node].may_stop => {
            let epoch = network.client(node).broker_epoch();
            network.start_broker(node, epoch);
        }
        _ if running => {
            let request = request(network);
            network.send(node, request);
        }
        _ => network.start(node),
    }
}

fn assert_sound(image: &MetadataImage) {
    for (id, state) in image.topics().flat_map(|topic| topic.partitions()) {
        let leads_its_isr = state.leader.map_or(state.isr.is_empty(), |leader| state.isr.contains(&leader));
        let all_assigned = state.isr.iter().chain(&state.elr).all(|broker| state.replicas.contains(broker));
        let isr_is_active =
            state.isr.iter().all(|broker| image.is_active(*broker) && !state.elr.contains(broker));
        assert!(leads_its_isr && all_assigned && isr_is_active, "{id}: {state:?}");
    }
}

fn run(seed: u64) -> Network {
    let voters = if seed.is_multiple_of(3) { 1 } else { 3 };
    let nodes = [&VOTERS[..voters], &BROKERS].concat();
    let mut network = Network::new(seed, voters);
    for path in [RarePath::ShortMetadataFetch, RarePath::EarlyMetadataSnapshot, RarePath::SplitMetadataChange]
    {
        if network.rng.one_in(2) {
            network.probes.enable(path, &mut network.rng);
        }
    }
    network.unreliable = true;
    for _ in 0..200 {
        let node = *network.rng.pick(&nodes).unwrap();
        disturb(&mut network, node);
        let pause = network.rng.duration(Duration::ZERO..=SECOND / 4);
        network.run(pause);
        network.voters.values().for_each(|node| assert_sound(node.image()));
    }

    network.unreliable = false;
    network.heal();
    network.start_all();
    let now = network.now;
    BROKERS.into_iter().for_each(|broker| network.client(broker).hold_metadata(false, now));
    network.run(10 * SECOND);
    for broker in BROKERS {
        if network.brokers[&broker].may_stop {
            network.start_broker(broker, None);
        }
    }
    network.run(SECOND);
    network
}

#[test]
fn a_cluster_settles_after_any_run_of_faults() {
    let mut reached = BTreeSet::<Mark>::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let network = run(seed);
        network.assert_settled();
        let mut blocks = BTreeSet::new();
        for outcome in network.brokers.values().flat_map(|broker| broker.outcomes.values()) {
            if let Ok(ControllerResponse::AllocateProducerIds(block)) = outcome {
                assert!(blocks.insert(block.start), "{block:?} was given out twice");
            }
        }
        reached.extend(Mark::ALL.iter().filter(|mark| network.probes.hits(**mark) > 0));
    }
    for mark in [Mark::ControllerResigned, Mark::MetadataSnapshotInstalled, Mark::AbandonedConnectionRefused]
    {
        assert!(reached.contains(&mark), "{}", mark.name());
    }
}

#[test]
fn a_seed_fixes_every_message() {
    assert_eq!(run(1).trace, run(1).trace);
    assert_ne!(run(1).trace, run(2).trace);
}
