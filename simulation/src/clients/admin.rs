//! A client that creates and deletes ACLs, some of them invalid, and asks whether it could create topics.
//!
//! The controller's model judges the answers. No topic is really created, so only the client's quota changes.

use std::time::Duration;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, CreateTopicsRequest, DeleteAclsRequest};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::Rng;
use mootlog_metadata::access::{Operation, Pattern, Permission, ResourceType};

use crate::actor::{Actor, Context, Reply};
use crate::engine::Simulation;
use crate::outcome::SimulationError;
use crate::swarm::one_of;

const TIMEOUT: Duration = Duration::from_millis(400);
const NAMES: &[&str] = &["orders", "orders", "or", "*", "kafka-cluster", ""];
const PRINCIPALS: &[&str] = &["User:ann", "User:ann", "User:bea", "User:*", "ann"];
const HOSTS: &[&str] = &["*", "*", "10.0.0.1"];

#[derive(Debug)]
struct Admin {
    requests_left: u64,
}

pub(crate) fn spawn(simulation: &mut Simulation, name: &str, requests: u64) -> Result<(), SimulationError> {
    simulation.spawn_client(name, move || Admin { requests_left: requests })
}

fn acl(rng: &mut Rng) -> AclCreation {
    let kinds = [ResourceType::TOPIC, ResourceType::TOPIC, ResourceType::GROUP, ResourceType::CLUSTER];
    let operation = one_of(rng, &[Operation::WRITE, Operation::WRITE, Operation::ALL, Operation::READ]);
    AclCreation::default()
        .with_resource_type(one_of(rng, &kinds).0)
        .with_resource_pattern_type(one_of(rng, &[Pattern::LITERAL, Pattern::LITERAL, Pattern::PREFIXED]).0)
        .with_resource_name(one_of(rng, NAMES).into())
        .with_principal(one_of(rng, PRINCIPALS).into())
        .with_host(one_of(rng, HOSTS).into())
        .with_operation(operation.0)
        .with_permission_type(one_of(rng, &[Permission::ALLOW, Permission::ALLOW, Permission::DENY]).0)
}

/// It names a few fields of an entry that may exist, and leaves the others open.
fn filter(rng: &mut Rng) -> DeleteAclsFilter {
    let like = acl(rng);
    let [kind, pattern, operation, permission] =
        [like.resource_type, like.resource_pattern_type, like.operation, like.permission_type]
            .map(|code| if rng.one_in(3) { code } else { Pattern::ANY.0 });
    let [name, principal, host] =
        [like.resource_name, like.principal, like.host].map(|text| rng.one_in(2).then_some(text));
    DeleteAclsFilter::default()
        .with_resource_type_filter(kind)
        .with_pattern_type_filter(if rng.one_in(3) { Pattern::MATCH.0 } else { pattern })
        .with_resource_name_filter(name)
        .with_principal_filter(principal)
        .with_host_filter(host)
        .with_operation(operation)
        .with_permission_type(permission)
}

fn topic(number: u64, rng: &mut Rng) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(StrBytes::from_string(format!("never-created-{number}")).into())
        .with_num_partitions(rng.range(1..=12) as i32)
        .with_replication_factor(1)
}

impl Admin {
    fn pause(cx: &mut Context<'_>) {
        let pause = cx.rng().duration(Duration::from_millis(10)..=Duration::from_millis(600));
        cx.set_timer(pause, 0);
    }
}

impl Actor for Admin {
    fn start(&mut self, cx: &mut Context<'_>) {
        Self::pause(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, _: Reply) {
        Self::pause(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        let Some(left) = self.requests_left.checked_sub(1) else { return };
        self.requests_left = left;
        let (broker, entries) = (cx.any_broker(), 0..cx.rng().range(1..=3));
        match cx.rng().below(6) {
            0 | 1 => {
                let creations = entries.map(|_| acl(cx.rng())).collect();
                cx.request(broker, &CreateAclsRequest::default().with_creations(creations), 2, TIMEOUT)
            }
            2 => {
                let filters = entries.map(|_| filter(cx.rng())).collect();
                cx.request(broker, &DeleteAclsRequest::default().with_filters(filters), 2, TIMEOUT)
            }
            _ => {
                let topics = entries.map(|number| topic(number, cx.rng())).collect();
                let request = CreateTopicsRequest::default().with_validate_only(true).with_timeout_ms(300);
                // Before version 6 a client cannot be refused for its quota, and is only made to wait.
                let version = one_of(cx.rng(), &[5, 6, 7]);
                cx.request(broker, &request.with_topics(topics), version, TIMEOUT)
            }
        };
    }

    fn wind_down(&mut self, _: &mut Context<'_>) {
        self.requests_left = 0;
    }
}
