//! What a release before 4.0 does for a consumer that is too old for batches, or for zstd.

use mootlog_base::ErrorCode;
use mootlog_protocol::wire::{FetchResponse, FetchedPartition};
use mootlog_storage::{Chunks, Codec, MAX_INFLATED_REQUEST_BYTES, MessageFormat, convert_down};

use super::{Fetch, Wanted};
use crate::api::Services;

const FIRST_VERSION_WITH_ZSTD: i16 = 10;

impl Services {
    /// Leaves each partition the batches that the client can be sent. If it needs messages, returns those of each.
    pub(super) fn fit_to_old_client(&self, fetch: &Fetch, response: &mut FetchResponse) -> Vec<Chunks> {
        let format = match fetch.call.version {
            _ if !self.behaviour().has_old_message_formats => return Vec::new(),
            FIRST_VERSION_WITH_ZSTD.. => return Vec::new(),
            4.. => None,
            2.. => Some(MessageFormat::V1),
            _ => Some(MessageFormat::V0),
        };
        let (mut converted, mut budget) = (Vec::new(), MAX_INFLATED_REQUEST_BYTES);
        for (wanted, reply) in fetch.wanted.iter().zip(&mut response.partitions) {
            let messages = self.check_old_client(fetch, wanted, format).and_then(|()| {
                let Some(format) = format else { return Ok(Chunks::new()) };
                let done = convert_down(&reply.fetched.records, format, wanted.spec.offset, &mut budget);
                let done = done.map_err(|error| error.code)?;
                reply.fetched.records = done.batches;
                Ok(done.messages.into())
            });
            if let Err(code) = messages {
                *reply = FetchedPartition::new(wanted.topic.clone(), wanted.index, code);
                reply.fetched.aborted = Some(Vec::new());
            }
            converted.extend(format.map(|_| messages.unwrap_or_default()));
        }
        converted
    }

    /// As in Kafka, this goes by the topic's settings, whatever the log holds.
    fn check_old_client(
        &self,
        fetch: &Fetch,
        wanted: &Wanted,
        format: Option<MessageFormat>,
    ) -> Result<(), ErrorCode> {
        let replica = self.resolve(wanted).and_then(|id| self.replica(id)).ok();
        let Some(replica) = replica.filter(|_| !fetch.denied.contains(&wanted.topic)) else { return Ok(()) };
        if replica.log().config().compression == Some(Codec::Zstd) {
            Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE)
        } else if format.is_some()
            && !fetch.as_replica
            && !self.view().topic(replica.topic()).allows_down_conversion()
        {
            Err(ErrorCode::UNSUPPORTED_VERSION)
        } else {
            Ok(())
        }
    }
}
