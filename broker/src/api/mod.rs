//! The handlers of Kafka's APIs. Each replies to its call, at once or when what it waits for has happened.

pub(crate) mod admin;
mod auto_creation;
mod delete_records;
mod fetch;
mod find_coordinator;
mod gathering;
mod markers;
mod metadata;
mod offsets;
mod produce;
mod producer_ids;
mod producers;
mod services;
mod share;
mod share_state;
mod verification;
mod versions;

use mootlog_coordinator::group::GroupCoordinator;
use mootlog_coordinator::share::ShareCoordinator;
use mootlog_coordinator::transaction::TransactionCoordinator;
use mootlog_protocol::Call;
use mootlog_protocol::rule::ShareRequest;
use mootlog_protocol::wire::Request;

pub(crate) use services::{Asked, CONTROLLER_TIMEOUT, Services, Waiter};
pub use share::DeadLetterMessage;
pub(crate) use share_state::{Answered, Asker};

use admin::{
    Step, acls, alter_configs, cluster, credentials, describe_configs, describe_topics, features, log_dirs,
    partitions, quotas, resource, streams, tokens, topics, voters,
};
use auto_creation::AutoCreation;
use fetch::Fetches;
use gathering::{Gathering, Slot};
use markers::{MarkerSlot, MarkerWrites};
use services::MAX_PARKED;
use share::Shares;
use share_state::ShareQuestions;
use verification::{Clearances, Verifications};

use crate::Outgoing;
use crate::security::{metered, sasl};

/// Gives a client's request to its handler.
pub(crate) fn handle(
    services: &mut Services,
    groups: &mut GroupCoordinator,
    transactions: &mut TransactionCoordinator,
    share_states: &mut ShareCoordinator,
    call: Call,
    request: Request,
) {
    match request {
        Request::Produce(request) => services.verify_and_produce(groups, call, request),
        Request::Fetch(request) => services.fetch(call, request, None),
        Request::ShareFetch(request) => services.share_request(call, ShareRequest::Fetch(request), None),
        Request::ShareAcknowledge(request) => {
            services.share_request(call, ShareRequest::Acknowledge(request), None)
        }
        Request::ListOffsets(request) => services.reply(call.id, services.list_offsets(&call, request)),
        Request::OffsetForLeaderEpoch(request) => services.reply(call.id, services.epoch_ends(request)),
        Request::DeleteRecords(request) => services.delete_records(&call, request),
        Request::DescribeProducers(request) => services.reply(call.id, services.describe_producers(request)),
        Request::ApiVersions(request) => services.reply(call.id, services.api_versions(&call, &request)),
        Request::Metadata(request) => services.metadata(&call, request),
        Request::FindCoordinator(request) => services.find_coordinator(call, request),
        Request::JoinGroup(request) => groups.join_group(services, &call, request),
        Request::SyncGroup(request) => groups.sync_group(services, &call, request),
        Request::Heartbeat(request) => groups.heartbeat(services, &call, request),
        Request::LeaveGroup(request) => groups.leave_group(services, &call, request),
        Request::ConsumerGroupHeartbeat(request) => groups.consumer_group_heartbeat(services, &call, request),
        Request::OffsetCommit(request) => groups.offset_commit(services, &call, request),
        Request::OffsetFetch(request) => groups.offset_fetch(services, &call, request),
        Request::OffsetDelete(request) => groups.offset_delete(services, &call, request),
        Request::ListGroups(request) => groups.list_groups(services, &call, request),
        Request::DescribeGroups(request) => groups.describe_groups(services, &call, request),
        Request::ConsumerGroupDescribe(request) => groups.consumer_group_describe(services, &call, request),
        Request::DeleteGroups(request) => groups.delete_groups(services, &call, request),
        Request::InitProducerId(request) if request.transactional_id.is_none() => {
            services.init_idempotent_producer(call.id, &request);
        }
        Request::InitProducerId(request) => transactions.init_producer_id(services, &call, &request),
        Request::AddPartitionsToTxn(request) => transactions.add_partitions_to_txn(services, &call, request),
        Request::AddOffsetsToTxn(request) => transactions.add_offsets_to_txn(services, &call, &request),
        Request::TxnOffsetCommit(request) => services.txn_offset_commit(groups, call, request),
        Request::EndTxn(request) => transactions.end_txn(services, &call, &request),
        Request::WriteTxnMarkers(request) => services.write_txn_markers(groups, call.id, &request),
        Request::DescribeTransactions(request) => {
            services.reply(call.id, transactions.describe_transactions(services, &request))
        }
        Request::ListTransactions(request) => {
            services.reply(call.id, transactions.list_transactions(services, &request))
        }
        // These are the versions from which a client knows THROTTLING_QUOTA_EXCEEDED (KIP-599).
        Request::CreateTopics(request) => {
            let step = topics::create(request, &services.admin_context(&call));
            services.mutate(call, 6, step)
        }
        Request::DeleteTopics(request) => services.mutate(call, 5, topics::delete(request)),
        Request::CreatePartitions(request) => services.mutate(call, 3, topics::grow(request)),
        Request::DescribeTopicPartitions(request) => {
            services.administer(call, |it| Step::reply(describe_topics::describe(&request, it)))
        }
        Request::DescribeConfigs(request) => {
            services.administer(call, |it| Step::reply(describe_configs::describe(&request, it)))
        }
        Request::AlterConfigs(request) => services.administer(call, |it| alter_configs::replace(request, it)),
        Request::IncrementalAlterConfigs(request) => {
            services.administer(call, |it| alter_configs::edit(request, it))
        }
        Request::ListConfigResources(request) => {
            services.administer(call, |it| Step::reply(resource::list(&request, it)))
        }
        Request::ElectLeaders(request) => services.administer(call, |it| partitions::elect(request, it)),
        Request::AlterPartitionReassignments(request) => {
            services.administer(call, |_| partitions::reassign(request))
        }
        Request::ListPartitionReassignments(request) => {
            services.administer(call, |_| partitions::list_reassignments(request))
        }
        Request::DescribeCluster(request) => {
            services.administer(call, |it| Step::reply(cluster::describe(&request, it)))
        }
        Request::DescribeQuorum(request) => services.administer(call, |_| cluster::describe_quorum(&request)),
        Request::UnregisterBroker(request) => services.administer(call, |_| cluster::unregister(&request)),
        Request::DescribeLogDirs(request) => {
            services.administer(call, |it| Step::reply(log_dirs::describe(&request, it)))
        }
        Request::AlterReplicaLogDirs(request) => {
            services.administer(call, |it| Step::reply(log_dirs::alter(&request, it)))
        }
        Request::UpdateFeatures(request) => services.administer(call, |it| features::update(&request, it)),
        Request::AddRaftVoter(request) => {
            services.administer(call, |it| Step::reply(voters::add(&request, it)))
        }
        Request::RemoveRaftVoter(request) => {
            services.administer(call, |it| Step::reply(voters::remove(&request, it)))
        }
        Request::UnregisterController(request) => {
            services.administer(call, |it| Step::reply(voters::unregister(&request, it)))
        }
        request @ (Request::StreamsGroupHeartbeat(_)
        | Request::StreamsGroupDescribe(_)
        | Request::StreamsGroupTopologyDescriptionUpdate(_)) => {
            services.administer(call, |it| streams::refuse(request, it))
        }
        request @ (Request::ShareGroupHeartbeat(_)
        | Request::ShareGroupDescribe(_)
        | Request::DescribeShareGroupOffsets(_)
        | Request::AlterShareGroupOffsets(_)
        | Request::DeleteShareGroupOffsets(_))
            if !services.has_share_groups() =>
        {
            services.administer(call, |it| admin::share::refuse_member(request, it))
        }
        request @ (Request::InitializeShareGroupState(_)
        | Request::ReadShareGroupState(_)
        | Request::WriteShareGroupState(_)
        | Request::DeleteShareGroupState(_)
        | Request::ReadShareGroupStateSummary(_))
            if !services.has_share_groups() =>
        {
            services.administer(call, |it| admin::share::refuse_state(request, it))
        }
        Request::ShareGroupHeartbeat(request) => groups.share_group_heartbeat(services, &call, request),
        Request::ShareGroupDescribe(request) => groups.share_group_describe(services, &call, request),
        Request::DescribeShareGroupOffsets(request) => {
            groups.describe_share_group_offsets(services, &call, request)
        }
        Request::AlterShareGroupOffsets(request) => {
            groups.alter_share_group_offsets(services, &call, request)
        }
        Request::DeleteShareGroupOffsets(request) => {
            groups.delete_share_group_offsets(services, &call, request)
        }
        Request::InitializeShareGroupState(request) => {
            share_states.initialize_state(services, call.id, request)
        }
        Request::ReadShareGroupState(request) => share_states.read_state(services, call.id, request),
        Request::WriteShareGroupState(request) => share_states.write_state(services, call.id, request),
        Request::DeleteShareGroupState(request) => share_states.delete_state(services, call.id, request),
        Request::ReadShareGroupStateSummary(request) => share_states.read_summary(services, call.id, request),
        Request::DescribeAcls(request) => services.administer(call, |it| acls::describe(&request, it)),
        Request::CreateAcls(request) => services.administer(call, |it| acls::create(&request, it)),
        Request::DeleteAcls(request) => services.administer(call, |it| acls::delete(&request, it)),
        Request::DescribeUserScramCredentials(request) => {
            services.administer(call, |it| Step::reply(credentials::describe(&request, it)))
        }
        Request::AlterUserScramCredentials(request) => {
            services.administer(call, |_| credentials::alter(&request))
        }
        Request::DescribeClientQuotas(request) => {
            services.administer(call, |it| Step::reply(quotas::describe(&request, it)))
        }
        Request::AlterClientQuotas(request) => services.administer(call, |_| quotas::alter(&request)),
        request @ (Request::CreateDelegationToken(_)
        | Request::RenewDelegationToken(_)
        | Request::ExpireDelegationToken(_)
        | Request::DescribeDelegationToken(_)) => services.administer(call, |it| tokens::refuse(request, it)),
        // A connection that is logging in never gets here.
        Request::SaslHandshake(_) => services.reply(call.id, sasl::unexpected_handshake()),
        Request::SaslAuthenticate(_) => services.reply(call.id, sasl::unexpected_token()),
    }
}

impl Services {
    fn has_share_groups(&self) -> bool {
        self.controller.image().rules().has_share_groups
    }

    fn administer(&mut self, call: Call, handler: impl FnOnce(&admin::Context<'_>) -> Step) {
        match handler(&self.admin_context(&call)) {
            Step::Reply(response) => self.reply(call.id, response),
            Step::Ask { request, timeout, then } => self.ask(request, timeout, Asked::Admin(call, then)),
            Step::Hangup(reason) => self.outbox.push_back(Outgoing::Hangup(call.id, reason.into())),
        }
    }

    /// Administers a change whose partitions count against the client's quota.
    fn mutate(&mut self, call: Call, strict_from: i16, mut step: Step) {
        if let Step::Ask { request, timeout, then } = step {
            step = Step::Ask { request: metered(request, &call, call.version >= strict_from), timeout, then };
        }
        self.administer(call, |_| step);
    }

    pub(crate) fn admin_context<'a>(&'a self, call: &'a Call) -> admin::Context<'a> {
        admin::Context {
            broker: self.id,
            cluster_id: self.config.cluster_id,
            stand_in_controller: self.stand_in_controller(),
            image: self.controller.image(),
            replicas: &self.replicas,
            settings: &self.config.settings,
            listing: self.config.listing,
            listener: &call.listener,
            version: call.version,
            rights: self.rights_of(call),
        }
    }
}
