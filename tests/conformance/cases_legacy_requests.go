package main

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The other request versions that Kafka 4.0 dropped.
var oldRequests = newArea("legacy-requests", aclAuthorizer...).ofRelease("3.9")

func init() {
	oldRequests.add("create-and-delete-topics", func(t *T) {
		for version := range int16(2) {
			topic, placed := adminTopic(2, 3, "retention.ms=5000"), adminPlaced([]int32{2, 1})
			for _, reply := range t.adminCreateAll(version, false, topic, placed, adminTopic(1, 9)) {
				if reply.ErrorCode != 0 {
					t.note("v%d: %s message=%t", version, errorName(reply.ErrorCode), reply.ErrorMessage != nil)
				}
			}
			t.adminAwait(topic.Topic, 2)
			t.note("v%d: %v, %s", version, t.adminSettingsOf(topic.Topic).overrides(), adminLayout(t.adminAwait(placed.Topic, 1)[0]))
			for _, name := range []string{topic.Topic, unique("absent")} {
				request := &kmsg.DeleteTopicsRequest{TopicNames: []string{name}, TimeoutMillis: adminTimeout}
				reply := call[*kmsg.DeleteTopicsResponse](t.controller(), request).Topics[0]
				t.note("deleted with v0: %s named=%t", errorName(reply.ErrorCode), *reply.Topic == name)
			}
		}
		topic := adminTopic(1, 1)
		t.note("v1, only validated: %s, then for real: %s",
			errorName(t.adminCreateAll(1, true, topic)[0].ErrorCode), errorName(t.adminCreateAll(1, false, topic)[0].ErrorCode))
	})

	oldRequests.add("describe-configs-v0", func(t *T) {
		settings := t.adminSettingsOf(t.topic("retention.ms=5000").topic)
		for _, config := range settings.describe(0, false, "retention.ms", "cleanup.policy").Configs {
			t.note("%s=%s default=%t read-only=%t sensitive=%t", config.Name, adminValue(config.Value), config.IsDefault, config.ReadOnly, config.IsSensitive)
		}
		t.note("all of them: %t", len(settings.describe(0, false).Configs) == len(settings.describe(1, true).Configs))
		t.note("no such topic: %s", errorName(t.adminSettingsOf(unique("absent")).describe(0, false).ErrorCode))
	})

	oldRequests.add("acls-v0-are-literal", func(t *T) {
		user := unique("user")
		literal, prefixed := aclTopic("orders").allow("Read").to(user), aclTopic("ord").prefixed().allow("Write").to(user)
		t.note("create: %s", t.aclCreate(0, literal))
		t.aclAwait(1, literal)
		t.aclGrant(prefixed)
		t.note("describe: %s", t.aclDescribe(0, aclsOf(user)))
		t.note("delete: %s", t.aclDelete(0, aclsOf(user)))
		t.aclAwait(0, literal)
		t.note("left: %s", t.aclDescribe(1, aclsOf(user)))
	})

	oldRequests.add("epoch-ends", func(t *T) {
		p := t.topic()
		t.fill(p, values("a", "b"))
		for version := range int16(2) {
			t.note("v%d: %s, a later epoch: %s", version, t.adminEpochEnd(version, p, -1, 0), t.adminEpochEnd(version, p, -1, 5))
		}
	})

	oldRequests.add("markers-v0", func(t *T) {
		p := t.topic()
		marker := kmsg.WriteTxnMarkersRequestMarker{ProducerID: 77, Committed: true,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.topic, Partitions: []int32{0}}}}
		reply := call[*kmsg.WriteTxnMarkersResponse](t.broker(p.leader), &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}).Markers[0]
		t.note("producer=%d %s, log: %s", reply.ProducerID, errorName(reply.Topics[0].Partitions[0].ErrorCode), t.fetch(p, 0))
	})

	oldRequests.add("log-dirs-and-tokens-v0", func(t *T) {
		p := t.topic()
		request := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic, Partitions: []int32{0}}}}
		dir := call[*kmsg.DescribeLogDirsResponse](t.broker(p.leader), request).Dirs[0]
		t.note("log dirs: %s topics=%d", errorName(dir.ErrorCode), len(dir.Topics))
		t.note("tokens: %s %s %s %s",
			errorName(call[*kmsg.CreateDelegationTokenResponse](t.broker(1), &kmsg.CreateDelegationTokenRequest{}).ErrorCode),
			errorName(call[*kmsg.RenewDelegationTokenResponse](t.broker(1), &kmsg.RenewDelegationTokenRequest{}).ErrorCode),
			errorName(call[*kmsg.ExpireDelegationTokenResponse](t.broker(1), &kmsg.ExpireDelegationTokenRequest{}).ErrorCode),
			errorName(call[*kmsg.DescribeDelegationTokenResponse](t.broker(1), &kmsg.DescribeDelegationTokenRequest{}).ErrorCode))
	})

	oldRequests.add("list-offsets-v0-errors", func(t *T) {
		p := t.topic()
		t.fill(p, values("a"))
		try := func(broker int32, p partition, most int32, times int) (replies []string) {
			request := listOffsetsRequest(p, latest)
			request.Version, request.Topics[0].Partitions[0].MaxNumOffsets = 0, most
			for range times - 1 {
				request.Topics[0].Partitions = append(request.Topics[0].Partitions, request.Topics[0].Partitions[0])
			}
			for _, reply := range call[*kmsg.ListOffsetsResponse](t.broker(broker), request).Topics[0].Partitions {
				replies = append(replies, fmt.Sprint(errorName(reply.ErrorCode), " ", reply.OldStyleOffsets))
			}
			return replies
		}
		absent := p
		absent.topic = unique("absent")
		t.note("a follower: %s, no such topic: %s", try(2, p, 1, 1), try(1, absent, 1, 1))
		t.note("a negative count: %s, named twice: %s", try(p.leader, p, -1, 1), try(p.leader, p, 1, 2))
	})

	oldRequests.add("a-batch-over-the-limit-gives-no-bytes", func(t *T) {
		p := t.topic()
		t.fill(p, values(repeatedText(500)))
		for _, limit := range []int32{0, 5, 200} {
			request := fetchRequest(p, 0)
			request.Version, request.Topics[0].Partitions[0].PartitionMaxBytes = 2, limit
			reply := t.sendFetch(p.leader, request)
			t.note("limit %d: %s in %d bytes", limit, t.servedOld(reply), len(reply.RecordBatches))
		}
	})

	oldRequests.add("what-a-topic-asks-of-old-messages", func(t *T) {
		compacted, small := t.topic("cleanup.policy=compact"), t.topic("max.message.bytes=200")
		for _, magic := range oldFormats {
			keyless, long := oldValues(magic, "a"), repeatedText(120)
			t.note("format %d, no key: %s, in a wrapper: %s", magic, t.produceOld(compacted, keyless), t.produceOld(compacted, keyless.wrapped("gzip")))
			t.note("format %d, too large: alone %s, together %s", magic,
				t.produceOld(small, oldValues(magic, long+long)), t.produceOld(small, oldValues(magic, long, long)))
		}
		p, two := t.topic(), oldValues(1, "a", "b")
		t.note("a time of -2: %s", t.produceOld(p, two.with(0, func(m *oldMessage) { m.time = -2 })))
		t.note("an unknown codec: %s", t.produceOld(p, two[:1].with(0, func(m *oldMessage) { m.attributes = 6 })))
		stamped := two.wrapped("gzip").with(0, func(m *oldMessage) { m.attributes, m.time = m.attributes|logAppendTimeBit, baseTime+7 })
		t.note("a wrapper said to be stamped by the broker: %s, %s", t.produceOld(p, stamped), t.upConverted(p))
		t.note("zstd in format 2: %s", t.produceAlone(p.leader, oldProduceRequest(2, p, values("c").packed("zstd").encode())))
	})
}
