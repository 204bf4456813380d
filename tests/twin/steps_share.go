package main

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A sharer is a member of a share group (KIP-932).
type sharer struct {
	name          string
	epoch, before int32
	topics        []string
	sessionEpoch  int32   // of its next fetch or acknowledgement
	held          []int64 // the offsets that it has acquired, in the queue's partition
}

func shareHeartbeat(s *session) {
	p, q, r := s.sharers[0], s.sharers[1], s.sharers[2]
	s.shareBeat(pick(s, p, p, p, p, q, q, q, r), s.subscription())
}

func (s *session) shareBeat(m *sharer, topics []string) {
	change, full, lost := s.chance(0.08), s.chance(0.2), s.chance(0.05)
	request := &kmsg.ShareGroupHeartbeatRequest{
		Version: 1, GroupID: slip(s, s.named("g0"), ""), MemberID: slip(s, m.name, "", " ", "stranger", fmt.Sprintf("%37s", "x")),
		MemberEpoch: slip(s, m.epoch, m.before, m.before, m.epoch+1, 0, -2),
	}
	if m.epoch == 0 || change {
		m.topics = topics
	}
	if m.epoch == 0 || change || full {
		request.SubscribedTopicNames, request.RackID = slip(s, m.topics, nil, []string{}), slip(s, nil, new("east"), new(""))
	}
	switch reply := call[*kmsg.ShareGroupHeartbeatResponse](s, request); {
	case reply.ErrorCode == kerr.FencedMemberEpoch.Code || reply.ErrorCode == kerr.UnknownMemberID.Code || reply.ErrorCode == kerr.GroupIDNotFound.Code:
		m.epoch = 0
	case reply.ErrorCode == 0 && !lost && reply.MemberEpoch != m.epoch:
		m.before, m.epoch = m.epoch, reply.MemberEpoch
	}
}

// shareLeave takes out one member, or all, since only an empty group can be administered.
func shareLeave(s *session) {
	for _, m := range pick(s, []*sharer{pick(s, s.sharers...)}, s.sharers) {
		if m.epoch != 0 || s.slips() {
			s.tell(&kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: s.groupOrNone(), MemberID: m.name, MemberEpoch: -1})
			m.epoch = slip(s, 0, m.epoch)
		}
	}
}

func describeSharers(s *session) {
	s.tell(&kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: several(s, s.groupOrNone), IncludeAuthorizedOperations: s.chance(0.3)})
}

func describeShareOffsets(s *session) {
	s.tell(&kmsg.DescribeShareGroupOffsetsRequest{Version: s.version(kmsg.DescribeShareGroupOffsets),
		Groups: each(several(s, s.groupOrNone), func(id string) kmsg.DescribeShareGroupOffsetsRequestGroup {
			group := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: id}
			if named := s.distinctPlaces(); s.chance(0.4) && id != "" {
				group.Topics = each(named, func(t places) kmsg.DescribeShareGroupOffsetsRequestGroupTopic {
					// Kafka asks about a partition beyond its topic's last again and again, and answers only after a long while.
					last := max(s.topics[t.topic].partitions-1, 0)
					indexes := distinct(each(t.indexes, func(index int32) int32 { return min(index, last) }))
					return kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.topic, Partitions: indexes}
				})
			}
			return group
		})})
}

// distinctPlaces names no topic or partition twice, and no negative partition. Kafka passes those on to a share
// coordinator, and what comes back depends on its hash tables.
func (s *session) distinctPlaces() (kept []places) {
	for _, t := range s.places() {
		t.indexes = slices.DeleteFunc(distinct(t.indexes), func(index int32) bool { return index < 0 })
		if len(t.indexes) > 0 && !slices.ContainsFunc(kept, func(other places) bool { return other.topic == t.topic }) {
			kept = append(kept, t)
		}
	}
	return kept
}

func alterShareOffsets(s *session) {
	s.tell(&kmsg.AlterShareGroupOffsetsRequest{GroupID: s.groupOrNone(), Topics: each(s.distinctPlaces(), func(t places) kmsg.AlterShareGroupOffsetsRequestTopic {
		return kmsg.AlterShareGroupOffsetsRequestTopic{Topic: t.topic, Partitions: each(t.indexes, func(index int32) kmsg.AlterShareGroupOffsetsRequestTopicPartition {
			return kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: index, StartOffset: s.offsetIn(place{t.topic, index})}
		})}
	})})
}

func deleteShareOffsets(s *session) {
	s.tell(&kmsg.DeleteShareGroupOffsetsRequest{GroupID: s.groupOrNone(), Topics: each(distinct(several(s, s.topic)), func(name string) kmsg.DeleteShareGroupOffsetsRequestTopic {
		return kmsg.DeleteShareGroupOffsetsRequestTopic{Topic: name}
	})})
}

// shareState speaks to the share coordinator as a broker does, about a group that has no members.
func shareState(s *session) {
	group, at := s.named("g2"), place{s.named("t1"), slip[int32](s, 0, 1, -1)}
	id, start := s.topicID(at.topic), int64(s.between(-1, 3))
	stateEpoch, leaderEpoch := pick[int32](s, 1, 1, 1, 1, 2, 0, -1), pick[int32](s, 1, 1, 1, 1, 2, 0, -1)
	batches := each(several(s, func() int64 { return int64(s.between(0, 8)) }), func(first int64) kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch {
		return kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch{
			FirstOffset: first, LastOffset: first + int64(s.between(0, 4)), DeliveryState: pick[int8](s, 0, 2, 4), DeliveryCount: pick[int16](s, 1, 1, 2),
		}
	})
	write := &kmsg.WriteShareGroupStateRequest{Version: s.version(kmsg.WriteShareGroupState), GroupID: group, Topics: []kmsg.WriteShareGroupStateRequestTopic{{
		TopicID: id, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{{Partition: at.index, StateEpoch: stateEpoch, LeaderEpoch: leaderEpoch,
			StartOffset: start, DeliveryCompleteCount: int32(s.between(-1, 2)), StateBatches: batches}}}}}
	read := &kmsg.ReadShareGroupStateRequest{GroupID: group, Topics: []kmsg.ReadShareGroupStateRequestTopic{{
		TopicID: id, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{Partition: at.index, LeaderEpoch: leaderEpoch}}}}}
	initialize := &kmsg.InitializeShareGroupStateRequest{GroupID: group, Topics: []kmsg.InitializeShareGroupStateRequestTopic{{
		TopicID: id, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{{Partition: at.index, StateEpoch: stateEpoch, StartOffset: start}}}}}
	summary := &kmsg.ReadShareGroupStateSummaryRequest{Version: s.version(kmsg.ReadShareGroupStateSummary), GroupID: group, Topics: []kmsg.ReadShareGroupStateSummaryRequestTopic{{
		TopicID: id, Partitions: []kmsg.ReadShareGroupStateSummaryRequestTopicPartition{{Partition: at.index}}}}}
	remove := &kmsg.DeleteShareGroupStateRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupStateRequestTopic{{
		TopicID: id, Partitions: []kmsg.DeleteShareGroupStateRequestTopicPartition{{Partition: at.index}}}}}
	s.tell(pick[kmsg.Request](s, write, write, write, write, write, read, read, read, read, initialize, initialize, summary, summary, remove))
}

// learnShares waits for the states that a heartbeat's topics need, and notes what the assignor chose. See learnTarget.
func (s *session) learnShares(e *exchange) {
	reply := e.heard.(*kmsg.ShareGroupHeartbeatResponse)
	group := s.ask(&kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{s.named("g0")}}).(*kmsg.ShareGroupDescribeResponse).Groups[0]
	var needed []place
	owners := map[place][]string{}
	for _, m := range group.Members {
		for _, name := range m.SubscribedTopicNames {
			for index := range s.topics[name].partitions {
				needed = append(needed, place{name, index})
			}
		}
		for _, t := range m.Assignment.TopicPartitions {
			for _, index := range t.Partitions {
				owners[place{t.Topic, index}] = append(owners[place{t.Topic, index}], m.MemberID)
			}
		}
	}
	if reply.ErrorCode == 0 && reply.MemberEpoch > 0 {
		s.awaitShareStates(s.named("g0"), needed)
	}
	var lines []string
	for at, members := range owners {
		now := fmt.Sprint(slices.Sorted(slices.Values(members)))
		lines, s.targets[at] = append(lines, s.unprefixed(at.topic)+s.targets[at]+now), now
	}
	e.choice = fmt.Sprint(slices.Sorted(slices.Values(lines)))
	e.group = fmt.Sprintf("epoch=%d target-epoch=%d members=%d", group.GroupEpoch, group.AssignmentEpoch, len(group.Members))
}

// awaitShareStates waits until the group's coordinator knows that these partitions have a state.
func (s *session) awaitShareStates(group string, needed []place) {
	request := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
	await("the share states", func() bool {
		for _, t := range s.ask(request).(*kmsg.DescribeShareGroupOffsetsResponse).Groups[0].Topics {
			for _, p := range t.Partitions {
				needed = slices.DeleteFunc(needed, func(at place) bool { return at == place{t.Topic, p.Partition} })
			}
		}
		return len(needed) == 0
	})
}

func altered(reply *kmsg.AlterShareGroupOffsetsResponse) (done []place) {
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				done = append(done, place{t.Topic, p.Partition})
			}
		}
	}
	return done
}
