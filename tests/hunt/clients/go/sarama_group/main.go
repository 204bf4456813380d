// A group's only member reads the orders. Trouble with one partition must not keep ending its session.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const orders = 9

type billing struct {
	sync.Mutex
	read    map[string]bool
	claimed map[int32]bool
	done    context.CancelFunc
}

// A claim that cannot start ends the session. Once may be bad luck, if the leader went just then.
func (b *billing) watch(failures <-chan error) {
	ended := 0
	for err := range failures {
		var failure *sarama.ConsumerError
		b.Lock()
		if errors.As(err, &failure) && errors.Is(err, sarama.ErrLeaderNotAvailable) && !b.claimed[failure.Partition] {
			ended++
		}
		b.Unlock()
		if ended > 1 {
			log.Fatal("one partition keeps ending the session: ", err)
		}
	}
}

func (b *billing) Setup(sarama.ConsumerGroupSession) error { return nil }

func (b *billing) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (b *billing) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	b.Lock()
	b.claimed[claim.Partition()] = true
	b.Unlock()
	for order := range claim.Messages() {
		session.MarkMessage(order, "")
		b.Lock()
		if b.read[string(order.Value)] = true; len(b.read) == orders {
			b.done()
		}
		b.Unlock()
	}
	return nil
}

func retry(step func() error) {
	for err := step(); err != nil; err = step() {
		log.Print(err)
		time.Sleep(250 * time.Millisecond)
	}
}

func main() {
	time.AfterFunc(2*time.Minute, func() { log.Fatal("timed out") })
	brokers := strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
	config := sarama.NewConfig()
	config.Version = sarama.V3_6_0_0
	config.Metadata.RefreshFrequency = time.Second
	config.Metadata.Retry.Backoff = 50 * time.Millisecond
	config.Consumer.MaxWaitTime = 50 * time.Millisecond
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	config.Consumer.Return.Errors = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest

	var producer sarama.SyncProducer
	retry(func() (err error) { producer, err = sarama.NewSyncProducer(brokers, config); return err })
	for n := range orders {
		retry(func() error {
			_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder(fmt.Sprint(n))})
			return err
		})
	}
	producer.Close()

	var group sarama.ConsumerGroup
	retry(func() (err error) { group, err = sarama.NewConsumerGroup(brokers, "billing", config); return err })
	defer group.Close()
	ctx, done := context.WithCancel(context.Background())
	handler := &billing{read: map[string]bool{}, claimed: map[int32]bool{}, done: done}
	go handler.watch(group.Errors())
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{"orders"}, handler); err != nil {
			log.Print(err)
			time.Sleep(250 * time.Millisecond)
		}
	}
}
