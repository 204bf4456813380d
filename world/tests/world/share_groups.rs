//! Share groups as their coordinators and an administrator see them.

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup, DescribeShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::write_share_group_state_request::{PartitionData, StateBatch, WriteStateData};
use kafka_protocol::messages::*;
use mootlog_base::{ErrorCode, TopicPartition};
use mootlog_protocol::Release;
use mootlog_protocol::wire::{text, topic_name, wire_uuid};

use super::access::{guarded, last_reply, login};
use super::*;

const SECOND: Duration = Duration::from_secs(1);
const GROUPS: &str = "__consumer_offsets";
const STATES: &str = "__share_group_state";
const ACKNOWLEDGED: i8 = 2;

/// Three brokers with the topic `t` of two partitions. Every request is about the group `g`.
struct Rig {
    cluster: Cluster,
    connections: u64,
    /// Whom each connection logs in as.
    user: Option<&'static str>,
}

fn g() -> GroupId {
    GroupId("g".into())
}

impl Rig {
    fn new() -> Self {
        Self::with(Settings::new(Release::V4_4, 3), None)
    }

    fn with(mut settings: Settings, user: Option<&'static str>) -> Self {
        for name in ["offsets.topic.num.partitions", "share.coordinator.state.topic.num.partitions"] {
            _ = settings.set(name, "1").unwrap();
        }
        let mut rig =
            Self { cluster: Cluster::start_with(WorldConfig::new(settings, 0)), connections: 1, user };
        rig.cluster.command("create-topic t:2");
        rig.call(NodeId(1), &FindCoordinatorRequest::default().with_key("g".into()), 3);
        rig
    }

    fn leader(&self, topic: &str) -> NodeId {
        self.cluster.0.partition(&TopicPartition::new(topic, 0)).unwrap().leader
    }

    fn send<R: Request>(&mut self, broker: NodeId, request: &R, version: i16) -> Vec<Output> {
        self.connections += 1;
        let connection = ConnectionId(self.connections);
        self.cluster.run(Input::Connect { connection, broker, listener: 0, host: "::1".into() });
        if let Some(user) = self.user {
            self.cluster.run(Input::Bytes(connection, login(user, &format!("{user}-hush"))));
        }
        self.cluster.run(Input::Bytes(connection, frame(request, version)))
    }

    fn call<R: Request>(&mut self, broker: NodeId, request: &R, version: i16) -> R::Response {
        last_reply(&self.send(broker, request, version), version).expect("nothing healthy waits for a timer")
    }

    fn ask<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.call(self.leader(GROUPS), request, version)
    }

    fn beat(&mut self, member: &str, epoch: i32) -> ShareGroupHeartbeatResponse {
        let request = ShareGroupHeartbeatRequest::default().with_group_id(g()).with_member_id(text(member));
        let topics = (epoch == 0).then(|| vec![topic_name("t")]);
        self.ask(&request.with_member_epoch(epoch).with_subscribed_topic_names(topics), 1)
    }

    /// Has members join and then follow the target. Returns their epoch.
    fn settle(&mut self, members: &[&str]) -> i32 {
        let mut epoch = 0;
        for _ in 0..3 {
            members.iter().for_each(|member| epoch = self.beat(member, 0).member_epoch);
            self.cluster.wait(SECOND);
        }
        epoch
    }

    /// How many partitions each member has.
    fn shares(&self) -> Vec<usize> {
        self.cluster.0.group("g").unwrap().summary.members.iter().map(|it| it.assignment.len()).collect()
    }

    fn fill(&mut self, count: usize) {
        let request = self.cluster.write("t", b"tea");
        (0..count).for_each(|_| _ = self.call(self.leader("t"), &request, 9));
    }

    /// Stores what the leader of `t-0` would after an acknowledgement.
    fn acknowledge(&mut self, first: i64, last: i64, finished: i32) {
        let batch = StateBatch::default().with_first_offset(first).with_last_offset(last);
        let partition =
            (PartitionData::default().with_state_epoch(i32::MAX).with_delivery_complete_count(finished))
                .with_state_batches(vec![batch.with_delivery_state(ACKNOWLEDGED).with_delivery_count(1)]);
        let id = wire_uuid(self.cluster.0.image().topic_named("t").unwrap().id());
        let topic = WriteStateData::default().with_topic_id(id).with_partitions(vec![partition]);
        let request =
            WriteShareGroupStateRequest::default().with_group_id("g".into()).with_topics(vec![topic]);
        assert_eq!(self.call(self.leader(STATES), &request, 1).results[0].partitions[0].error_code, 0);
    }

    fn describe_offsets(&mut self, named: bool) -> DescribeShareGroupOffsetsResponse {
        let topic = DescribeShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name("t"));
        let group = DescribeShareGroupOffsetsRequestGroup::default().with_group_id(g());
        let group = group.with_topics(named.then(|| vec![topic.with_partitions(vec![0])]));
        self.ask(&DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]), 1)
    }

    /// The start offset and the lag of each partition.
    fn offsets(&mut self) -> Vec<(i64, i64)> {
        let partitions =
            self.describe_offsets(false).groups.remove(0).topics.into_iter().flat_map(|it| it.partitions);
        partitions.map(|it| (it.start_offset, it.lag)).collect()
    }

    fn alter(&mut self, offset: i64) -> ErrorCode {
        let reply = self.ask(&alteration(offset), 0);
        ErrorCode(reply.responses.first().map_or(reply.error_code, |it| it.partitions[0].error_code))
    }

    fn delete_offsets(&mut self) -> ErrorCode {
        let topic = DeleteShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name("t"));
        let reply = self
            .ask(&DeleteShareGroupOffsetsRequest::default().with_group_id(g()).with_topics(vec![topic]), 0);
        ErrorCode(reply.responses.first().map_or(reply.error_code, |it| it.error_code))
    }

    fn delete(&mut self) -> ErrorCode {
        ErrorCode(
            self.ask(&DeleteGroupsRequest::default().with_groups_names(vec![g()]), 2).results[0].error_code,
        )
    }

    fn holds(&mut self, condition: &str) -> bool {
        let line = format!("wait {condition} within=0s");
        let outputs = self.cluster.run(Input::Command(CommandId(0), line.parse().unwrap()));
        outputs.iter().any(|output| matches!(output, Output::Done(_, Ok(_))))
    }

    /// Has the state topic led by another broker than the groups' topic, and returns that broker.
    fn part_coordinators(&mut self) -> NodeId {
        let other = NodeId(self.leader(GROUPS).0 % 3 + 1);
        if self.leader(STATES) != other {
            self.cluster.command(&format!("elect {STATES}-0 {other}"));
        }
        other
    }
}

fn alteration(offset: i64) -> AlterShareGroupOffsetsRequest {
    let partition = AlterShareGroupOffsetsRequestPartition::default().with_start_offset(offset);
    let topic = AlterShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name("t"));
    AlterShareGroupOffsetsRequest::default()
        .with_group_id(g())
        .with_topics(vec![topic.with_partitions(vec![partition])])
}

#[test]
fn a_partition_is_assigned_once_it_has_a_state_and_the_interval_has_passed() {
    let mut rig = Rig::new();
    let joined = rig.beat("a", 0);
    assert_eq!((joined.member_epoch, joined.assignment.unwrap().topic_partitions.len()), (2, 0));
    assert_eq!(rig.offsets(), [(-1, -1); 2]);
    assert_eq!((rig.beat("a", 2).assignment, rig.holds("members g 1")), (None, false));
    rig.cluster.wait(SECOND);
    assert_eq!(rig.beat("a", 2).assignment.unwrap().topic_partitions[0].partitions, [0, 1]);
    assert!(rig.holds("members g 1"));
}

#[test]
fn only_the_present_and_the_previous_epoch_pass() {
    let mut rig = Rig::new();
    let epoch = rig.settle(&["a"]);
    let codes = [("a", epoch + 1), ("a", 1), ("a", 2), ("a", epoch), ("b", epoch), ("b", -1), ("a", -1)]
        .map(|(member, epoch)| ErrorCode(rig.beat(member, epoch).error_code));
    let (fenced, unknown, none) =
        (ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::NONE);
    assert_eq!(codes, [fenced, fenced, none, none, unknown, unknown, none]);
}

#[test]
fn a_groups_settings_apply_from_its_next_heartbeat() {
    let mut rig = Rig::new();
    rig.cluster.command("configure-group g share.assignment.interval.ms=0");
    assert_eq!(rig.beat("a", 0).heartbeat_interval_ms, 5000);
    rig.cluster.command("configure-group g share.heartbeat.interval.ms=6000 share.session.timeout.ms=60000");
    assert_eq!((rig.beat("a", 2).heartbeat_interval_ms, rig.shares()), (6000, vec![2]));
    rig.cluster.wait(59 * SECOND);
    assert_eq!(rig.shares(), [2]);
    rig.cluster.wait(SECOND);
    assert!(rig.holds("members g 0"));
}

#[test]
fn a_fetch_that_asks_for_no_records_lists_no_partition() {
    let mut rig = Rig::new();
    rig.settle(&["a"]);
    let id = wire_uuid(rig.cluster.0.image().topic_named("t").unwrap().id());
    let topic = share_fetch_request::FetchTopic::default()
        .with_topic_id(id)
        .with_partitions(vec![Default::default()]);
    let request = ShareFetchRequest::default().with_group_id(Some(g())).with_member_id(Some("a".into()));
    let listed = [0, 1].map(|records| {
        let request = request.clone().with_topics(vec![topic.clone()]).with_max_records(records);
        let mut outputs = rig.send(rig.leader("t"), &request, 2);
        outputs.extend(rig.cluster.wait(SECOND));
        last_reply::<ShareFetchResponse>(&outputs, 2).map(|reply| (reply.error_code, reply.responses.len()))
    });
    assert_eq!(listed, [Some((0, 0)), Some((0, 1))]);
}

#[test]
fn a_full_group_takes_no_more_members() {
    let mut settings = Settings::new(Release::V4_4, 3);
    _ = settings.set("group.share.max.size", "1").unwrap();
    let mut rig = Rig::with(settings, None);
    let codes = ["a", "b", "a"].map(|member| ErrorCode(rig.beat(member, 0).error_code));
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::GROUP_MAX_SIZE_REACHED, ErrorCode::NONE]);
}

#[test]
fn members_and_outcomes_outlive_their_coordinators_but_a_silent_member_not_its_session() {
    let mut rig = Rig::new();
    let epoch = rig.settle(&["a", "b", "c"]);
    rig.fill(5);
    rig.acknowledge(1, 2, 2);
    let before = rig.cluster.0.group("g").unwrap().summary;
    rig.cluster.command("compact");
    for topic in [GROUPS, STATES] {
        let broker = rig.leader(topic);
        rig.cluster.command(&format!("kill {broker}"));
        rig.cluster.wait(3 * SECOND);
        assert_eq!(rig.cluster.0.group("g").unwrap().summary, before);
        assert_eq!(rig.offsets(), [(0, 3), (-1, -1)]);
        rig.cluster.command(&format!("start {broker}"));
        rig.cluster.wait(3 * SECOND);
    }
    assert_eq!(rig.beat("a", epoch).member_epoch, epoch);
    rig.cluster.wait(44 * SECOND);
    rig.beat("a", epoch);
    assert_eq!(rig.shares(), [2]);
}

#[test]
fn a_state_that_could_not_be_created_is_asked_for_by_the_next_coordinator() {
    let mut rig = Rig::new();
    rig.describe_offsets(true);
    let (first, states) = (rig.leader(GROUPS), rig.part_coordinators());
    rig.cluster.command(&format!("pause {states}"));
    rig.send(
        first,
        &ShareGroupHeartbeatRequest::default()
            .with_group_id(g())
            .with_member_id("a".into())
            .with_subscribed_topic_names(Some(vec![topic_name("t")])),
        1,
    );
    rig.cluster.command(&format!("kill {first}"));
    rig.cluster.command(&format!("resume {states}"));
    rig.cluster.wait(3 * SECOND);
    rig.settle(&["a"]);
    assert_eq!((rig.shares(), rig.offsets().len()), (vec![2], 2));
}

#[test]
fn a_reset_follows_a_share_coordinator_that_is_lost() {
    let mut rig = Rig::new();
    rig.fill(5);
    assert_eq!(rig.alter(1), ErrorCode::NONE);
    let states = rig.part_coordinators();
    rig.cluster.command(&format!("pause {states}"));
    assert!(
        last_reply::<AlterShareGroupOffsetsResponse>(&rig.send(rig.leader(GROUPS), &alteration(4), 0), 0)
            .is_none()
    );
    let reply: AlterShareGroupOffsetsResponse = last_reply(&rig.cluster.wait(3 * SECOND), 0).unwrap();
    assert_eq!((reply.responses[0].partitions[0].error_code, rig.offsets()), (0, vec![(4, 1)]));
}

#[test]
fn new_partitions_start_at_their_beginning_and_deleted_ones_are_forgotten() {
    let mut rig = Rig::new();
    rig.settle(&["a"]);
    let grown =
        create_partitions_request::CreatePartitionsTopic::default().with_name(topic_name("t")).with_count(3);
    rig.ask(
        &CreatePartitionsRequest::default()
            .with_topics(vec![grown.with_assignments(None)])
            .with_timeout_ms(1000),
        3,
    );
    rig.settle(&["a"]);
    assert_eq!((rig.shares(), rig.offsets()), (vec![3], vec![(-1, -1), (-1, -1), (0, 0)]));
    rig.cluster.command("delete-topic t");
    rig.cluster.command("create-topic t");
    assert_eq!(rig.offsets(), []);
    rig.settle(&["a"]);
    assert_eq!((rig.shares(), rig.offsets()), (vec![1], vec![(-1, -1)]));
}

#[test]
fn only_an_empty_group_is_reset_or_deleted_and_it_never_expires() {
    let mut rig = Rig::new();
    assert_eq!(rig.ask(&alteration(0).with_topics(Vec::new()), 0).error_code, 0);
    assert_eq!([rig.delete_offsets(), rig.delete()], [ErrorCode::GROUP_ID_NOT_FOUND; 2]);
    rig.settle(&["a"]);
    rig.fill(5);
    rig.acknowledge(3, 4, 2);
    assert_eq!([rig.alter(2), rig.delete_offsets(), rig.delete()], [ErrorCode::NON_EMPTY_GROUP; 3]);
    rig.beat("a", -1);
    rig.cluster.command("skip 30d");
    assert_eq!((rig.alter(2), rig.offsets()), (ErrorCode::NONE, vec![(2, 3), (-1, -1)]));
    assert_eq!(
        [rig.delete_offsets(), rig.delete_offsets()],
        [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]
    );
    assert_eq!([rig.alter(1), rig.delete()], [ErrorCode::NONE; 2]);
    assert_eq!(rig.describe_offsets(true).groups[0].topics[0].partitions[0].start_offset, -1);
    rig.cluster.command(&format!("kill {}", rig.leader(GROUPS)));
    rig.cluster.wait(3 * SECOND);
    assert_eq!(rig.cluster.0.groups(), []);
}

#[test]
fn a_group_is_caught_up_only_when_every_record_is_finished() {
    let mut rig = Rig::new();
    rig.cluster.0.keep_timeline();
    rig.settle(&["a"]);
    rig.fill(4);
    assert!(!rig.holds("caught-up g t"));
    rig.acknowledge(0, 0, 1);
    rig.acknowledge(2, 3, 3);
    assert_eq!(
        ["caught-up g t", "committed g t-0 1", "committed g t-0 2"].map(|it| rig.holds(it)),
        [false, true, false]
    );
    let shown = rig.cluster.0.group("g").unwrap().to_string();
    assert!(
        shown.starts_with("group g share Stable") && shown.contains("t-0 committed=1 high-watermark=4 lag=1"),
        "{shown}"
    );
    rig.cluster.wait(SECOND);
    let page = serde_json::to_string(&rig.cluster.0.timeline()).unwrap();
    assert!(page.contains(r#"["t-0",1,4,1]"#) && page.contains("has t-0, t-1"), "{page}");
    rig.acknowledge(1, 1, 4);
    assert!(rig.holds("caught-up g t") && rig.holds("committed g t-0 4"));
}

#[test]
fn commands_add_evict_and_rebalance_members() {
    let mut rig = Rig::new();
    let epoch = rig.settle(&["a"]);
    rig.cluster.command("rebalance g");
    assert_eq!(rig.beat("a", epoch).member_epoch, epoch + 1);
    rig.cluster.command("add-member g 10s");
    rig.settle(&["a"]);
    assert_eq!(rig.shares(), [1, 1]);
    rig.cluster.wait(10 * SECOND);
    rig.settle(&["a"]);
    assert_eq!(rig.shares(), [2]);
    rig.cluster.command("evict g");
    assert!(rig.holds("members g 0"));
}

#[test]
fn kafka_4_1_has_share_groups_once_their_feature_is_raised() {
    let mut rig = Rig::with(Settings::new(Release::V4_1, 3), None);
    assert_eq!(rig.beat("a", 0).error_code, ErrorCode::UNSUPPORTED_VERSION.0);
    rig.cluster.command("set-feature share.version=1");
    assert_eq!([0, 1].map(|epoch| rig.beat("a", epoch).member_epoch), [1, 2]);
    assert_eq!(rig.shares(), [2]);
}

#[test]
fn each_request_needs_its_rights_on_the_group_and_then_on_the_topic() {
    let mut rig =
        Rig::with(guarded(3, 0, &[("super.users", "User:ann")]).settings.read_by(Release::V4_4), Some("ann"));
    rig.settle(&["a"]);
    rig.user = Some("bea");
    let codes = |rig: &mut Rig| {
        let described =
            rig.ask(&ShareGroupDescribeRequest::default().with_group_ids(vec![g()]), 1).groups[0].error_code;
        let offsets = rig.describe_offsets(true).groups.remove(0);
        let offsets = offsets.topics.first().map_or(offsets.error_code, |it| it.partitions[0].error_code);
        [rig.beat("a", 0).error_code, described, offsets, rig.alter(0).0, rig.delete_offsets().0]
            .map(ErrorCode)
    };
    assert_eq!(codes(&mut rig), [ErrorCode::GROUP_AUTHORIZATION_FAILED; 5]);
    rig.cluster.command("grant bea read,delete group=g");
    assert_eq!((codes(&mut rig), rig.offsets()), ([ErrorCode::TOPIC_AUTHORIZATION_FAILED; 5], Vec::new()));
    rig.cluster.command("grant bea read topic=t");
    let (none, non_empty) = (ErrorCode::NONE, ErrorCode::NON_EMPTY_GROUP);
    assert_eq!(codes(&mut rig), [none, none, none, non_empty, non_empty]);
    let search = FindCoordinatorRequest::default().with_key_type(2).with_coordinator_keys(vec!["g".into()]);
    assert_eq!(rig.ask(&search, 6).coordinators[0].error_code, ErrorCode::CLUSTER_AUTHORIZATION_FAILED.0);
}
