package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Every topic has three replicas, and every write waits for all of them.
type workload struct {
	name    string
	onFloor bool
	run     func(*server) []figure
	flags   []string
}

// A trial needs mootlog's flags or commands, starts its own servers, and panics if a promise is broken.
// It runs only when -trial names it.
var trials = map[string]func(program string) []figure{
	"failover": failover,
	"scale":    scale,
	"hostile":  hostile,
	"logins":   logins,
	"crash":    crash,
	"disk":     disk,
	"soak":     soak,
}

var workloads = []workload{
	{"start", false, start, nil},
	{"one-test", false, oneTest, nil},
	{"round-trip", true, roundTrip, nil},
	{"bulk", true, bulk, nil},
	{"wide", false, wide, nil},
	{"share", false, share, shareFlags},
}

func millis(since time.Time) float64 { return time.Since(since).Seconds() * 1e3 }

func start(s *server) []figure {
	s.leader()
	return []figure{{"launch to first acknowledged write, ms", millis(s.launched)}, {"resident MB", s.residentMB()}}
}

// oneTest is what a typical test does: write 100 records, read them in a group, commit.
func oneTest(s *server) []figure {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	producer := s.client(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	defer producer.Close()
	createTopic(producer, topic, 3)
	var records []*kgo.Record
	for i := range 100 {
		records = append(records, kgo.KeyStringRecord(fmt.Sprint(i), "value"))
	}
	check(producer.ProduceSync(ctx, records...).FirstErr())

	consumer := s.client(kgo.ConsumeTopics(topic), kgo.ConsumerGroup("group"), kgo.DisableAutoCommit())
	defer consumer.Close()
	for read := 0; read < len(records); {
		fetches := consumer.PollFetches(ctx)
		check(fetches.Err())
		read += fetches.NumRecords()
	}
	check(consumer.CommitUncommittedOffsets(ctx))
	return []figure{{"launch to committed offsets, ms", millis(s.launched)}}
}

func timeRoundTrips(c *conn, frame []byte) (p50, p99 float64) {
	var micros []float64
	for began := time.Now(); time.Since(began) < 2*time.Second; {
		sent := time.Now()
		c.produce(frame, 1, 1)
		micros = append(micros, millis(sent)*1e3)
	}
	micros = micros[len(micros)/2:] // the first half is warm-up
	slices.Sort(micros)
	return micros[len(micros)/2], micros[len(micros)*99/100]
}

func roundTrip(s *server) []figure {
	p50, p99 := timeRoundTrips(s.leader(), produceFrame(topic, 0, 1, 100))
	return []figure{{"one 100-byte record, median µs", p50}, {"99th percentile µs", p99}}
}

func bulk(s *server) []figure {
	const requests = 8000
	c, frame := s.leader(), produceFrame(topic, 0, 64, 1000)
	megabytes := float64(len(frame)*requests) / 1e6
	began, cpu := time.Now(), s.cpuSeconds()
	c.produce(frame, requests, 5)
	figures := []figure{
		{"write 0.5 GB in 64 KB batches, MB/s", megabytes / time.Since(began).Seconds()},
		{"server CPU for that, ms", (s.cpuSeconds() - cpu) * 1e3},
		{"resident MB after it", s.residentMB()},
	}
	if read, ok := readBack(c, s); ok {
		figures = append(figures, figure{"read it back, MB/s", read})
	}
	return figures
}

// readBack reports false for a server that does not keep what it was sent.
func readBack(c *conn, s *server) (megabytesPerSecond float64, kept bool) {
	if s.isFloor {
		return 0, false
	}
	defer func() { _ = recover() }()
	began := time.Now()
	read := c.fetchAll()
	return float64(read) / 1e6 / time.Since(began).Seconds(), read > 500e6
}

// wide shows whether idle partitions slow down a busy one.
func wide(s *server) []figure {
	const perTopic = 1000
	client := s.client()
	defer client.Close()
	began := time.Now()
	var c *conn
	var frame []byte
	for i := range max(*partitions/perTopic, 1) {
		name := fmt.Sprint("wide-", i)
		leaders := createTopic(client, name, perTopic)
		if len(leaders) != perTopic {
			panic("cannot create partitions")
		}
		c, frame = dial(leaders[perTopic-1]), produceFrame(name, perTopic-1, 1, 100)
		c.awaitWritable(frame)
	}
	created := millis(began)
	cpu := s.cpuSeconds()
	time.Sleep(2 * time.Second)
	idle := (s.cpuSeconds() - cpu) / 2 * 100
	resident := s.residentMB()
	p50, _ := timeRoundTrips(c, frame)
	return []figure{
		{fmt.Sprintf("create %d partitions, ms", *partitions), created},
		{"resident MB", resident},
		{"idle CPU, % of a core", idle},
		{"one 100-byte record, median µs", p50},
	}
}
