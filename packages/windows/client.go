// A program for `run` and `hunt` to start under Wine. Its argument says what it does.
package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	switch os.Args[1] {
	case "sleep":
		time.Sleep(10 * time.Minute)
	case "leave-a-child":
		child := exec.Command("./client.exe", "sleep")
		child.Stdout = os.Stdout
		check(child.Start())
	case "kill-app":
		check(exec.Command("./mootlog.exe", "ctl", "kill-app").Run())
		time.Sleep(3 * time.Second)
	case "write-once":
		brokers := kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...)
		client, err := kgo.NewClient(brokers, kgo.DisableIdempotentWrite(), kgo.RecordRetries(0))
		check(err)
		check(client.ProduceSync(context.Background(), &kgo.Record{Topic: "orders"}).FirstErr())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
