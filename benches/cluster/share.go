package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	shareGroup      = "workers"
	shareMembers    = 100
	sharePartitions = 10
	shareBatch      = 100
	// A member's last acknowledgement waits for its last fetch.
	shareWait = 50 * time.Millisecond
)

// By default Kafka gives out partitions at most once a second, and members hear of that only five seconds later.
var shareFlags = []string{"--kafka-version", "4.4", "-c", "group.share.assignment.interval.ms=0"}

// share has franz-go's share consumers join and drain a backlog. It ends once every acceptance is confirmed.
func share(s *server) []figure {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	batches := max(*records/shareBatch/sharePartitions, 1)
	fillBacklog(ctx, s, batches)
	total := batches * shareBatch * sharePartitions

	polling, finish := context.WithCancel(ctx)
	defer finish()
	deliveries := make([]atomic.Int32, total)
	var distinct, again atomic.Int64
	var members sync.WaitGroup
	var clients []*kgo.Client
	defer func() { closeAll(clients) }()
	resident, cpu, began := s.residentMB(), s.cpuSeconds(), time.Now()
	for range shareMembers {
		member := s.client(kgo.ShareGroup(shareGroup), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(shareWait),
			kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
				if !results.Ok() && polling.Err() == nil {
					cancel()
				}
			}))
		clients = append(clients, member)
		members.Go(func() {
			for polling.Err() == nil {
				member.PollFetches(polling).EachRecord(func(r *kgo.Record) {
					if deliveries[int(r.Offset)*sharePartitions+int(r.Partition)].Add(1) > 1 {
						again.Add(1)
					} else if distinct.Add(1) == int64(total) {
						finish()
					}
				})
				member.MarkAcks(kgo.AckAccept)
			}
			_ = member.FlushAcks(ctx)
		})
	}
	peak := resident
	for ; polling.Err() == nil; time.Sleep(20 * time.Millisecond) {
		peak = max(peak, s.residentMB())
	}
	members.Wait()
	if ctx.Err() != nil {
		panic(fmt.Sprintf("an acknowledgement failed or time ran out, after %d of %d records", distinct.Load(), total))
	}
	return []figure{
		{fmt.Sprintf("%d members drain %d records from %d partitions, ms", shareMembers, total, sharePartitions), millis(began)},
		{"server CPU for that, ms", (s.cpuSeconds() - cpu) * 1e3},
		{"most resident MB above that of the backlog", peak - resident},
		{"records delivered again", float64(again.Load())},
	}
}

func closeAll(clients []*kgo.Client) {
	var closing sync.WaitGroup
	for _, client := range clients {
		closing.Go(client.Close)
	}
	closing.Wait()
}

// fillBacklog writes that many batches of 100-byte records to each partition, and has the group start at the first.
func fillBacklog(ctx context.Context, s *server, batches int) {
	client := s.client()
	defer client.Close()
	for partition, leader := range createTopic(client, topic, sharePartitions) {
		c, frame := dial(leader), produceFrame(topic, partition, shareBatch, 100)
		c.awaitWritable(frame)
		c.produce(frame, batches-1, 5)
	}
	// A group whose offsets are set gets its partitions as its members join, and not at their second heartbeats.
	starts := make([]kmsg.AlterShareGroupOffsetsRequestTopicPartition, sharePartitions)
	for index := range starts {
		starts[index].Partition = int32(index)
	}
	alter := kmsg.AlterShareGroupOffsetsRequest{GroupID: shareGroup,
		Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{Topic: topic, Partitions: starts}}}
	check(kerr.ErrorForCode(must(alter.RequestWith(ctx, client)).ErrorCode))
}
