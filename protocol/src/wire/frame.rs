//! Whole requests and responses, with their headers.

use bytes::{Buf, BufMut, BytesMut};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::StrBytes;
use mootlog_storage::Chunks;

use super::reader::Reader;
use super::{Request, Response, ServedApi, WireError, legacy};
use crate::Release;

/// The most bytes in a request other than Produce. Decoded, one takes some tens of times its size.
pub const MAX_CONTROL_REQUEST_BYTES: usize = 8 << 20;

/// The longest topic name in a read. Handlers compare and keep the name once for each partition, so a long one
/// would multiply their work. A real topic's name has at most 249 bytes.
const MAX_NAME_BYTES: usize = 1024;
/// The most keys in one FindCoordinator request. An empty one takes a byte, and its answer far more.
const MAX_KEYS: usize = 200_000;

/// What a reply must know of its request.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub api: &'static ServedApi,
    pub version: i16,
    pub correlation_id: i32,
}

/// Decodes a frame without its length, and returns the client id as well.
pub fn decode_request(frame: BytesMut, release: Release) -> Result<(Header, StrBytes, Request), WireError> {
    let frame_bytes = frame.len();
    let mut reader = Reader { bytes: frame, flexible: false };
    let (key, version) = (reader.bytes.try_get_i16()?, reader.bytes.try_get_i16()?);
    let correlation_id = reader.bytes.try_get_i32()?;
    let api = release.apis().iter().find(|api| api.key as i16 == key);
    let api = api.ok_or_else(|| WireError(format!("API key {key} is not served")))?;
    let header = Header { api, version, correlation_id };
    let client_id = reader.nullable_string()?.unwrap_or_default();
    if !api.versions.contains(&version) {
        // ApiVersions is answered at any version, so that a newer client can learn which ones to use (KIP-511).
        if api.key == ApiKey::ApiVersions {
            return Ok((header, client_id, Request::ApiVersions(ApiVersionsRequest::default())));
        }
        return Err(WireError(format!(
            "{} is served at versions {:?}, not {version}",
            api.name, api.versions
        )));
    }
    // No old version is flexible, though the crate says so of one that it does not know.
    let old = legacy::layout(api.key, version);
    reader.flexible = old.is_none() && api.key.request_header_version(version) >= 2;
    reader.skip_tags()?;
    let request = if api.key != ApiKey::Produce && reader.bytes.len() > MAX_CONTROL_REQUEST_BYTES {
        Err(WireError(format!("it is over the limit of {MAX_CONTROL_REQUEST_BYTES} bytes")))
    } else {
        match old {
            Some(layout) => layout.decode(api.key, version, reader),
            None => Request::decode(api.key, version, reader),
        }
        .and_then(within_limits)
    };
    let mut request =
        request.map_err(|error| WireError(format!("{} v{version} is malformed: {error}", api.name)))?;
    if let Request::Produce(request) = &mut request {
        request.frame_bytes = frame_bytes;
    }
    Ok((header, client_id, request))
}

fn within_limits(request: Request) -> Result<Request, WireError> {
    let longest_name = match &request {
        Request::Fetch(it) => {
            let forgotten = it.forgotten_topics_data.iter().map(|topic| topic.topic.len());
            it.topics.iter().map(|topic| topic.topic.len()).chain(forgotten).max()
        }
        Request::ListOffsets(it) => it.topics.iter().map(|topic| topic.name.len()).max(),
        Request::DescribeProducers(it) => it.topics.iter().map(|topic| topic.name.len()).max(),
        Request::FindCoordinator(it) if it.coordinator_keys.len() > MAX_KEYS => {
            return Err(WireError(format!("it has over {MAX_KEYS} keys")));
        }
        _ => None,
    };
    if longest_name > Some(MAX_NAME_BYTES) {
        return Err(WireError(format!("a topic's name is over {MAX_NAME_BYTES} bytes")));
    }
    Ok(request)
}

/// Encodes a whole frame, its length included.
pub fn encode_response(header: Header, response: &Response) -> Result<Chunks, WireError> {
    let version = if header.api.versions.contains(&header.version) { header.version } else { 0 };
    let mut head = BytesMut::with_capacity(128);
    head.put_i32(0);
    head.put_i32(header.correlation_id);
    let old = legacy::layout(header.api.key, version);
    if old.is_none() && header.api.key.response_header_version(version) >= 1 {
        head.put_u8(0);
    }
    let rest = match old {
        Some(layout) => layout.encode(response, version, &mut head)?,
        None => response.encode(version, &mut head)?,
    };
    let length = i32::try_from(head.len() + rest.len() - 4);
    head[..4].copy_from_slice(&length.map_err(|_| WireError("it is over 2 GiB".into()))?.to_be_bytes());
    Ok([head.freeze()].into_iter().chain(rest).collect())
}
