// A job runs three times. Each run must start at the offset that the last one committed.
package main

import (
	"log"
	"os"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	time.AfterFunc(2*time.Minute, func() { log.Fatal("timed out") })
	config := sarama.NewConfig()
	config.Version = sarama.V3_6_0_0
	// Ride out an outage of 15 seconds.
	config.Metadata.Retry.Max = 60
	config.Consumer.Offsets.Retry.Max = 60
	config.Consumer.Offsets.AutoCommit.Interval = 250 * time.Millisecond
	client := must(sarama.NewClient(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ","), config))
	defer client.Close()

	for committed := int64(-1); committed < 2; {
		offsets := must(sarama.NewOffsetManagerFromClient("billing", client))
		partition := must(offsets.ManagePartition("orders", 0))
		start, _ := partition.NextOffset()
		if start < committed {
			log.Fatalf("started at %d after reading back %d", start, committed)
		}
		committed = start
		partition.MarkOffset(start+1, "")
		time.Sleep(300 * time.Millisecond)
		partition.AsyncClose()
		offsets.Close()
	}
}
