package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ledger writes numbered records with an ordinary idempotent client, and remembers which were acknowledged.
type ledger struct {
	lock  sync.Mutex
	next  int
	acked []int
}

// write keeps records flowing, a burst every few milliseconds, until the returned function is called.
func (l *ledger) write(s *server, burst int) (stop func()) {
	client := s.client(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	ctx, cancel := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			for range burst {
				number := l.next
				l.next++
				client.Produce(ctx, kgo.StringRecord(fmt.Sprintf("%0100d", number)), func(_ *kgo.Record, err error) {
					l.lock.Lock()
					defer l.lock.Unlock()
					if err == nil {
						l.acked = append(l.acked, number)
					}
				})
			}
		}
	})
	return func() {
		cancel()
		writer.Wait()
		client.Close()
	}
}

// verify panics unless every acknowledged record is in the log, and no record is there twice.
func (l *ledger) verify(s *server) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client := s.client(kgo.ConsumeTopics(topic), kgo.DefaultProduceTopic(topic))
	defer client.Close()
	last := must(client.ProduceSync(ctx, kgo.StringRecord("")).First())
	found := map[int]bool{}
	for offset := int64(-1); offset < last.Offset; {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		for _, record := range fetches.Records() {
			offset = record.Offset
			if number, err := strconv.Atoi(string(record.Value)); err == nil {
				if found[number] {
					panic(fmt.Sprint("record ", number, " is in the log twice"))
				}
				found[number] = true
			}
		}
	}
	l.lock.Lock()
	defer l.lock.Unlock()
	for _, number := range l.acked {
		if !found[number] {
			panic(fmt.Sprint("acknowledged record ", number, " is lost"))
		}
	}
}

// crash sends SIGKILL to a server that is being written to, and starts it again on the same folder.
func crash(program string) []figure {
	const rounds = 20
	folder := must(os.MkdirTemp("", "mootlog-bench"))
	defer os.RemoveAll(folder)
	flags := []string{"--data-dir", folder, "--topic", topic, "-c", "log.segment.bytes=1048576"}
	var written ledger
	s := startServer(program, flags...)
	defer func() { s.stop() }()
	for range rounds {
		stop := written.write(s, 20)
		time.Sleep(time.Duration(100+rand.IntN(400)) * time.Millisecond)
		check(s.process.Process.Kill())
		_ = s.process.Wait()
		stop()
		s = startServer(program, flags...)
		written.verify(s)
	}
	return []figure{{"rounds", rounds}, {"acknowledged records, each found once", float64(len(written.acked))}}
}

// soak writes under retention while brokers are killed, and reports the memory at each tenth of the way.
func soak(program string) (figures []figure) {
	s := startServer(program, "--topic", topic+":60", "-c", "log.segment.bytes=1048576", "-c", "log.roll.ms=5000",
		"-c", "log.retention.ms=10000", "-c", "log.retention.check.interval.ms=1000", "-c", "log.initial.task.delay.ms=0")
	defer s.stop()
	var written ledger
	defer written.write(s, 20)()
	began, kills, acked := time.Now(), 0, 0
	for tenth := 1; tenth <= 10; tenth++ {
		for time.Since(began) < *duration*time.Duration(tenth)/10 {
			broker := strconv.Itoa(kills%3 + 1)
			s.ctl("kill", broker)
			time.Sleep(1500 * time.Millisecond)
			s.ctl("start", broker)
			time.Sleep(1500 * time.Millisecond)
			kills++
		}
		written.lock.Lock()
		acked, written.acked = acked+len(written.acked), nil
		written.lock.Unlock()
		figures = append(figures, figure{fmt.Sprintf("resident MB after %.0f s", time.Since(began).Seconds()), s.residentMB()})
	}
	return append(figures, figure{"kills", float64(kills)}, figure{"acknowledged records", float64(acked)})
}
