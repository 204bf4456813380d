package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Requests and states that ordinary clients seldom reach. Retention waits, so that deleted segments stay.
var unusual = newArea("unusual", "log.initial.task.delay.ms=3600000")

func withLogStart(reply kmsg.ProduceResponseTopicPartition) string {
	return fmt.Sprint(produced(reply), " log-start=", reply.LogStartOffset)
}

// alsoProducing adds another entry for a partition of the request's topic.
func alsoProducing(request *kmsg.ProduceRequest, p partition, records []byte) *kmsg.ProduceRequest {
	request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: records})
	return request
}

func abortedList(reply kmsg.FetchResponseTopicPartition) string {
	if reply.AbortedTransactions == nil {
		return errorName(reply.ErrorCode) + " aborted=null"
	}
	return fmt.Sprint(errorName(reply.ErrorCode), " aborted=", len(reply.AbortedTransactions))
}

func init() {
	unusual.add("odd-bytes-are-taken", func(t *T) {
		for _, tag := range []uint32{4097, math.MaxInt32} {
			request := protocolAsk(12)
			request.UnknownTags.Set(tag, []byte("body"))
			t.note("tag %d: %s", tag, t.protocolTry(protocolFrame(request, 1)))
		}
		for _, version := range []int16{8, 10} {
			frame := protocolFrame(protocolAsk(version), 1)
			copy(frame[len(frame)-3-int(version/9):], "\xff\xff\xff")
			t.note("v%d, 0xff for true: %s", version, t.protocolTry(frame))
			topic := t.protocolMetadata(protocolAsk(version, "a\xffb")).Topics[0]
			t.note("v%d, a name that is not UTF-8: %s %+q", version, errorName(topic.ErrorCode), *topic.Topic)
		}
		for _, size := range []int{32767, 32768} {
			t.note("a compact string of %d bytes: %s", size, t.protocolTry(protocolFrame(protocolAsk(12, strings.Repeat("a", size)), 1)))
		}
	})

	unusual.add("produce-refusals-and-the-log-start", func(t *T) {
		p, x := t.topic("max.message.bytes=1000"), t.txnProducer(txnOld)
		t.note("too large: %s", withLogStart(t.produceAt(11, p, batchOfSize(2000))))
		t.note("bad CRC: %s", withLogStart(t.sendProduce(p.leader, produceRequest(p, withBadCRC(values("a"))))))
		t.note("from the future: %s", withLogStart(t.produceAt(11, p, values("a").shifted(5*time.Hour))))
		t.note("not added: %s", withLogStart(x.sendAt(11, p, 0, "a")))
	})

	unusual.add("produce-checks-in-order", func(t *T) {
		ps, x := t.topicOn([][]int32{brokers, brokers}), t.txnProducer(txnOld)
		p := ps[0]
		own, stranger := values("a").from(x.id, x.epoch, 0).transactional().encode(), values("b").from(x.id+1, 0, 0).transactional().encode()
		send := func(label string, acks int16, request *kmsg.ProduceRequest) {
			request.TransactionID, request.Acks = &x.name, acks
			t.note("%s:", label)
			t.noteEachProduced(p.leader, request)
		}
		x.write(ps[1], "opens the transaction")
		send("acks=2, not added", 2, produceRequest(p, own))
		send("no producer id", 1, produceRequest(p, values("c").transactional().encode()))
		send("two producers", 1, alsoProducing(produceRequest(p, own), ps[1], stranger))
		send("two producers, one for an unknown partition", 1, alsoProducing(produceRequest(p, own), p.withIndex(9), stranger))
		send("twice, the first without a batch", -1, alsoProducing(produceRequest(p, []byte{}), p, values("d").encode()))
		t.note("twice, the first transactional without an id:")
		t.noteEachProduced(p.leader, alsoProducing(produceRequest(p, own), p, values("e").encode()))
		t.note("log: %s", t.fetch(p, 0))
	})

	unusual.add("empty-fetch-sessions", func(t *T) {
		p := t.topic()
		open := fetchRequest(p, 0)
		open.SessionEpoch, open.Topics = 0, nil
		id := call[*kmsg.FetchResponse](t.broker(p.leader), open).SessionID
		t.note("opened for no partitions: %v", id != 0)
		for epoch, label := range []string{"adds a partition", "names and forgets it", "goes on"} {
			request := fetchRequest(p, 0)
			request.SessionID, request.SessionEpoch = id, int32(epoch+1)
			if epoch == 1 {
				request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: p.topic, Partitions: []int32{0}}}
			}
			reply := call[*kmsg.FetchResponse](t.broker(p.leader), request)
			t.note("%s: %s session=%v topics=%d", label, errorName(reply.ErrorCode), reply.SessionID == id, len(reply.Topics))
		}
	})

	unusual.add("aborted-transactions-in-a-fetch", func(t *T) {
		ps, x := t.topicOn([][]int32{brokers, brokers}), t.txnProducer(txnOld)
		p := ps[0]
		t.fill(ps[1], values("a"))
		t.fill(p, values("a"))
		x.write(p, "b")
		x.finish(txnAbort)
		t.note("unknown partition: %s", abortedList(t.sendFetch(p.leader, fetchRequest(p.withIndex(9), 0))))
		t.note("out of range: %s", abortedList(t.sendFetch(p.leader, txnFetchRequest(p, 99))))
		first := txnFetchRequest(p, 0)
		first.MaxBytes = 1
		t.note("only the batch before the transaction: %s", abortedList(t.sendFetch(p.leader, first)))
		for _, limit := range []int32{0, 1} {
			both := fetchManyRequest(ps[1], p)
			both.IsolationLevel, both.Topics[0].Partitions[1].PartitionMaxBytes = 1, limit
			t.note("second, with a limit of %d: %s", limit, abortedList(call[*kmsg.FetchResponse](t.broker(p.leader), both).Topics[0].Partitions[1]))
		}
	})

	unusual.add("marker-with-log-append-time", func(t *T) {
		p, x := t.topic("message.timestamp.type=LogAppendTime"), t.txnProducer(txnOld)
		x.write(p, "a")
		x.finish(txnCommit)
		t.note("attributes: %#x", t.lastStored(p).Attributes)
	})

	unusual.add("trim-into-an-open-transaction", func(t *T) {
		p, x := t.topic(), t.txnProducer(txnOld)
		x.write(p, "a", "b")
		x.write(p, "c", "d")
		for offset := range int64(4) {
			t.trimLog(p, offset+1)
			t.note("start %d: last stable offset %d", offset+1, t.sendFetch(p.leader, fetchRequest(p, 4)).LastStableOffset)
		}
	})

	unusual.add("time-lookup-after-a-trim", func(t *T) {
		p := t.topic("segment.ms=1000")
		t.fill(p, timedValues(500, 100), timedValues(5000))
		t.trimLog(p, 1)
		t.noteTimeLookUps(p, 100, 400, 501)

		// The second record claims an offset beyond its batch's last.
		p, b := t.topic(), values("a", "b")
		b.Records = appendRecord(appendRecord(nil, kmsg.Record{}), kmsg.Record{OffsetDelta: 2})
		t.fill(p, b, timedValues(100))
		t.trimLog(p, 2)
		t.noteTimeLookUps(p, 0)
	})

	unusual.add("partition-named-twice", func(t *T) {
		p := t.topic()
		t.fill(p, values("a", "b", "c"))
		lookUp := listOffsetsRequest(p, latest)
		lookUp.Topics = append(lookUp.Topics, lookUp.Topics[0])
		t.note("ListOffsets: topics=%d", len(call[*kmsg.ListOffsetsResponse](t.broker(p.leader), lookUp).Topics))
		trim := &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 10000, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 2}, {Offset: 1}},
		}}}
		for _, reply := range call[*kmsg.DeleteRecordsResponse](t.broker(p.leader), trim).Topics[0].Partitions {
			t.note("DeleteRecords below 2, and 1: %s", trimmed(reply))
		}
		describe := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{0, 0}}}}
		t.note("DescribeProducers: partitions=%d", len(call[*kmsg.DescribeProducersResponse](t.broker(p.leader), describe).Topics[0].Partitions))
	})

	unusual.add("leader-epoch-below-minus-one", func(t *T) {
		p := t.topic()
		t.note("ListOffsets: %s", errorName(t.adminOffsetAt(p, latest, -2).ErrorCode))
		t.note("OffsetForLeaderEpoch: %s", t.adminEpochEnd(4, p, -2, 0))
		request := fetchRequest(p, 0)
		request.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
		t.note("Fetch: %s", t.served(t.sendFetch(p.leader, request)))
	})

	unusual.add("metadata-by-id-and-name", func(t *T) {
		p := t.topic()
		for version := range int16(3) {
			request := protocolAsk(10+version, unique("absent"))
			request.IncludeTopicAuthorizedOperations = true
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{TopicID: p.id}, kmsg.MetadataRequestTopic{TopicID: p.withUnknownID().id})
			reply := t.protocolMetadata(request)
			var topics []string
			for _, topic := range reply.Topics {
				topics = append(topics, fmt.Sprint(errorName(topic.ErrorCode), "/operations=", topic.AuthorizedOperations >= 0))
			}
			slices.Sort(topics)
			t.note("v%d: brokers=%d %v", request.Version, len(reply.Brokers), topics)
		}
	})

	unusual.add("create-topics", func(t *T) {
		created := t.adminCreateAll(7, true, adminTopic(1, 1, "min.cleanable.dirty.ratio=1", "preallocate=FALSE"))[0]
		for _, setting := range created.Configs {
			if setting.Source == int8(kmsg.ConfigSourceDynamicTopicConfig) {
				t.note("%s=%s", setting.Name, *setting.Value)
			}
		}
		name := unique("topic")
		for _, reply := range t.adminCreateAll(7, false, adminNamed(name+".a.b"), adminNamed(name+"_a_b")) {
			t.note("two that collide, in one request: %s", errorName(reply.ErrorCode))
		}
		t.note("one of them again: %s", t.adminCreate(adminNamed(name+"_a_b")))
		t.adminRemove(name + ".a.b")
		t.note("the other, after its deletion: %s", t.adminCreate(adminNamed(name+".a.b")))
	})

	unusual.add("configs-with-two-faults", func(t *T) {
		p := t.topic()
		describe := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.topic}, {ResourceType: 3, ResourceName: p.topic},
		}}
		for _, reply := range call[*kmsg.DescribeConfigsResponse](t.broker(1), describe).Resources {
			t.note("describe, beside an unknown type: %s", errorName(reply.ErrorCode))
		}
		t.note("append to a number, then no value: %s", t.adminSettingsOf(p.topic).edit("append retention.ms=1", "set segment.ms"))
		t.note("append nothing: %s", t.adminSettingsOf(p.topic).edit("append cleanup.policy="))
		alter := &kmsg.AlterConfigsRequest{Version: 2, ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "min.insync.replicas", Value: new("1")}, {Name: "num.partitions", Value: new("2")}},
		}}}
		t.note("a broker's minimum ISR, and a static setting: %s", errorName(call[*kmsg.AlterConfigsResponse](t.broker(1), alter).Resources[0].ErrorCode))
	})

	unusual.add("reassign-nothing", func(t *T) {
		request := &kmsg.AlterPartitionAssignmentsRequest{Version: 1, TimeoutMillis: 10000}
		t.note("allows a change of replication factor: %v", call[*kmsg.AlterPartitionAssignmentsResponse](t.controller(), request).AllowReplicationFactorChange)
	})
}
