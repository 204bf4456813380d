//! Fetching from leaders.

use mootlog_base::{MonoTime, NodeId, Now, PartitionId};

use super::ReplicaManager;
use crate::message::{FetchId, PartitionReply};
use crate::partition::Step;

impl ReplicaManager {
    pub(super) fn send_fetches(&mut self, now: MonoTime) {
        let is_over_throttle = self.cx.follower_throttle.is_exceeded(now);
        for (&leader, fetcher) in &mut self.fetchers {
            if is_over_throttle {
                let is_held = |id| {
                    self.partitions.get(&id).is_some_and(|it| it.is_held_by_throttle(leader, self.cx.me()))
                };
                fetcher.hold(is_held, now + self.cx.config.fetch_backoff);
            }
            let position = |id: PartitionId| self.partitions.get(&id)?.position(leader);
            fetcher.send(leader, &mut self.fetches_sent, position, &mut self.cx, now);
        }
    }

    pub(super) fn take_reply(
        &mut self,
        leader: NodeId,
        fetch: FetchId,
        replies: Vec<PartitionReply>,
        now: Now,
    ) {
        // Ignore a reply to a fetch from before this broker restarted. Over TCP it would have been lost with the
        // connection.
        let ours = fetch.broker_epoch == self.cx.own_epoch;
        let Some(fetcher) = self.fetchers.get_mut(&leader).filter(|_| ours) else { return };
        fetcher.answered(fetch);
        for reply in replies {
            self.take_answer(leader, reply, now);
        }
        // The next fetch can admit this broker to an ISR.
        if self.cx.needs_checkpoint {
            self.cx.needs_checkpoint = !self.write_checkpoints();
        }
    }

    fn take_answer(&mut self, leader: NodeId, reply: PartitionReply, now: Now) {
        let id = reply.partition;
        let (Some(partition), Some(fetcher)) = (self.partitions.get_mut(&id), self.fetchers.get_mut(&leader))
        else {
            return;
        };
        let old_end = partition.log.end_offset();
        match partition.follow(leader, &reply.asked, reply.answer, &mut self.cx, now) {
            Step::Ignore => return,
            Step::FetchOn => fetcher.moved(id),
            Step::BackOff => fetcher.back_off(id, now.mono + self.cx.config.fetch_backoff),
            Step::Stop => fetcher.stop(id),
        }
        if partition.log.end_offset() != old_end {
            self.note_written(id, now.mono);
        }
        // Consumers may read from a follower (KIP-392).
        self.waits.wake(id);
    }
}
