package main

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Requests at the edges of what the admin APIs take.
func init() {
	admin.add("no-authorizer-to-change", func(t *T) {
		created := call[*kmsg.CreateACLsResponse](t.broker(1), &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "a", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}}})
		t.note("CreateAcls: %s", errorName(created.Results[0].ErrorCode))
		deleted := call[*kmsg.DeleteACLsResponse](t.broker(1), &kmsg.DeleteACLsRequest{Version: 1, Filters: []kmsg.DeleteACLsRequestFilter{{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		}}})
		t.note("DeleteAcls: %s", errorName(deleted.Results[0].ErrorCode))
	})

	admin.add("unregister-unknown-broker", func(t *T) {
		t.note("%s", errorName(call[*kmsg.UnregisterBrokerResponse](t.broker(1), &kmsg.UnregisterBrokerRequest{BrokerID: 9}).ErrorCode))
	})

	admin.add("authorized-operations", func(t *T) {
		cluster := &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeClusterAuthorizedOperations: true}
		t.note("cluster: %#x", call[*kmsg.DescribeClusterResponse](t.broker(1), cluster).ClusterAuthorizedOperations)
		for _, name := range []string{t.topic().topic, unique("absent")} {
			request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 10, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}}}
			topic := call[*kmsg.DescribeTopicPartitionsResponse](t.broker(1), request).Topics[0]
			t.note("topic: %s %#x", errorName(topic.ErrorCode), uint32(topic.AuthorizedOperations))
		}
	})

	admin.add("describe-topic-partitions-at-page-ends", func(t *T) {
		prefix := t.adminFamily(2, 2)
		from := func(topic string, index int32) *kmsg.DescribeTopicPartitionsRequestCursor {
			return &kmsg.DescribeTopicPartitionsRequestCursor{Topic: prefix + topic, Partition: index}
		}
		t.note("limit 0: %s", t.adminPage(prefix, 0, nil, "a", "b"))
		t.note("limit 2: %s", t.adminPage(prefix, 2, nil, "a", "b"))
		t.note("limit 4: %s", t.adminPage(prefix, 4, nil, "a", "b"))
		t.note("limit 2, then an unknown topic: %s", t.adminPage(prefix, 2, nil, "a", "c"))
		t.note("a twice: %s", t.adminPage(prefix, 10, nil, "a", "a"))
		t.note("from a/2: %s", t.adminPage(prefix, 10, from("a", 2), "a", "b"))
		t.note("from a/7: %s", t.adminPage(prefix, 3, from("a", 7), "a", "b"))
		t.note("from a/-1: %s", t.adminPage(prefix, 10, from("a", -1), "a", "b"))
		t.note("all topics, from a/1: %s", t.adminPage(prefix, 2, from("a", 1)))
	})

	admin.add("describe-all-log-dirs", func(t *T) {
		p := t.topic()
		ask := func(topics []kmsg.DescribeLogDirsRequestTopic) string {
			dirs := call[*kmsg.DescribeLogDirsResponse](t.broker(1), &kmsg.DescribeLogDirsRequest{Version: 4, Topics: topics}).Dirs
			listed := slices.ContainsFunc(dirs[0].Topics, func(topic kmsg.DescribeLogDirsResponseDirTopic) bool { return topic.Topic == p.topic })
			return fmt.Sprintf("dirs=%d has the topic: %v", len(dirs), listed)
		}
		t.note("null list: %s", ask(nil))
		t.note("empty list: %s", ask([]kmsg.DescribeLogDirsRequestTopic{}))
		t.note("no partitions: %s", ask([]kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic}}))
		t.note("unknown partition: %s", ask([]kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic, Partitions: []int32{7}}}))
	})

	admin.add("describe-quorum-observers", func(t *T) {
		ask := func(indexes ...int32) *kmsg.DescribeQuorumResponse {
			topic := kmsg.DescribeQuorumRequestTopic{Topic: "__cluster_metadata"}
			for _, index := range indexes {
				topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumRequestTopicPartition{Partition: index})
			}
			return call[*kmsg.DescribeQuorumResponse](t.broker(1), &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{topic}})
		}
		reply := ask(0)
		quorum := reply.Topics[0].Partitions[0]
		var observers []int32
		for _, observer := range quorum.Observers {
			observers = append(observers, observer.ReplicaID)
		}
		t.note("observers=%v, a node for each voter: %v", inIDOrder(observers), len(reply.Nodes) == len(quorum.CurrentVoters))
		for _, indexes := range [][]int32{{1}, {0, 0}} {
			reply := ask(indexes...)
			t.note("partitions %v: %s, the first %s", indexes, errorName(reply.ErrorCode), errorName(reply.Topics[0].Partitions[0].ErrorCode))
		}
	})

	admin.add("elect-validation", func(t *T) {
		p := t.topic()
		request := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: 7, TimeoutMillis: adminTimeout,
			Topics: []kmsg.ElectLeadersRequestTopic{{Topic: p.topic, Partitions: []int32{0}}}}
		reply := call[*kmsg.ElectLeadersResponse](t.controller(), request)
		t.note("unknown kind: %s, for the partition %s", errorName(reply.ErrorCode), errorName(reply.Topics[0].Partitions[0].ErrorCode))
		request.ElectionType, request.Topics = adminUnclean, nil
		reply = call[*kmsg.ElectLeadersResponse](t.controller(), request)
		elected := slices.ContainsFunc(reply.Topics, func(topic kmsg.ElectLeadersResponseTopic) bool { return len(topic.Partitions) > 0 })
		t.note("unclean, for all: %s, lists a partition: %v", errorName(reply.ErrorCode), elected)
	})

	admin.add("a-topic-named-twice", func(t *T) {
		p := t.topic()
		grown := kmsg.CreatePartitionsRequestTopic{Topic: p.topic, Count: 2}
		grow := &kmsg.CreatePartitionsRequest{Version: 3, Topics: []kmsg.CreatePartitionsRequestTopic{grown, grown}, TimeoutMillis: adminTimeout}
		for _, reply := range call[*kmsg.CreatePartitionsResponse](t.controller(), grow).Topics {
			t.note("grow: %s", errorName(reply.ErrorCode))
		}
		byID, byName := kmsg.DeleteTopicsRequestTopic{TopicID: p.id}, kmsg.DeleteTopicsRequestTopic{Topic: &p.topic}
		for _, reply := range t.adminDelete(byID, byID) {
			t.note("delete by id twice: %s", adminDeleted(reply, p))
		}
		for _, reply := range t.adminDelete(byID, byName) {
			t.note("delete by id and by name: %s", adminDeleted(reply, p))
		}
	})
}
