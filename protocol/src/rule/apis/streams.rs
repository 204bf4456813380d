//! StreamsGroupDescribe. Streams groups are off, so it is only ever refused.

use super::cluster::OPEN;
use super::*;

impl Api for StreamsGroupDescribeRequest {
    type Response = StreamsGroupDescribeResponse;
    const PROFILE: Profile = OPEN;
    codes_at!(groups.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_entries!(refusal, self.group_ids, |_id| true => groups, group_id: _id)
    }
}
