// Two members of a share group work through three rounds of records, in each of which a broker is killed.
package main

import (
	"context"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topic      = "jobs"
	group      = "workers"
	partitions = 3
	round      = 150
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func ctl(words ...string) error {
	return exec.Command(os.Getenv("MOOTLOG"), append([]string{"ctl"}, words...)...).Run()
}

func client(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)),
	)...))
}

// ledger holds the records that a member has accepted or rejected, and those of them for which that was confirmed.
type ledger struct {
	sync.Mutex
	done, confirmed map[int]bool
	// The records that came after their confirmed outcome, and had another one confirmed. Coming late is no fault by
	// itself: in Kafka too a member may poll what it fetched from a leader that has since died, but cannot acknowledge it.
	repeated map[int]bool
}

// outcome is a record that a member accepts or rejects, and whether it came after a confirmed outcome.
type outcome struct {
	number int
	isLate bool
}

// decide releases every tenth record at its first delivery, and rejects every fiftieth.
func (l *ledger) decide(record *kgo.Record) (kgo.AckStatus, outcome) {
	number := must(strconv.Atoi(string(record.Value)))
	l.Lock()
	defer l.Unlock()
	it := outcome{number, l.confirmed[number]}
	if number%10 == 3 && record.DeliveryCount() == 1 {
		return kgo.AckRelease, it
	}
	l.done[number] = true
	if number%50 == 7 {
		return kgo.AckReject, it
	}
	return kgo.AckAccept, it
}

func (l *ledger) confirm(finished []outcome) {
	l.Lock()
	defer l.Unlock()
	for _, it := range finished {
		l.confirmed[it.number] = true
		if it.isLate {
			l.repeated[it.number] = true
		}
	}
}

// list gives one of the ledger's sets in order.
func (l *ledger) list(set map[int]bool) []int {
	l.Lock()
	defer l.Unlock()
	return slices.Sorted(maps.Keys(set))
}

func work(ctx context.Context, l *ledger, name string) {
	failed := make(chan struct{}, 1)
	member := client(kgo.ClientID(name), kgo.ShareGroup(group), kgo.ConsumeTopics(topic),
		kgo.ShareMaxRecords(20), kgo.ShareMaxRecordsStrict(), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if !results.Ok() && len(failed) == 0 {
				failed <- struct{}{}
			}
		}))
	defer member.Close()
	for ctx.Err() == nil {
		var finished []outcome
		member.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			status, it := l.decide(record)
			if record.Ack(status); status != kgo.AckRelease {
				finished = append(finished, it)
			}
		})
		if member.FlushAcks(ctx) != nil {
			return
		}
		select {
		case <-failed:
		default:
			l.confirm(finished)
		}
	}
}

func await(ctx context.Context, what string, holds func() bool) {
	for ; !holds(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			log.Panic("gave up waiting for ", what)
		}
	}
}

func prepare(ctx context.Context, admin *kgo.Client) {
	check(ctl("create-topic", topic+":"+strconv.Itoa(partitions)+":3"))
	alter := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.auto.offset.reset", Value: new("earliest")},
			// Each fault may cost a record one delivery.
			{Name: "share.delivery.count.limit", Value: new("10")},
		},
	}}}
	check(kerr.ErrorForCode(must(alter.RequestWith(ctx, admin)).Resources[0].ErrorCode))
}

func job(number int) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(number % partitions), Value: []byte(strconv.Itoa(number))}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	producer := client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer producer.Close()
	prepare(ctx, producer)
	l := &ledger{done: map[int]bool{}, confirmed: map[int]bool{}, repeated: map[int]bool{}}
	var members sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		members.Go(func() { work(ctx, l, name) })
	}
	for broker := range 3 {
		var records []*kgo.Record
		for number := broker * round; number < (broker+1)*round; number++ {
			records = append(records, job(number))
		}
		check(producer.ProduceSync(ctx, records...).FirstErr())
		await(ctx, "the round to begin", func() bool { return len(l.list(l.done)) > broker*round })
		// Chaos may have got there first.
		id := strconv.Itoa(broker + 1)
		_, _ = ctl("kill", id), ctl("settle")
		await(ctx, "the round's records", func() bool { return len(l.list(l.done)) == (broker+1)*round })
		_, _ = ctl("start", id), ctl("settle")
	}
	// A second copy of a record looks like a broker that has forgotten an outcome, and must be noticed.
	copied := l.list(l.confirmed)[0]
	await(ctx, "a copy to be noticed", func() bool {
		check(producer.ProduceSync(ctx, job(copied)).FirstErr())
		return slices.Contains(l.list(l.repeated), copied)
	})
	await(ctx, "the group to have no lag", func() bool { return ctl("wait", "caught-up", group, topic, "within=1s") == nil })
	cancel()
	members.Wait()
	if repeated := l.list(l.repeated); len(repeated) > 1 {
		log.Panicf("%v came again after their outcomes were confirmed, and only %d was copied", repeated, copied)
	}
}
