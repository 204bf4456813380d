// The tour, with franz-go.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topic      = "tour"
	partitions = 4
)

var (
	seen        [partitions][]int
	nextOffsets [partitions]int64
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

func ctl(words ...string) {
	command := exec.Command(os.Getenv("MOOTLOG"), append([]string{"ctl"}, words...)...)
	command.Stderr = os.Stderr
	check(command.Run())
}

func options(more ...kgo.Opt) []kgo.Opt {
	return append(slices.Concat(more, security()),
		kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.WithHooks(&setbacks),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)),
	)
}

type member struct {
	*kgo.Client
	assigned atomic.Int64
}

func join() *member {
	m := new(member)
	count := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			m.assigned.Add(int64(sign * len(changed[topic])))
		}
	}
	m.Client = must(kgo.NewClient(options(
		kgo.ConsumerGroup("tourists"), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(count(+1)), kgo.OnPartitionsRevoked(count(-1)), kgo.OnPartitionsLost(count(-1)),
	)...))
	return m
}

func numbered(from, to int) (records []*kgo.Record) {
	for number := from; number < to; number++ {
		value := []byte(strconv.Itoa(number))
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(number % partitions), Value: value})
	}
	return records
}

func write(ctx context.Context, producer *kgo.Client, from, to int) error {
	return producer.ProduceSync(ctx, numbered(from, to)...).FirstErr()
}

// deliver sends again what has failed. With idempotence, franz-go fails only records that were not stored.
func deliver(ctx context.Context, producer *kgo.Client, from, to int) {
	for waiting := numbered(from, to); len(waiting) > 0; check(ctx.Err()) {
		results := producer.ProduceSync(ctx, waiting...)
		recovered(results.FirstErr())
		waiting = slices.DeleteFunc(waiting, func(record *kgo.Record) bool {
			return slices.Contains(results, kgo.ProduceResult{Record: record})
		})
	}
}

func poll(ctx context.Context, members []*member) {
	check(ctx.Err())
	for _, m := range members {
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		fetches := m.PollFetches(brief)
		cancel()
		if err := fetches.Err(); !errors.Is(err, context.DeadlineExceeded) {
			recovered(err)
		}
		for record := range fetches.RecordsAll() {
			if record.Offset < nextOffsets[record.Partition] {
				recovered(fmt.Errorf("offset %d of partition %d came again", record.Offset, record.Partition))
				continue
			}
			nextOffsets[record.Partition] = record.Offset + 1
			seen[record.Partition] = append(seen[record.Partition], must(strconv.Atoi(string(record.Value))))
		}
	}
}

func read(ctx context.Context, members []*member, total int) {
	for len(slices.Concat(seen[:]...)) < total {
		poll(ctx, members)
	}
	for partition, numbers := range seen {
		var expected []int
		for number := partition; number < total; number += partitions {
			expected = append(expected, number)
		}
		if !slices.Equal(numbers, expected) {
			log.Panicf("partition %d gave %v", partition, numbers)
		}
	}
	for _, m := range members {
		// franz-go gives up after a few refused connections, which may be sooner than its coordinator is replaced.
		err := m.CommitUncommittedOffsets(ctx)
		for errors.Is(err, syscall.ECONNREFUSED) {
			time.Sleep(100 * time.Millisecond)
			err = m.CommitUncommittedOffsets(ctx)
		}
		recovered(err)
	}
}

// transact commits its group's position with each transaction, and so has to read a record in each.
func transact(ctx context.Context) error {
	session := must(kgo.NewGroupTransactSession(options(
		kgo.TransactionalID("tour"), kgo.ConsumerGroup("ledger"), kgo.ConsumeTopics(topic),
	)...))
	defer session.Close()
	stored := func() (kadm.OffsetResponses, error) {
		return kadm.NewClient(session.Client()).FetchOffsets(kadm.RequireStable(ctx), "ledger")
	}
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	// An earlier attempt may have committed without hearing of it.
	if offsets, err := stored(); len(offsets) > 0 || (err != nil && !errors.Is(err, kerr.GroupIDNotFound)) {
		return err
	}
	if err := cmp.Or(session.Begin(), write(ctx, session.Client(), 900, 950)); err != nil {
		return err
	}
	if _, err := session.End(ctx, kgo.TryAbort); err != nil {
		return err
	}

	fetches := session.PollRecords(ctx, 1)
	if err := cmp.Or(fetches.Err(), session.Begin(), write(ctx, session.Client(), 400, 450)); err != nil {
		return err
	}
	input := fetches.Records()[0]
	ctl("kill", "1")
	if err := write(ctx, session.Client(), 450, 500); err != nil {
		return err
	}
	if committed, err := session.End(ctx, kgo.TryCommit); !committed {
		return cmp.Or(err, errors.New("the transaction was aborted"))
	}
	offsets, err := stored()
	if at := offsets[topic][input.Partition]; err == nil && at.At != input.Offset+1 {
		log.Panicf("the transaction read offset %d and committed %+v", input.Offset, at)
	}
	return err
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	producer := must(kgo.NewClient(options()...))
	defer producer.Close()
	for recovered(producer.Ping(ctx)) {
		check(ctx.Err())
		time.Sleep(250 * time.Millisecond)
	}
	must(kadm.NewClient(producer).CreateTopic(ctx, partitions, 3, nil, topic))
	deliver(ctx, producer, 0, 100)
	members := []*member{join()}
	read(ctx, members, 100)

	members = append(members, join())
	for members[0].assigned.Load() != 2 || members[1].assigned.Load() != 2 {
		poll(ctx, members)
	}

	for broker := 1; broker <= 3; broker++ {
		ctl("kill", strconv.Itoa(broker))
		deliver(ctx, producer, 100*broker, 100*broker+100)
		read(ctx, members, 100*broker+100)
		ctl("start", strconv.Itoa(broker))
		ctl("settle")
	}

	for recovered(transact(ctx)) {
		check(ctx.Err())
	}
	read(ctx, members, 500)

	for _, m := range members {
		m.Close()
	}
	deliver(ctx, producer, 500, 600)
	successor := join()
	defer successor.Close()
	read(ctx, []*member{successor}, 600)
}
