//! Which faults a finding names.

use std::time::Duration;

use mootlog_world::{CommandId, Input};

use crate::rig::{LEADER, Rig, batch};

/// The causes of a lost write, if these commands come just before it.
fn causes_after(commands: &str) -> Vec<String> {
    let mut rig = Rig::start();
    for line in commands.split(';') {
        // Some are refused, which `Rig::ctl` would not put up with.
        rig.world.input(Input::Command(CommandId(0), line.parse().unwrap()));
        while rig.world.step().is_some() {}
        while rig.world.poll_output().is_some() {}
    }
    rig.wait(Duration::from_millis(10));
    rig.ctl("hold-replication 2; hold-replication 3");
    rig.produce(1, LEADER, batch([1]).build());
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
    let causes = rig.report().findings.remove(0).faults.into_iter().map(|fault| fault.command);
    causes.filter(|it| !it.starts_with("hold-replication") && it != "elect orders-0 2").collect()
}

#[test]
fn every_kind_of_fault_can_be_a_cause() {
    for fault in ["hold-back heartbeat 50ms from=3", "hold-next 2 3 fetch", "skew-clock 1 wall=5s speed=100%"]
    {
        assert_eq!(causes_after(fault), [fault]);
    }
}

#[test]
fn a_fault_that_was_refused_did_nothing_or_is_over_is_no_cause() {
    for commands in [
        "kill 3; pause 3; hold-metadata 3; start 3; settle",
        "cut 1 1",
        "skew-clock 1 wall=5s; skew-clock 1",
        "delay 1 2 1ms; delay 2 1 0s",
        "hold-back fetch 1ms",
        "fill-disk 3; fail-disk 3; mend-disk 3",
    ] {
        assert_eq!(causes_after(commands), [""; 0], "{commands}");
    }
}

#[test]
fn an_election_that_the_controller_refuses_is_no_cause() {
    let mut rig = Rig::start();
    rig.ctl("hold-replication 2; hold-replication 3");
    rig.produce(1, LEADER, batch([1]).build());
    rig.world.input(Input::Command(CommandId(0), "elect orders-0 100".parse().unwrap()));
    while rig.world.step().is_some() {}
    while rig.world.poll_output().is_some() {}
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
    let faults = rig.report().findings.remove(0).faults;
    assert_eq!(
        Vec::from_iter(faults.iter().map(|fault| &fault.command)),
        ["hold-replication 2", "hold-replication 3", "elect orders-0 2"]
    );
}

#[test]
fn chaos_heals_no_fault_of_the_users() {
    for (fault, cure) in [
        ("hold-back registration 10m", "heal"),
        ("hold-next 2 3 registration", "deliver 2 3"),
        ("delay 2 3 1ms", "heal"),
    ] {
        let mut rig = Rig::with(|config| config.set_chaos(1, false));
        rig.ctl(fault);
        for number in 0..600 {
            rig.produce(rig.leader(), LEADER, batch([number]).build());
            rig.wait(Duration::from_millis(100));
        }
        assert!(rig.commands.iter().all(|(_, line)| line != "heal" && line != cure), "{fault}");
        assert_eq!(rig.world.repairs(), [cure.parse().unwrap()]);
    }
}
