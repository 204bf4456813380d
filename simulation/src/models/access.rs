//! Whose writes a broker must refuse, by the ACLs that it has replayed (KIP-11, KIP-290).

use mootlog_base::ErrorCode;
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{Acl, Operation, Pattern, Permission, ResourceType};
use mootlog_protocol::Call;
use mootlog_protocol::settings::{Settings, keys};
use mootlog_protocol::wire::{ProduceRequest, Request};
use mootlog_world::Tapped;

use super::{Turn, Verdict, must};

const ACCESS: &str = "access";

pub(super) fn check(turn: &Turn<'_>, image: &MetadataImage) -> Verdict {
    let settings = &turn.world.config().settings;
    for tapped in turn.all() {
        let (call, request, is_refused) = match tapped {
            Tapped::Request(call, Request::Produce(request)) => (call, request, false),
            Tapped::Authorized(call, Request::Produce(request), refusals) => {
                (call, request, refusals.contains(&ErrorCode::TOPIC_AUTHORIZATION_FAILED))
            }
            _ => continue,
        };
        let (principal, deed) = (call.principal.as_str(), if is_refused { "refuses" } else { "takes" });
        must!(
            ACCESS,
            may_write(settings, image, call, request) != Some(is_refused),
            "{deed} a write of {principal}"
        );
    }
    Ok(())
}

/// It says nothing without an authorizer, or of a request that is not for exactly one known topic.
fn may_write(
    settings: &Settings,
    image: &MetadataImage,
    call: &Call,
    request: &ProduceRequest,
) -> Option<bool> {
    let [entry] = &request.topics[..] else { return None };
    settings.get(keys::AUTHORIZER).then_some(())?;
    let (topic, principal) = (entry.topic.find(image).ok()?.name().as_str(), call.principal.as_str());
    let covers = |acl: &&Acl| match acl.pattern {
        Pattern::PREFIXED => topic.starts_with(&acl.name),
        _ => acl.name == topic || acl.name == "*",
    };
    let listed = Vec::from_iter(image.access().acls().of_type(ResourceType::TOPIC).filter(covers));
    let says = |permission| {
        listed.iter().any(|acl| {
            [principal, "User:*"].contains(&acl.principal.as_str())
                && [&call.client_host[1..], "*"].contains(&acl.host.as_str())
                && [Operation::WRITE, Operation::ALL].contains(&acl.operation)
                && acl.permission == permission
        })
    };
    let is_open = listed.is_empty() && settings.get(keys::ALLOW_EVERYONE_IF_NO_ACL);
    let is_super = settings.get(keys::SUPER_USERS).split(';').any(|user| user.trim() == principal);
    Some(is_super || is_open || (says(Permission::ALLOW) && !says(Permission::DENY)))
}
