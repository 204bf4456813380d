// Sends orders one by one, each with a deadline. Every order that was acknowledged must be in the topic.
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

	producer := connect(kgo.DefaultProduceTopic("orders"), kgo.ProduceRequestTimeout(time.Second))
	missing := map[string]bool{}
	last := int64(0)
	for n := 0; len(missing) < 10; n++ {
		order := kgo.StringRecord(fmt.Sprint("order-", n))
		deadline, cancel := context.WithTimeout(context.Background(), time.Second)
		if err := producer.ProduceSync(deadline, order).FirstErr(); err != nil {
			log.Printf("%s failed: %v", order.Value, err)
		} else {
			missing[string(order.Value)] = true
			last = max(last, order.Offset)
		}
		cancel()
		time.Sleep(50 * time.Millisecond)
	}
	producer.Close()

	consumer := connect(kgo.ConsumeTopics("orders"))
	for read := int64(-1); read < last; {
		consumer.PollFetches(context.Background()).EachRecord(func(order *kgo.Record) {
			delete(missing, string(order.Value))
			read = order.Offset
		})
	}
	consumer.Close()
	if len(missing) > 0 {
		log.Fatalf("acknowledged but not stored: %v", missing)
	}
}
