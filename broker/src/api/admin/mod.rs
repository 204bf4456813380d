//! The admin APIs. A handler is a function of the request and of what the broker knows; one that changes the
//! cluster yields a request for the controller, and the way to turn its answer into the client's.

mod acls;
mod alter_configs;
mod cluster;
mod describe_configs;
mod describe_topics;
mod forward;
mod log_dirs;
mod partitions;
mod resource;
#[cfg(test)]
mod tests;
mod topics;

use kafka_protocol::messages::BrokerId;
use mootlog_base::{NodeId, PartitionId, Uuid};
use mootlog_metadata::record::Endpoint;
use mootlog_metadata::{BrokerRegistration, MetadataImage};
use mootlog_protocol::settings::{Settings, SettingsView};
use mootlog_protocol::wire::Request;

pub(crate) use forward::{Finish, Step};

/// Without an authorizer a client may do everything: a bit for each ACL operation that the resource has.
pub(super) const CLUSTER_OPERATIONS: i32 = 0x1fa0;
pub(super) const TOPIC_OPERATIONS: i32 = 0xdf8;

/// What the broker knows while it handles one request.
#[derive(Debug)]
pub(crate) struct Context<'a> {
    pub(crate) broker: NodeId,
    pub(crate) cluster_id: Uuid,
    /// The broker that clients are told is the controller.
    pub(crate) stand_in_controller: NodeId,
    pub(crate) image: &'a MetadataImage,
    pub(crate) settings: &'a Settings,
    pub(crate) listener: &'a str,
    pub(crate) version: i16,
}

impl Context<'_> {
    fn view(&self) -> SettingsView<'_> {
        self.settings.view(self.broker, self.image)
    }

    /// The brokers that have the request's listener, each with its endpoint for it.
    fn listed_brokers(&self, with_fenced: bool) -> impl Iterator<Item = (&BrokerRegistration, &Endpoint)> {
        let brokers = self.image.brokers().filter(move |broker| with_fenced || !broker.fenced);
        brokers.filter_map(|broker| Some((broker, broker.endpoint(self.listener)?)))
    }
}

/// Handles a request, unless it is not for an admin API. `size_of` gives the bytes in a replica's log.
pub(crate) fn handle(
    request: Request,
    context: &Context<'_>,
    size_of: impl Fn(PartitionId) -> Option<u64>,
) -> Option<Step> {
    Some(match request {
        Request::CreateTopics(request) => topics::create(request),
        Request::DeleteTopics(request) => topics::delete(request),
        Request::CreatePartitions(request) => topics::grow(request),
        Request::DescribeTopicPartitions(request) => {
            Step::reply(describe_topics::describe(&request, context))
        }
        Request::DescribeConfigs(request) => Step::reply(describe_configs::describe(&request, context)),
        Request::AlterConfigs(request) => alter_configs::replace(request, context),
        Request::IncrementalAlterConfigs(request) => alter_configs::edit(request, context),
        Request::ListConfigResources(request) => Step::reply(resource::list(&request, context)),
        Request::ElectLeaders(request) => partitions::elect(request, context),
        Request::AlterPartitionReassignments(request) => partitions::reassign(request),
        Request::ListPartitionReassignments(request) => partitions::list_reassignments(request),
        Request::DescribeCluster(request) => Step::reply(cluster::describe(&request, context)),
        Request::DescribeQuorum(request) => cluster::describe_quorum(&request),
        Request::UnregisterBroker(request) => cluster::unregister(&request),
        Request::DescribeLogDirs(request) => Step::reply(log_dirs::describe(&request, context, size_of)),
        Request::DescribeAcls(_filter) => Step::reply(acls::describe()),
        Request::CreateAcls(request) => Step::reply(acls::create(&request)),
        Request::DeleteAcls(request) => Step::reply(acls::delete(&request)),
        _ => return None,
    })
}

fn node_ids(ids: &[BrokerId]) -> Vec<NodeId> {
    ids.iter().map(|id| NodeId(id.0)).collect()
}

fn broker_ids(ids: &[NodeId]) -> Vec<BrokerId> {
    ids.iter().map(|id| BrokerId(id.0)).collect()
}
