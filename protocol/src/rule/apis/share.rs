//! The APIs of the share coordinator, which brokers send and clients do not.

use super::cluster::LOCAL;
use super::*;

/// Implements [`Api`] with no resources to select by.
macro_rules! state_apis {
    ($($request:ident, $response:ident;)+) => {$(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = LOCAL;
            codes_at!(results.partitions.error_code);

            fn resources(&self, _: i16) -> Resources {
                Resources::default()
            }

            fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<$response> {
                let topics = std::mem::take(&mut self.topics);
                Split::whole(move |response: &mut $response| {
                    for topic in topics {
                        let result = push!(response.results, topic_id: topic.topic_id);
                        for asked in topic.partitions {
                            push!(result.partitions, partition: asked.partition, error_code: code.0);
                        }
                    }
                })
            }
        }
    )+};
}

state_apis! {
    InitializeShareGroupStateRequest, InitializeShareGroupStateResponse;
    ReadShareGroupStateRequest, ReadShareGroupStateResponse;
    WriteShareGroupStateRequest, WriteShareGroupStateResponse;
    DeleteShareGroupStateRequest, DeleteShareGroupStateResponse;
    ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse;
}
