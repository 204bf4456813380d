//! Taking the secrets out of requests that are to be kept.

use std::borrow::Cow;
use std::ops::Range;

use bytes::BytesMut;
use kafka_protocol::messages::ApiKey;

use super::{Request, decode_request};
use crate::Release;
use crate::settings::is_secret;

/// No request begins with this byte, so a frame that is filled with it still closes its connection.
const NO_REQUEST: u8 = 0xff;

/// Whole frames, each with its length, in which every password, token and key is overwritten.
///
/// Each frame keeps its size, and decodes if it did. What is no request may be a bare SASL token, and goes whole.
pub fn conceal(frames: &[u8]) -> Cow<'_, [u8]> {
    let (mut kept, mut start) = (Cow::Borrowed(frames), 0);
    while let Some((length, rest)) = frames[start..].split_first_chunk() {
        let body = start + 4;
        let frame = rest.get(..u32::from_be_bytes(*length) as usize);
        start = body + frame.unwrap_or(rest).len();
        match frame.and_then(secrets) {
            Some(secrets) => {
                secrets.into_iter().for_each(|secret| kept.to_mut()[body..][secret].fill(b'*'));
            }
            None => kept.to_mut()[body..start].fill(NO_REQUEST),
        }
    }
    kept
}

/// Where a frame's secrets lie, if it is a request to any release, since a broker may change its own.
fn secrets(frame: &[u8]) -> Option<Vec<Range<usize>>> {
    use ApiKey::{
        AlterConfigs, AlterUserScramCredentials, ApiVersions, IncrementalAlterConfigs, SaslAuthenticate,
    };
    let [a, b, c, d] = *frame.first_chunk()?;
    let (key, version) = (ApiKey::try_from(i16::from_be_bytes([a, b])).ok()?, i16::from_be_bytes([c, d]));
    let serves =
        |it: &Release| it.api(key).is_some_and(|api| key == ApiVersions || api.versions.contains(&version));
    let release = Release::ALL.iter().copied().rfind(serves)?;
    if ![SaslAuthenticate, AlterUserScramCredentials, AlterConfigs, IncrementalAlterConfigs].contains(&key) {
        return Some(Vec::new());
    }
    // A decoded field shares the frame's memory, so its address says where it lies.
    let copy = BytesMut::from(frame);
    let base = copy.as_ptr().addr();
    let place = |field: &[u8]| {
        let start = if field.is_empty() { 0 } else { field.as_ptr().addr().checked_sub(base)? };
        Some(start..start + field.len()).filter(|range| range.end <= frame.len())
    };
    macro_rules! secret_values {
        ($request:ident) => {{
            let configs = $request.resources.iter().flat_map(|it| &it.configs);
            let values = configs.filter(|it| is_secret(&it.name)).filter_map(|it| it.value.as_ref());
            // A value that is not UTF-8 was copied as it was repaired, and then nothing of the frame is kept.
            values.map(|value| place(value.as_bytes())).collect()
        }};
    }
    match &decode_request(copy, release).ok()?.2 {
        Request::SaslAuthenticate(it) => Some(vec![place(&it.auth_bytes)?]),
        Request::AlterUserScramCredentials(it) => {
            it.upsertions.iter().map(|it| place(&it.salted_password)).collect()
        }
        Request::AlterConfigs(it) => secret_values!(it),
        Request::IncrementalAlterConfigs(it) => secret_values!(it),
        _ => Some(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
    use kafka_protocol::messages::incremental_alter_configs_request::{
        AlterConfigsResource, AlterableConfig,
    };
    use kafka_protocol::messages::*;
    use kafka_protocol::protocol::{Encodable, Request as Asks};
    use proptest::prelude::*;

    use super::*;
    use crate::wire::text;

    fn framed(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_be_bytes(), body].concat()
    }

    fn request<R: Asks>(request: R, version: i16) -> Vec<u8> {
        let mut frame = Vec::new();
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        framed(&frame)
    }

    #[test]
    fn only_the_secrets_go() {
        let frames = |secret: &'static str, bare: &[u8]| {
            let config =
                |name, value| AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)));
            let configs = vec![config("ssl.key.password", secret), config("log.roll.ms", "5")];
            let resource = AlterConfigsResource::default().with_configs(configs);
            let upsertion = ScramCredentialUpsertion::default().with_salted_password(secret.into());
            [
                request(SaslAuthenticateRequest::default().with_auth_bytes(secret.into()), 2),
                request(SaslAuthenticateRequest::default(), 0),
                framed(bare),
                request(AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]), 0),
                request(IncrementalAlterConfigsRequest::default().with_resources(vec![resource]), 1),
                request(MetadataRequest::default(), 9),
            ]
            .concat()
        };
        let sent = frames("secret", b"\0Ann\0secret");
        assert_eq!(conceal(&sent), frames("******", &[NO_REQUEST; 11]));
    }

    proptest! {
        #[test]
        fn a_frame_decodes_afterwards_if_it_did_before(
            key in proptest::sample::select(vec![18u8, 33, 36, 44, 51, 99]),
            version in 0..3u8,
            body in proptest::collection::vec(0..4u8, 0..40),
        ) {
            let sent = framed(&[&[0, key, 0, version, 0, 0, 0, 1, 0, 0], &body[..]].concat());
            let decodes = |frame: &[u8]| decode_request(frame[4..].into(), Release::default()).is_ok();
            prop_assert_eq!(decodes(&conceal(&sent)), decodes(&sent));
        }
    }
}
