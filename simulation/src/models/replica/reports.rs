//! What a broker must tell the controller about itself, and when it may first act on the metadata log (KIP-631).

use mootlog_base::Offset;
use mootlog_broker::{Broker, Message};
use mootlog_metadata::quorum::message::{Body, Reply, Request};

use crate::models::{Turn, Verdict, must, must_have};

const REPORT: &str = "broker-report";

pub(super) fn brings_snapshot(turn: &Turn<'_>) -> bool {
    matches!(turn.received(), Some((_, Message::Quorum(message))) if matches!(message.0, Body::Reply(_, Reply::Snapshot { .. })))
}

/// `published` is where its image ended before the turn, and `was_clean` is about its last stop.
pub(super) fn check(turn: &Turn<'_>, broker: &Broker, published: Offset, was_clean: Option<bool>) -> Verdict {
    let (image, end) = (broker.image(), broker.image().end_offset());
    must!(REPORT, end >= published, "goes back from metadata offset {published} to {end}");
    if published == Offset::ZERO && end > published {
        let registered = image.broker(turn.node).map(|it| it.epoch);
        must!(
            REPORT,
            registered.is_none() || registered == broker.epoch(),
            "acts on an image from before its registration"
        );
        if let Some((_, Message::Quorum(message))) = turn.received()
            && let Body::Reply(_, Reply::Batches { batches, high_watermark }) = &message.0
        {
            let has_all = batches.last().is_some_and(|last| last.end_offset() >= *high_watermark);
            must!(REPORT, has_all, "acts on an image before it has caught up to offset {high_watermark}");
        }
    }
    for (_, message) in turn.sent() {
        let Message::Quorum(message) = message else { continue };
        match (&message.0, was_clean) {
            // On this claim the controller trusts its logs, and leaves it among the eligible leaders (KIP-966).
            (Body::Request(_, Request::Register(registration)), Some(was_clean)) => {
                must_have!(
                    REPORT,
                    "registered with the claim of a clean stop",
                    registration.previous_epoch.is_some(),
                    was_clean
                );
            }
            (Body::Request(_, Request::Heartbeat(beat, _)), _) => {
                let (real, due) = (
                    (Some(beat.epoch), beat.metadata_offset, beat.wants_shutdown),
                    (broker.epoch(), end, broker.is_stopping()),
                );
                must_have!(REPORT, "sent a heartbeat with the epoch, offset and wish to stop", real, due);
            }
            (Body::Request(_, Request::Fetch(fetch)), _) => {
                must_have!(REPORT, "reported the offset", fetch.applied, end)
            }
            _ => {}
        }
    }
    Ok(())
}
