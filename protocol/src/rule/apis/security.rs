//! The APIs of SCRAM credentials and client quotas.

use std::collections::BTreeSet;

use super::cluster::{FORWARDED, LOCAL};
use super::*;

impl Api for DescribeUserScramCredentialsRequest {
    type Response = DescribeUserScramCredentialsResponse;
    const PROFILE: Profile = LOCAL;
    codes_at!(error_code, results.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<Self::Response> {
        let users = self.users.take().unwrap_or_default();
        Split::whole(move |response: &mut Self::Response| {
            response.error_code = code.0;
            users
                .into_iter()
                .for_each(|user| _ = push!(response.results, user: user.name, error_code: code.0));
        })
    }
}

impl Api for AlterUserScramCredentialsRequest {
    type Response = AlterUserScramCredentialsResponse;
    const PROFILE: Profile = FORWARDED;
    codes_at!(results.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<Self::Response> {
        let deleted = self.deletions.drain(..).map(|it| it.name);
        let users = BTreeSet::from_iter(deleted.chain(self.upsertions.drain(..).map(|it| it.name)));
        Split::whole(move |response: &mut Self::Response| {
            users.into_iter().for_each(|user| _ = push!(response.results, user: user, error_code: code.0));
        })
    }
}

impl Api for DescribeClientQuotasRequest {
    type Response = DescribeClientQuotasResponse;
    const PROFILE: Profile = LOCAL;
    codes_at!(error_code);
    refuse_whole!(entries: None);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }
}

impl Api for AlterClientQuotasRequest {
    type Response = AlterClientQuotasResponse;
    const PROFILE: Profile = FORWARDED;
    codes_at!(entries.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        let repeat = |part: alter_client_quotas_request::EntityData| {
            let entity = alter_client_quotas_response::EntityData::default();
            entity.with_entity_type(part.entity_type).with_entity_name(part.entity_name)
        };
        split_entries!(refusal, self.entries, |_entry| true =>
            entries, entity: _entry.entity.into_iter().map(repeat).collect())
    }
}
