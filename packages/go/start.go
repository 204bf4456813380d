// Package mootlogtest gives a test a Kafka cluster of its own, which replicates for real and fails on command.
//
//	kafka := mootlogtest.Start(t, mootlogtest.Topics("orders"))
//	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers()...))
//	kafka.KillLeader("orders", 0)
//
// It runs the program that MOOTLOG_BINARY names, or else the mootlog on the path.
package mootlogtest

import (
	"fmt"
	"strconv"
	"testing"
)

// An Option says what a cluster starts with.
type Option struct{ flags []string }

// Topics creates topics, each like "orders" or "orders:PARTITIONS:REPLICAS".
func Topics(topics ...string) Option { return repeated("--topic=", topics) }

// Brokers says how many brokers there are, by default three. Their ids count from 1.
func Brokers(count int) Option { return Flags("--brokers=" + strconv.Itoa(count)) }

// KafkaVersion says which release of Kafka the cluster behaves as, from "3.3" to "4.4". The default is "4.1".
func KafkaVersion(release string) Option { return Flags("--kafka-version=" + release) }

// Setting sets one of Kafka's broker settings.
func Setting(name string, value any) Option { return Flags(fmt.Sprintf("-c%s=%v", name, value)) }

// Chaos adds faults that heal, and that Kafka promises to survive.
func Chaos(seed uint64) Option { return Flags("--chaos=" + strconv.FormatUint(seed, 10)) }

// Strict makes any verdict but a clean one fail the test.
func Strict() Option { return Flags("--strict") }

// Allow names the findings that do not count, each like "lost" or "lost:CLIENT".
func Allow(kinds ...string) Option { return repeated("--allow=", kinds) }

// Flags adds further flags of mootlog serve.
func Flags(flags ...string) Option { return Option{flags} }

func repeated(flag string, values []string) (option Option) {
	for _, value := range values {
		option.flags = append(option.flags, flag+value)
	}
	return option
}

// Start starts a cluster on free ports, and returns when clients can connect.
//
// When the test ends, its clients are judged and the cluster stops. A test that fails logs the verdict and the path of
// its timeline.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	var flags []string
	for _, option := range options {
		flags = append(flags, option.flags...)
	}
	process, err := startProcess(flags)
	if err != nil {
		t.Fatalf("mootlog: %v", err)
	}
	t.Cleanup(func() {
		t.Helper()
		defer process.end()
		var reply struct {
			Fails   bool
			Message string
		}
		switch err := process.ask(map[string]any{"do": "judge", "test": t.Name(), "failed": t.Failed()}, &reply); {
		case err != nil:
			t.Errorf("mootlog: %v", err)
		case reply.Fails:
			t.Error(reply.Message)
		case reply.Message != "":
			t.Log(reply.Message)
		}
	})
	return &Cluster{t, process}
}
