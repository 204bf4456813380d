use ConfigOp::{Append, Delete, Set, Subtract};

use super::*;

fn topic() -> ConfigResource {
    ConfigResource::Topic("t".into())
}

fn settings(fixture: &Fixture) -> Vec<String> {
    fixture.image().configs(&topic()).iter().map(|(key, value)| format!("{key}={value}")).collect()
}

#[test]
fn a_list_is_edited_from_its_default() {
    let mut fixture = Fixture::with_partition(&[1], &[]);
    for (op, items, list) in [
        (Append, "compact", "delete,compact"),
        (Append, "compact,", "delete,compact"),
        (Append, " compact", "delete,compact, compact"),
        (Subtract, "delete, compact", "compact"),
    ] {
        assert_eq!(fixture.edit(topic(), &[("cleanup.policy", op, Some(items))]), ErrorCode::NONE);
        assert_eq!(settings(&fixture), [format!("cleanup.policy={list}")]);
    }
    assert_eq!(fixture.edit(topic(), &[("retention.ms", Append, Some("1"))]), ErrorCode::INVALID_CONFIG);
}

#[test]
fn one_bad_edit_fails_them_all() {
    let mut fixture = Fixture::with_partition(&[1], &[("a", "1")]);
    let long = "x".repeat(40_000);
    let mut after_a_good_one = |edit| fixture.edit(topic(), &[("a", Delete, None), edit]);
    assert_eq!(after_a_good_one(("unknown", Set, Some("1"))), ErrorCode::INVALID_CONFIG);
    assert_eq!(after_a_good_one(("b", Set, Some(&long))), ErrorCode::INVALID_CONFIG);
    assert_eq!(after_a_good_one(("b", Set, None)), ErrorCode::INVALID_REQUEST);
    assert_eq!(after_a_good_one(("a", Delete, None)), ErrorCode::INVALID_REQUEST);
    assert_eq!(settings(&fixture), ["a=1"]);
}

#[test]
fn a_replacement_deletes_what_it_does_not_name() {
    let mut fixture = Fixture::with_partition(&[1], &[("a", "1"), ("b", "2")]);
    let changes = [ConfigChange::replace(topic(), [("b".into(), Some("3".into()))])];
    for (validate_only, expected) in [(true, &["a=1", "b=2"][..]), (false, &["b=3"])] {
        assert_eq!(
            codes(&fixture.run(|controller| controller.alter_configs(&changes, validate_only))),
            [ErrorCode::NONE]
        );
        assert_eq!(settings(&fixture), expected);
    }
}

#[test]
fn the_resource_must_exist() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.edit(topic(), &[]), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(fixture.edit(ConfigResource::Broker(NodeId(9)), &[]), ErrorCode::BROKER_ID_NOT_REGISTERED);
}

#[test]
fn a_changed_minimum_isr_voids_the_eligible_replicas() {
    for resource in [topic(), ConfigResource::Cluster] {
        let mut fixture = Fixture::with_partition(&[1, 2], &[(MIN_INSYNC_REPLICAS, "2")]);
        fixture.set_isr(&[1]);
        fixture.edit(resource.clone(), &[("a", Set, Some("1"))]);
        assert_eq!(fixture.state(), "1@0/1 isr=[1] elr=[2]");
        fixture.edit(resource, &[(MIN_INSYNC_REPLICAS, Set, Some("3"))]);
        assert_eq!(fixture.state(), "1@0/2 isr=[1]");
    }
}

#[test]
fn setting_the_minimum_isr_to_its_present_value_voids_them_only_for_the_cluster() {
    for (resource, value, state) in
        [(topic(), "2", "1@0/1 isr=[1] elr=[2]"), (ConfigResource::Cluster, "1", "1@0/2 isr=[1]")]
    {
        let mut fixture = Fixture::with_partition(&[1, 2], &[(MIN_INSYNC_REPLICAS, "2")]);
        fixture.set_isr(&[1]);
        assert_eq!(fixture.image().configs(&resource)[MIN_INSYNC_REPLICAS], value);
        fixture.edit(resource, &[(MIN_INSYNC_REPLICAS, Set, Some(value))]);
        assert_eq!(fixture.state(), state);
    }
}

#[test]
fn brokers_cannot_come_to_differ_on_the_minimum_isr() {
    let mut fixture = Fixture::new();
    let one_broker = ConfigResource::Broker(NodeId(1));
    assert_eq!(fixture.edit(one_broker, &[(MIN_INSYNC_REPLICAS, Set, Some("2"))]), ErrorCode::INVALID_CONFIG);
    assert_eq!(
        fixture.edit(ConfigResource::Cluster, &[(MIN_INSYNC_REPLICAS, Delete, None)]),
        ErrorCode::INVALID_CONFIG
    );
}
