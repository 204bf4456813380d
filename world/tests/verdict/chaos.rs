use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use mootlog_base::TopicPartition;
use mootlog_report::verdict::FindingKind::*;

use crate::rig::{ALL, LEADER, Rig, batch};

fn under_chaos(seed: u64, lossy: bool) -> Rig {
    Rig::with(|config| config.set_chaos(seed, lossy))
}

/// Sends each batch until it is acknowledged, and returns how many records the partition has in the end.
fn deliver(rig: &mut Rig, acks: i16, pause: Duration, batches: impl IntoIterator<Item = Bytes>) -> i64 {
    for batch in batches {
        let began = rig.world.now().mono;
        while rig.produce(rig.leader().max(1), acks, batch.clone()) != Some(0) {
            assert!(rig.world.now().mono - began < Duration::from_secs(15), "stuck after {:?}", rig.commands);
            rig.wait(Duration::from_millis(50));
        }
        rig.wait(pause);
    }
    rig.ctl("settle");
    assert_eq!(rig.world.repairs(), [], "chaos heals");
    let id = rig.world.image().topic_named("orders").unwrap().partitions().next().unwrap().0;
    let leader = rig.world.partition(&TopicPartition::new("orders", 0)).unwrap().leader;
    rig.world.broker(leader).unwrap().replicas().partition(id).unwrap().log().end_offset().0
}

fn careless(rig: &mut Rig, writes: i64) -> i64 {
    deliver(rig, LEADER, Duration::ZERO, (0..writes).map(|number| batch([number]).build()))
}

fn careful(rig: &mut Rig, writes: i64, pause: Duration) -> i64 {
    let mut producer = rig.producer(false);
    deliver(rig, ALL, pause, (0..writes).map(|number| producer.batch(number..number + 1)))
}

#[test]
fn twenty_careless_writes_are_convicted_of_just_what_the_log_shows() {
    for seed in 0..20 {
        let mut rig = under_chaos(seed, false);
        let stored = careless(&mut rig, 20);
        let report = rig.report();
        assert!(report.count(Lost) > 0, "seed {seed}: {:?}", rig.commands);
        assert_eq!(
            stored,
            20 - report.count(Lost) as i64 + report.count(Doubled) as i64,
            "seed {seed}: {report}"
        );
        assert!(report.findings.iter().all(|finding| !finding.faults.is_empty()), "seed {seed}: {report}");
    }
}

#[test]
fn a_careful_producer_survives_every_fault_and_is_not_drowned() {
    let mut verbs = BTreeSet::new();
    for seed in 0..6 {
        let mut rig = Rig::with(|config| {
            config.controllers = 1 + 2 * (seed as usize % 2);
            config.set_chaos(seed, false);
        });
        assert_eq!(careful(&mut rig, 600, Duration::from_millis(100)), 600);
        assert_eq!(rig.findings(), [], "seed {seed}");
        assert!(
            rig.world.now().mono.as_micros() < 80_000_000,
            "a minute's work took {}",
            rig.world.now().mono
        );
        verbs.extend(rig.commands.iter().map(|(_, line)| line.split(' ').next().unwrap().to_owned()));
    }
    for verb in
        ["kill", "stop", "pause", "isolate", "cut", "elect", "hold-replication", "hold-metadata", "rule"]
    {
        assert!(verbs.contains(verb), "{verb} is not among {verbs:?}");
    }
    assert!(!verbs.contains("power-cut"));
}

#[test]
fn producers_expire_only_before_any_other_fault() {
    let mut expiries = 0;
    for seed in 0..12 {
        let mut rig = Rig::with(|config| {
            config.set_chaos(seed, false);
            config.chaos.as_mut().unwrap().families = "upkeep".parse().unwrap();
        });
        let before = rig.commands.len();
        assert_eq!(careful(&mut rig, 60, Duration::from_millis(100)), 60, "seed {seed}");
        // The fault's first command holds a request back.
        let commands = &rig.commands[before..];
        let expiry = commands.iter().rposition(|(_, line)| line == "expire-producers");
        assert!(expiry.is_none_or(|place| place == 1), "seed {seed}: {commands:?}");
        expiries += usize::from(expiry.is_some());
    }
    assert!(expiries > 0);
}

#[test]
fn lossy_chaos_loses_what_all_acknowledged() {
    for seed in 0..10 {
        let mut rig = under_chaos(seed, true);
        let stored =
            deliver(&mut rig, ALL, Duration::from_millis(5), (0..100).map(|number| batch([number]).build()));
        let report = rig.report();
        assert!(report.count(Lost) > 0, "seed {seed}: {:?}", rig.commands);
        assert_eq!(
            stored,
            100 - report.count(Lost) as i64 + report.count(Doubled) as i64,
            "seed {seed}: {report}"
        );
    }
}

#[test]
fn a_seed_repeats_its_faults_and_its_verdict() {
    let run = |seed| {
        let mut rig = under_chaos(seed, false);
        careless(&mut rig, 100);
        (rig.report(), rig.commands)
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1).1, run(2).1);
}

#[test]
fn chaos_gives_way_to_a_fault_of_the_users() {
    for seed in 0..10 {
        let mut rig = under_chaos(seed, false);
        for number in 0.. {
            rig.produce(1, LEADER, batch([number]).build());
            if !rig.world.repairs().is_empty() {
                break;
            }
        }
        rig.ctl("kill 3");
        assert_eq!(rig.world.repairs(), ["start 3".parse().unwrap()]);
        rig.ctl("settle");
        let before = rig.commands.len();
        (0..100).for_each(|number| _ = rig.produce(rig.leader(), ALL, batch([number]).build()));
        assert!(rig.commands[before..].iter().all(|(_, line)| line.contains("rule")), "{:?}", rig.commands);
    }
}
