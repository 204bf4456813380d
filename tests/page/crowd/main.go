// For as many seconds as its argument says, careless and transactional producers write to 50 topics of ten
// partitions, and a group of two members reads each topic.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topics     = 50
	partitions = 10
	producers  = 10
	pause      = 100 * time.Millisecond
)

func connect(id string, options ...kgo.Opt) *kgo.Client {
	brokers := strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
	common := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ClientID(id), kgo.MetadataMinAge(time.Second)}
	client, err := kgo.NewClient(append(common, options...)...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func consume(ctx context.Context, group, member int) {
	client := connect(fmt.Sprintf("reader-%d-%d", group, member),
		kgo.ConsumerGroup(fmt.Sprint("group-", group)), kgo.ConsumeTopics(fmt.Sprint("topic-", group)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	for ctx.Err() == nil {
		client.PollFetches(ctx)
	}
}

// A few writes in a row to one partition give a fault that is aimed at it something to lose.
func record(producer, round int) *kgo.Record {
	place := round / 4
	return &kgo.Record{
		Topic:     fmt.Sprint("topic-", producer+producers*(place%(topics/producers))),
		Partition: int32(place / (topics / producers) % partitions),
		Value:     fmt.Append(nil, producer, round),
	}
}

func produce(ctx context.Context, index int) {
	client := connect(fmt.Sprint("writer-", index), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	defer client.Close()
	for round := 0; ctx.Err() == nil; round++ {
		client.ProduceSync(ctx, record(index, round))
		if round%4 == 3 {
			time.Sleep(4 * pause)
		}
	}
}

func transact(ctx context.Context, index int) {
	id := fmt.Sprint("transactor-", index)
	client := connect(id, kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	for round := 0; ctx.Err() == nil; round++ {
		if client.BeginTransaction() == nil {
			// A transaction that the end of the run cut short would be a finding that no fault has caused.
			whole, cancel := context.WithTimeout(context.Background(), time.Minute)
			isStored := client.ProduceSync(whole, record(index, 4*round)).FirstErr() == nil
			if err := client.EndTransaction(whole, kgo.TransactionEndTry(isStored && round%20 != 19)); err != nil {
				log.Print(id, ": ", err)
			}
			cancel()
		}
		time.Sleep(5 * pause)
	}
}

func main() {
	span, err := time.ParseDuration(os.Args[1] + "s")
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), span)
	defer cancel()
	var clients sync.WaitGroup
	for index := range topics {
		clients.Go(func() { consume(ctx, index, 0) })
		clients.Go(func() { consume(ctx, index, 1) })
	}
	for index := range producers {
		clients.Go(func() { produce(ctx, index) })
	}
	for index := range 2 {
		clients.Go(func() { transact(ctx, index) })
	}
	clients.Wait()
}
