package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	acksAll, acksOne = -1, 1

	transactionalBit, controlBit = 0x10, 0x20
	// A replica id with which a request may ask any replica.
	debugger = -2
)

// batchOf makes a batch of one record, whose key is its value.
func batchOf(value string) kmsg.RecordBatch {
	record := kmsg.Record{Key: []byte(value), Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	return kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: now, MaxTimestamp: now, NumRecords: 1, Records: record.AppendTo(nil),
	}
}

func (t topic) produceRequest(batch kmsg.RecordBatch, acks int16) *kmsg.ProduceRequest {
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	topics := []kmsg.ProduceRequestTopic{{Topic: t.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: encoded}}}}
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: 100_000, Topics: topics}
}

// write sends a value until the broker acknowledges it, and returns its offset.
func (t topic) write(broker int32, acks int16, value string) (offset int64) {
	await(fmt.Sprintf("broker %d to take %q", broker, value), func() bool {
		answer := ask[*kmsg.ProduceResponse](t.cluster, broker, 8, t.produceRequest(batchOf(value), acks)).Topics[0].Partitions[0]
		offset = answer.BaseOffset
		return answer.ErrorCode == 0
	})
	return offset
}

// read returns what a read_committed consumer is shown, each record as OFFSET=VALUE, once the partition is stable.
func (t topic) read(broker int32) (shown []string) {
	await(fmt.Sprintf("%s to be stable on broker %d", t.name, broker), func() bool {
		end := t.logEnd(broker)
		var stable int64
		shown, stable = t.scan(broker, -1)
		return end > 0 && stable == end
	})
	return shown
}

// logEnd returns the offset after the last record of one replica's log, committed or not.
func (t topic) logEnd(broker int32) int64 {
	partitions := []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1}}
	request := &kmsg.ListOffsetsRequest{ReplicaID: debugger, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.name, Partitions: partitions}}}
	return ask[*kmsg.ListOffsetsResponse](t.cluster, broker, 1, request).Topics[0].Partitions[0].Offset
}

// held returns the committed records in one replica's log.
func (t topic) held(broker int32) []string {
	records, _ := t.scan(broker, debugger)
	return records
}

func (t topic) scan(broker, replica int32) (shown []string, end int64) {
	t.visit(broker, replica, func(batch kmsg.RecordBatch, record kmsg.Record, aborted bool) {
		if end = batch.FirstOffset + 1; batch.Attributes&controlBit == 0 && !aborted {
			shown = append(shown, fmt.Sprintf("%d=%s", batch.FirstOffset, record.Value))
		}
	})
	return shown, end
}

// visit fetches from offset 0 on. Every batch of these stories has one record.
func (t topic) visit(broker, replica int32, see func(kmsg.RecordBatch, kmsg.Record, bool)) {
	for offset, more := int64(0), true; more; {
		partitions := []kmsg.FetchRequestTopicPartition{{FetchOffset: offset, PartitionMaxBytes: 1 << 20}}
		request := &kmsg.FetchRequest{ReplicaID: replica, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{{Topic: t.name, Partitions: partitions}}}
		if replica != debugger {
			request.IsolationLevel = 1
		}
		answer := ask[*kmsg.FetchResponse](t.cluster, broker, 4, request).Topics[0].Partitions[0]
		aborting := map[int64]bool{}
		more = len(answer.RecordBatches) > 0
		for served := answer.RecordBatches; len(served) > 0; {
			var batch kmsg.RecordBatch
			var record kmsg.Record
			size := 12 + binary.BigEndian.Uint32(served[8:])
			if err := batch.ReadFrom(served[:size]); err != nil {
				giveUp("a batch of %s does not decode: %v", t.name, err)
			}
			begins := func(it kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return it.ProducerID == batch.ProducerID && it.FirstOffset == batch.FirstOffset
			}
			aborted := aborting[batch.ProducerID] || slices.ContainsFunc(answer.AbortedTransactions, begins)
			aborting[batch.ProducerID] = aborted && batch.Attributes&controlBit == 0
			if record.ReadFrom(batch.Records) == nil {
				see(batch, record, aborted)
			}
			offset, served = batch.FirstOffset+1, served[size:]
		}
	}
}
