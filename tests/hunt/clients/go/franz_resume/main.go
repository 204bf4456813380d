// Two members, one after the other, share out the orders under the consumer group protocol. All must be read.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func connect(options ...kgo.Opt) *kgo.Client {
	seeds := kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...)
	client, err := kgo.NewClient(append(options, seeds, kgo.MetadataMinAge(100*time.Millisecond))...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func main() {
	time.AfterFunc(2*time.Minute, func() { log.Fatal("timed out") })
	// These releases use KIP-848 only if the context has this value.
	ctx := context.WithValue(context.Background(), "opt_in_kafka_next_gen_balancer_beta", true)

	producer := connect(kgo.DefaultProduceTopic("orders"))
	defer producer.Close()
	for round := range 2 {
		missing := map[string]bool{}
		for n := range 5 {
			order := fmt.Sprint("order-", round, "-", n)
			for producer.ProduceSync(ctx, kgo.StringRecord(order)).FirstErr() != nil {
				time.Sleep(100 * time.Millisecond)
			}
			missing[order] = true
		}

		member := connect(kgo.WithContext(ctx), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"))
		for len(missing) > 0 {
			fetches := member.PollFetches(ctx)
			fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
			fetches.EachRecord(func(order *kgo.Record) { delete(missing, string(order.Value)) })
		}
		if err := member.CommitUncommittedOffsets(ctx); err != nil {
			log.Print(err)
		}
		member.Close()
	}
}
