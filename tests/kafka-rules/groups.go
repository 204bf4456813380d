package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The versions of OffsetCommit and OffsetFetch that give a topic by its name, and by its id.
const byName, byID = 9, 10

var namings = map[int16]string{byName: "name", byID: "id"}

// offsetVersions lists those of the two that the brokers serve.
func (c *cluster) offsetVersions() []int16 {
	hasIDs := func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == kmsg.OffsetFetch.Int16() && api.MaxVersion >= byID
	}
	if slices.ContainsFunc(ask[*kmsg.ApiVersionsResponse](c, 1, 0, &kmsg.ApiVersionsRequest{}).ApiKeys, hasIDs) {
		return []int16{byName, byID}
	}
	return []int16{byName}
}

// commit stores an offset for a group without members.
func (t topic) commit(coordinator int32, version int16, group string, offset int64) {
	partitions := []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}
	topics := []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id(coordinator), Partitions: partitions}}
	request := &kmsg.OffsetCommitRequest{Group: group, Generation: -1, Topics: topics}
	await("the commit of "+group, func() bool {
		return ask[*kmsg.OffsetCommitResponse](t.cluster, coordinator, version, request).Topics[0].Partitions[0].ErrorCode == 0
	})
}

// committed returns a group's offset, or -1.
func (t topic) committed(coordinator int32, version int16, group string) int64 {
	topics := []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id(coordinator), Partitions: []int32{0}}}
	request := &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1, Topics: topics}}}
	var answer kmsg.OffsetFetchResponseGroup
	await("the offset of "+group, func() bool {
		answer = ask[*kmsg.OffsetFetchResponse](t.cluster, coordinator, version, request).Groups[0]
		return answer.ErrorCode == 0 && answer.Topics[0].Partitions[0].ErrorCode == 0
	})
	return answer.Topics[0].Partitions[0].Offset
}

// Broker 2 hears of a topic's deletion before it is the coordinator, and broker 1 only when it no longer is.
func recreatedTopicOffsets(c *cluster) (string, bool) {
	t, log, versions := c.create("recreated", []int32{2}), topic{c, "__consumer_offsets"}, c.offsetVersions()
	await("a coordinator with three replicas in sync", func() bool {
		ask[*kmsg.FindCoordinatorResponse](c, 1, 2, &kmsg.FindCoordinatorRequest{CoordinatorKey: "name"})
		return len(log.state(1).ISR) == 3
	})
	log.elect(1, 1)
	t.commit(1, byName, "name", 2)
	t.recreate(2)
	await("broker 1 to see the new topic", func() bool { return t.id(1) == t.id(2) })
	await("the offset to go without a fail-over", func() bool { return t.committed(1, byName, "name") == -1 })
	t.write(2, acksAll, "tea")
	t.write(2, acksAll, "milk")
	for _, version := range versions {
		t.commit(1, version, namings[version], 2)
	}
	metadata := c.network.holdMetadataOf(1)
	t.recreate(2)
	log.elect(2, 2)
	metadata.drop()
	log.awaitState(1, 2, 1, 2, 3)
	for _, value := range []string{"sugar", "lemon", "honey"} {
		t.write(2, acksAll, value)
	}
	seen, inherited := []string{fmt.Sprintf("the new topic holds %v", t.read(2))}, false
	for _, commit := range versions {
		for _, fetch := range versions {
			offset := t.committed(2, fetch, namings[commit])
			seen = append(seen, fmt.Sprintf("committed by %s and fetched by %s, its offset is %d", namings[commit], namings[fetch], offset))
			inherited = inherited || offset >= 0
		}
	}
	return strings.Join(seen, "; "), inherited
}
