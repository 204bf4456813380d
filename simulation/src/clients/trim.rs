//! An administrator who deletes a partition's committed records.

use std::time::Duration;

use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse, TopicName};
use mootlog_base::{ErrorCode, Offset, TopicPartition};

use crate::actor::{Actor, Context, Reply};
use crate::engine::Simulation;
use crate::ledger::Fact;
use crate::outcome::SimulationError;

const NAME: &str = "admin";
const HIGH_WATERMARK: i64 = -1;

#[derive(Debug, Default)]
struct Admin;

pub(crate) fn delete_records(
    simulation: &mut Simulation,
    name: &TopicPartition,
    before: Option<Offset>,
) -> Result<(), SimulationError> {
    let partition = simulation.known_partition(name)?;
    let (id, leader) = (partition.id(), partition.state().leader);
    let leader = leader.ok_or_else(|| SimulationError::Refused(format!("{name} has no leader")))?;
    let partition = DeleteRecordsPartition::default()
        .with_partition_index(id.index.0)
        .with_offset(before.map_or(HIGH_WATERMARK, |it| it.0));
    let topic = DeleteRecordsTopic::default().with_name(TopicName(name.topic.to_string().into()));
    let request = DeleteRecordsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
    _ = simulation.spawn_client(NAME, Admin::default);
    simulation.tell(NAME, |_: &mut Admin, cx| {
        cx.record(Fact::Trimming(name.clone()));
        cx.request(leader, &request.with_timeout_ms(1000), 2, Duration::from_secs(2));
    })
}

impl Actor for Admin {
    fn start(&mut self, _: &mut Context<'_>) {}

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        match reply.decode::<DeleteRecordsResponse>() {
            Ok(response) => {
                let partition = &response.topics[0].partitions[0];
                cx.say(format_args!(
                    "delete-records: {} log-start={}",
                    ErrorCode(partition.error_code),
                    partition.low_watermark
                ));
            }
            Err(why) => cx.say(format_args!("delete-records: {why}")),
        }
    }
}
