//! Every request at every version, in random order and among failures.
//!
//! The host checks that each call is answered at most once, with a reply that its version can hold.

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;

use super::*;

/// How the ids of the consumer protocol's members begin.
const CONSUMER: &str = "consumer-";
const INSTANCES: [&str; 2] = ["i", "j"];

fn version(rng: &mut Rng, key: ApiKey) -> i16 {
    let versions = Release::default().api(key).unwrap().versions.clone();
    *rng.pick(&Vec::from_iter(versions)).unwrap()
}

/// Sends a request other than ConsumerGroupHeartbeat, mostly in the name of a present member.
fn send_any(rig: &mut Rig, rng: &mut Rng) {
    let group = rig.summary();
    let known = group.as_ref().and_then(|group| rng.pick(&group.members)).filter(|_| !rng.one_in(4));
    let id = known.map_or("", |member| member.id.as_str());
    let sender =
        (id, known.and(group.as_ref()).map_or(-1, |group| group.generation - i32::from(rng.one_in(5))));
    let offset = rng.below(100) as i64;
    macro_rules! send {
        ($api:ident, $request:expr) => {{
            let request = $request;
            rig.send(version(rng, ApiKey::$api), request)
        }};
    }
    match rng.below(18) {
        // A join in a consumer's name would tell the coordinator, falsely, that it has given up its partitions.
        0..=3 => send!(JoinGroup, join(if id.starts_with(CONSUMER) { "" } else { id })),
        4 => rig.send(5 + rng.below(5) as i16, static_join(INSTANCES[rng.index(2)])),
        5..=7 => send!(SyncGroup, sync(sender, &[(id, Bytes::new())])),
        8 => send!(Heartbeat, heartbeat(sender)),
        9 => send!(LeaveGroup, leave(id)),
        10 => send!(OffsetCommit, commit(sender, offset)),
        11 => send!(TxnOffsetCommit, txn_commit(offset % 2, sender, offset)),
        12 => {
            let all = OffsetFetchRequestGroup::default().with_group_id(g()).with_topics(None);
            send!(OffsetFetch, fetch().with_groups(vec![all]).with_require_stable(rng.one_in(2)))
        }
        13 => send!(OffsetDelete, delete_offset()),
        14 => {
            send!(DescribeGroups, DescribeGroupsRequest::default().with_groups(vec![g(), text("h").into()]))
        }
        15 => send!(ConsumerGroupDescribe, ConsumerGroupDescribeRequest::default().with_group_ids(vec![g()])),
        16 => send!(ListGroups, ListGroupsRequest::default()),
        _ => send!(DeleteGroups, delete_group()),
    };
}

/// What a fail-over has to keep: the offsets, and all of a consumer group.
fn durable(rig: &Rig) -> (Vec<OffsetSummary>, Option<GroupSummary>) {
    let group = rig.summary();
    (group.iter().flat_map(|it| it.offsets.clone()).collect(), group.filter(|it| it.kind == "consumer"))
}

fn disturb(rig: &mut Rig, rng: &mut Rng) {
    match rng.below(12) {
        0 => rig.host.refuse_appends = Some(ErrorCode::NOT_ENOUGH_REPLICAS),
        1 => rig.end_waits(Err(ErrorCode::REQUEST_TIMED_OUT)),
        2 => rig.end_transaction(rng.below(2) as i64, rng.one_in(2)),
        3 => rig.jump_wall_clock(4 * DAY),
        4 if rig.coordinator.group_count > 0 => {
            let before = durable(rig);
            if rng.one_in(2) {
                rig.compact();
            }
            rig.coordinator.resigned(&mut rig.host, SHARD);
            assert_eq!(rig.host.open, BTreeMap::new());
            send_any(rig, rng);
            rig.fail_over();
            assert_eq!(durable(rig), before);
        }
        5..=7 => rig.advance(rng.duration(Duration::ZERO..=20 * SECOND)),
        _ => rig.host.refuse_appends = None,
    }
}

fn fresh_consumer(rng: &mut Rng) -> Consumer {
    let assignor = rng.one_in(3).then(|| "range".into());
    let consumer =
        Consumer(Consumer::new(&format!("{CONSUMER}{}", rng.uuid())).0.with_server_assignor(assignor));
    if rng.one_in(3) { consumer.of_instance(INSTANCES[rng.index(2)]) } else { consumer }
}

fn step_consumer(rig: &mut Rig, rng: &mut Rng, consumer: &mut Consumer) {
    let leaving = rng.one_in(6);
    let error = match rng.below(4) {
        _ if leaving => consumer.at(-1 - rng.below(2) as i32).heartbeat(rig),
        0 => ErrorCode(rig.ask(0, consumer.0.clone()).error_code),
        1 => consumer.ping(rig),
        _ => consumer.heartbeat(rig),
    };
    if leaving || (error.is_error() && error != ErrorCode::COORDINATOR_NOT_AVAILABLE) {
        *consumer = fresh_consumer(rng);
    }
}

#[test]
fn every_call_is_answered_memory_mirrors_the_log_and_no_partition_has_two_owners() {
    let probes = Probes::default();
    for seed in 0..100 {
        let rng = &mut Rng::new(seed, "groups");
        let mut rig = Rig::with(&[("group.initial.rebalance.delay.ms", ["0", "3000"][rng.index(2)])]);
        rig.host.probes = probes.clone();
        let mut consumers = Vec::from_iter((0..rng.below(4)).map(|_| fresh_consumer(rng)));
        for _ in 0..200 {
            let place = rng.index(consumers.len());
            match (rng.below(8), consumers.get_mut(place)) {
                (0, _) => rig.end_waits(Ok(())),
                (1 | 2, _) => disturb(&mut rig, rng),
                (3..=5, Some(consumer)) => step_consumer(&mut rig, rng, consumer),
                _ => send_any(&mut rig, rng),
            }
            let members = rig.summary().map(|group| group.members).unwrap_or_default();
            let live =
                consumers.iter().filter(|it| members.iter().any(|member| it.0.member_id == *member.id));
            let owned = Vec::from_iter(live.flat_map(Consumer::owned));
            assert_eq!(BTreeSet::from_iter(&owned).len(), owned.len(), "seed {seed}");
        }
        rig.host.refuse_appends = None;
        for _ in 0..2 {
            rig.end_waits(Ok(()));
            rig.advance(400 * SECOND);
        }
        assert_eq!(rig.host.open, BTreeMap::new(), "seed {seed}");
        assert!(rig.summary().is_none_or(|group| group.members.is_empty()), "seed {seed}");
    }
    for mark in [Mark::GroupUpgraded, Mark::GroupDowngraded, Mark::AssignmentOvertaken, Mark::OffsetsExpired]
    {
        assert!(probes.hits(mark) > 0, "{mark:?}");
    }
}
