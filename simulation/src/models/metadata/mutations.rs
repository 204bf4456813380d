//! Which new partitions a client's `controller_mutation_rate` allows, and how long the client must then wait (KIP-599).

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{QuotaEntity, QuotaKey, Requester};
use mootlog_metadata::quorum::{ControllerRequest, NewTopic};

use super::controller::Active;
use super::requests::Answer;

/// The partitions that each client had left, and when. There is no figure after a request whose cost is not known.
pub(super) type Buckets = BTreeMap<QuotaEntity, Option<(f64, MonoTime)>>;

impl Active {
    /// It says nothing of a request other than the `admin` client's, which only validates plain topics.
    pub(super) fn meter(
        &mut self,
        (client, is_strict): (&Requester, bool),
        request: &ControllerRequest,
        now: MonoTime,
        image: &MetadataImage,
    ) -> Option<Answer> {
        let topics = match request {
            ControllerRequest::CreateTopics { topics, validate_only: true } => Some(topics),
            _ => None,
        };
        let topics = topics.filter(|topics| topics.iter().all(|topic| self.is_plain(topic)));
        let Some((rate, entity)) =
            image.access().quotas().of_client(QuotaKey::ControllerMutationRate, client)
        else {
            return Some(Answer::Metered(vec![false; topics?.len()], Duration::ZERO));
        };
        let burst = rate * self.config.mutation_window.as_secs_f64();
        let has_broker = self.cluster.has_active_broker();
        let bucket = self.buckets.entry(entity).or_insert(Some((burst, now)));
        let ((left, since), topics) = bucket.take().zip(topics)?;
        let mut left = burst.min(left + rate * (now - since).as_secs_f64());
        // A topic that could not be placed costs nothing. Any other is taken unless the client is already in debt.
        let refused = Vec::from_iter(topics.iter().map(|topic| {
            let is_refused = has_broker && is_strict && left < 0.0;
            if has_broker && !is_refused {
                left -= f64::from(topic.partitions);
            }
            is_refused
        }));
        *bucket = Some((left, now));
        let must_wait = has_broker && (!is_strict || refused.contains(&true));
        let wait = if must_wait { (-left / rate * 1000.0).round().max(0.0) } else { 0.0 };
        Some(Answer::Metered(refused, Duration::from_millis(wait as u64)))
    }

    fn is_plain(&self, topic: &NewTopic) -> bool {
        (1..100).contains(&topic.partitions)
            && topic.replication_factor == 1
            && topic.assignment.is_empty()
            && topic.configs.is_empty()
            && self.cluster.topic_id(&topic.name).is_none()
    }
}
