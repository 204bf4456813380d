//! `--partition`.

use anyhow::bail;
use mootlog_base::{PartitionId, TopicName, TopicPartition, nearest};
use mootlog_metadata::{ConfigResource, MetadataDelta, MetadataImage, PartitionState};

use super::text::{counted, escaped};

/// Which partitions are of interest: one, or all.
pub(super) struct Filter {
    only: Option<TopicPartition>,
    seen: bool,
}

impl Filter {
    pub(super) fn new(only: Option<TopicPartition>) -> Self {
        Self { only, seen: false }
    }

    pub(super) fn admits_all(&self) -> bool {
        self.only.is_none()
    }

    pub(super) fn admits(&self, topic: &TopicName, id: PartitionId) -> bool {
        self.only.as_ref().is_none_or(|only| only.index == id.index && only.topic == *topic)
    }

    /// Learns from `delta` that the partition of interest exists, or once did.
    pub(super) fn note(&mut self, delta: &MetadataDelta) {
        self.seen =
            self.seen || delta.partitions().iter().any(|change| self.admits(&change.topic, change.id));
    }

    /// Whether a setting of `resource` bears on the partitions of interest.
    pub(super) fn admits_setting(&self, resource: &ConfigResource) -> bool {
        self.only.as_ref().is_none_or(|only| match resource {
            ConfigResource::Topic(name) => *name == only.topic,
            resource => *resource == ConfigResource::Cluster,
        })
    }

    /// The one partition of interest, if `image` has it.
    pub(super) fn find<'a>(
        &mut self,
        image: &'a MetadataImage,
    ) -> Option<(&'a TopicName, PartitionId, &'a PartitionState)> {
        let only = self.only.as_ref()?;
        let topic = image.topic_named(&only.topic)?;
        let state = topic.partition(only.index)?;
        self.seen = true;
        Some((topic.name(), PartitionId::new(topic.id(), only.index), state))
    }

    pub(super) fn check_seen(&self, image: &MetadataImage) -> anyhow::Result<()> {
        let Some(only) = self.only.as_ref().filter(|_| !self.seen) else { return Ok(()) };
        let hint = match image.topic_named(&only.topic) {
            Some(topic) => format!("; the topic has {}", counted(topic.partition_count(), "partition")),
            None => nearest(&only.topic, image.topics().map(|topic| topic.name().as_str()))
                .map_or_else(String::new, |name| format!("; did you mean {}-{}?", escaped(name), only.index)),
        };
        bail!("there is no partition {only} in this part of the log{hint}")
    }
}
