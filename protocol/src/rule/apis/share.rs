//! The APIs of share groups, which are off, so that each is only ever refused.

use super::cluster::{LOCAL, OPEN};
use super::*;

/// Implements [`Api`] with no resources to select by, given where the codes are and how to write them.
macro_rules! share_apis {
    ($($profile:ident: $($request:ident, $response:ident;)+ => $codes:tt $refuse:tt)*) => {$($(
        impl Api for $request {
            type Response = $response;
            const PROFILE: Profile = $profile;
            share_apis!(@ $codes $refuse);

            fn resources(&self, _: i16) -> Resources {
                Resources::default()
            }
        }
    )+)*};
    (@ [$($path:tt)*] (whole)) => {
        codes_at!($($path)*);
        refuse_whole!();
    };
    (@ [$($path:tt)*] (|$request:ident, $refusal:ident| $split:expr)) => {
        codes_at!($($path)*);

        fn refuse(&mut self, $refusal: &Refusal) -> Split<Self::Response> {
            let $request = self;
            $split
        }
    };
}

share_apis! {
    OPEN:
        ShareFetchRequest, ShareFetchResponse;
        ShareAcknowledgeRequest, ShareAcknowledgeResponse;
        => [error_code] (whole)
    LOCAL:
        InitializeShareGroupStateRequest, InitializeShareGroupStateResponse;
        ReadShareGroupStateRequest, ReadShareGroupStateResponse;
        WriteShareGroupStateRequest, WriteShareGroupStateResponse;
        DeleteShareGroupStateRequest, DeleteShareGroupStateResponse;
        ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse;
        => [results.partitions.error_code] (|it, refusal| {
            let (topics, code) = (std::mem::take(&mut it.topics), refusal.code);
            Split::whole(move |response: &mut Self::Response| {
                for topic in topics {
                    let result = push!(response.results, topic_id: topic.topic_id);
                    for asked in topic.partitions {
                        push!(result.partitions, partition: asked.partition, error_code: code.0);
                    }
                }
            })
        })
}
