package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// allowedInGroups holds the bugs of Kafka's group coordinator that mootlog does not copy.
var allowedInGroups = []allowance{
	{
		reason: "Before 4.0, Kafka never answers an OffsetFetch that names no group",
		kind:   regexp.MustCompile(`^OffsetFetch: no reply / a reply$`),
		when: func(t transcript) bool {
			request := t.last().sent.(*kmsg.OffsetFetchRequest)
			return request.Version >= 8 && len(request.Groups) == 0
		},
	},
	{
		reason: "Kafka throws halfway through a rebalance if it cannot parse a subscription",
		kind:   regexp.MustCompile(`^(JoinGroup|LeaveGroup)(\.ErrorCode: UNKNOWN_SERVER_ERROR|: parked) / |^ConsumerGroupHeartbeat\.ErrorCode: UNKNOWN_SERVER_ERROR / `),
		when:   func(t transcript) bool { return slices.ContainsFunc(t, embedsGarbage) },
	},
	{
		reason: "Kafka counts a member twice for a protocol that it lists twice",
		kind:   regexp.MustCompile(`^(JoinGroup|LeaveGroup|ConsumerGroupHeartbeat)(\.ErrorCode: (INCONSISTENT_GROUP_PROTOCOL|UNKNOWN_SERVER_ERROR)|: parked) / `),
		when:   func(t transcript) bool { return slices.ContainsFunc(t, repeatsProtocol) },
	},
	{
		reason: "Kafka loses track of a consumer whose member id comes back with another instance id",
		kind:   regexp.MustCompile(`^ConsumerGroupHeartbeat(\.Assignment|\.ErrorCode|: the group afterwards)`),
		when:   changesInstance,
	},
	{
		reason: "Kafka takes all subscriptions to be alike when a member joins with an empty one",
		kind:   regexp.MustCompile(`^(JoinGroup|ConsumerGroupHeartbeat): the group afterwards$`),
		when:   assignsOnEmptyJoin,
	},
	{
		reason: "Kafka forgets an empty consumer group, in memory only, when it refuses a classic join to it",
		kind:   regexp.MustCompile(`^ConsumerGroupHeartbeat(\.MemberEpoch|: the group afterwards)$`),
		when:   refusesJoinToEmptyGroup,
	},
	{
		reason: "Kafka overruns the portion of a record near its delivery limit if earlier records have filled that already",
		kind:   regexp.MustCompile(`^ShareFetch\.Topics\.Partitions\.(AcquiredRecords|Records) \(length\)$`),
		when:   endsInHigherCount,
	},
}

// embedsGarbage tells whether a request carries bytes that are no subscription, or no assignment.
func embedsGarbage(e *exchange) bool {
	switch request := e.sent.(type) {
	case *kmsg.JoinGroupRequest:
		return slices.ContainsFunc(request.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool {
			return decodeBytes("Metadata", p.Metadata) == nil
		})
	case *kmsg.SyncGroupRequest:
		return slices.ContainsFunc(request.GroupAssignment, func(a kmsg.SyncGroupRequestGroupAssignment) bool {
			return len(a.MemberAssignment) > 0 && decodeBytes("MemberAssignment", a.MemberAssignment) == nil
		})
	}
	return false
}

func repeatsProtocol(e *exchange) bool {
	join, ok := e.sent.(*kmsg.JoinGroupRequest)
	return ok && len(join.Protocols) == 2 && join.Protocols[0].Name == join.Protocols[1].Name
}

// changesInstance tells whether Kafka let a member id join with an instance id that it did not have before.
func changesInstance(t transcript) bool {
	instances := map[string]string{}
	for _, e := range t {
		request, _ := e.sent.(*kmsg.ConsumerGroupHeartbeatRequest)
		reply, _ := e.heard.(*kmsg.ConsumerGroupHeartbeatResponse)
		if reply == nil || reply.MemberID == nil {
			continue
		}
		id := *reply.MemberID
		had, known := instances[id]
		switch {
		case request.MemberEpoch == -1:
			delete(instances, id)
		case request.InstanceID == nil:
			instances[id] = had
		case known && had != *request.InstanceID:
			return true
		default:
			instances[id] = *request.InstanceID
		}
	}
	return false
}

// assignsOnEmptyJoin tells whether a member joined without topics while the group's target was out of date.
func assignsOnEmptyJoin(t transcript) bool {
	var epoch, targetEpoch int
	for _, e := range t[:len(t)-1] {
		_, _ = fmt.Sscanf(e.group, "epoch=%d target-epoch=%d", &epoch, &targetEpoch)
	}
	switch request := t.last().sent.(type) {
	case *kmsg.JoinGroupRequest:
		var subscription kmsg.ConsumerMemberMetadata
		read := len(request.Protocols) > 0 && subscription.ReadFrom(request.Protocols[0].Metadata) == nil
		return epoch > targetEpoch && read && len(subscription.Topics) == 0
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return epoch > targetEpoch && request.MemberEpoch == 0 && len(request.SubscribedTopicNames) == 0
	}
	return false
}

// refusesJoinToEmptyGroup tells whether a classic join got UNKNOWN_MEMBER_ID since the consumer group became empty.
func refusesJoinToEmptyGroup(t transcript) (refused bool) {
	empty := false
	for _, e := range t[:len(t)-1] {
		if e.group != "" {
			// Kafka may go on describing the group that it has forgotten, so only a new member ends the excuse.
			empty = strings.Contains(e.group, " members=0 ")
			refused = refused && empty
		}
		if reply, ok := e.heard.(*kmsg.JoinGroupResponse); ok && empty {
			refused = refused || reply.ErrorCode == kerr.UnknownMemberID.Code
		}
	}
	return refused
}

// endsInHigherCount tells whether a fetch's last range is near its delivery limit, and nearer than its first.
func endsInHigherCount(t transcript) bool {
	reply := t.last().heard.(*kmsg.ShareFetchResponse)
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return false
	}
	ranges := reply.Topics[0].Partitions[0].AcquiredRecords
	return len(ranges) > 1 && ranges[len(ranges)-1].DeliveryCount > max(ranges[0].DeliveryCount, 2)
}
