//! DescribeUserScramCredentials and AlterUserScramCredentials (KIP-554).

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
};
use mootlog_base::ErrorCode;
use mootlog_metadata::access::ScramMechanism;
use mootlog_metadata::quorum::ControllerRequest;
use mootlog_protocol::wire::text;

use super::Context;
use super::forward::{Step, or_each_failed, payload, with_status};
use crate::security::sasl;

pub(crate) fn describe(
    request: &DescribeUserScramCredentialsRequest,
    context: &Context<'_>,
) -> DescribeUserScramCredentialsResponse {
    let (access, mut mentions) = (context.image.access(), BTreeMap::<&str, usize>::new());
    request.users.iter().flatten().for_each(|user| *mentions.entry(&user.name).or_default() += 1);
    if mentions.is_empty() {
        mentions.extend(access.credentials().map(|(user, _)| (user, 1)));
    }
    let results = mentions.into_iter().map(|(user, count)| {
        let credentials = ScramMechanism::KNOWN.into_iter().filter_map(|it| access.credential(user, it));
        let infos = Vec::from_iter(credentials.map(|it| {
            CredentialInfo::default().with_mechanism(it.mechanism.0).with_iterations(it.iterations)
        }));
        let outcome = match count {
            2.. => {
                Err(ErrorCode::DUPLICATE_RESOURCE.because(format!("the request names {user} more than once")))
            }
            _ if infos.is_empty() => {
                Err(ErrorCode::RESOURCE_NOT_FOUND.because(format!("{user} has no credential")))
            }
            _ => Ok(infos),
        };
        let result = with_status!(DescribeUserScramCredentialsResult, &outcome).with_user(text(user));
        result.with_credential_infos(outcome.unwrap_or_default())
    });
    DescribeUserScramCredentialsResponse::default().with_error_message(None).with_results(results.collect())
}

/// Only keys that are derived from the salted passwords leave the broker.
pub(crate) fn alter(request: &AlterUserScramCredentialsRequest) -> Step {
    let deletions = Vec::from_iter(
        request.deletions.iter().map(|it| (it.name.to_string(), ScramMechanism(it.mechanism))),
    );
    let upsertions = Vec::from_iter(request.upsertions.iter().map(|it| {
        let mechanism = ScramMechanism(it.mechanism);
        (it.name.to_string(), sasl::credential_of(mechanism, &it.salted_password, &it.salt, it.iterations))
    }));
    let users = deletions.iter().map(|(user, _)| user).chain(upsertions.iter().map(|(user, _)| user));
    let users = Vec::from_iter(BTreeSet::from_iter(users.cloned()));
    Step::ask(ControllerRequest::AlterCredentials { deletions, upsertions }, None, |answer, _| {
        let results = or_each_failed(payload!(answer, AlterCredentials), users).into_iter();
        let results = results
            .map(|(user, it)| with_status!(AlterUserScramCredentialsResult, &it).with_user(text(user)));
        AlterUserScramCredentialsResponse::default().with_results(results.collect())
    })
}
