// These tests run in a module of their own, so that mootlogtest depends on nothing.
package shop

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"mootlogtest"
)

// spy is a test whose failure is looked at, and not reported.
type spy struct {
	testing.TB
	failed   bool
	said     string
	cleanups []func()
}

func (s *spy) Cleanup(f func())                  { s.cleanups = append(s.cleanups, f) }
func (s *spy) Failed() bool                      { return s.failed }
func (s *spy) Log(args ...any)                   { s.said += fmt.Sprint(args...) }
func (s *spy) Error(args ...any)                 { s.failed = true; s.Log(args...) }
func (s *spy) Errorf(format string, args ...any) { s.Error(fmt.Sprintf(format, args...)) }
func (s *spy) Fatalf(format string, args ...any) { s.Errorf(format, args...); runtime.Goexit() }

func spyOn(t *testing.T, test func(testing.TB)) *spy {
	s, done := &spy{TB: t}, make(chan struct{})
	go func() { defer close(done); test(s) }()
	<-done
	for _, cleanup := range s.cleanups {
		cleanup()
	}
	return s
}

func (s *spy) mustHaveFailedWith(t *testing.T, words string) {
	t.Helper()
	if !s.failed || !strings.Contains(s.said, words) {
		t.Errorf("wanted a failure with %q, and got: %s", words, s.said)
	}
}

func TestRecordsKeepTheirBytes(t *testing.T) {
	t.Parallel()
	kafka := mootlogtest.Start(t, mootlogtest.Topics("orders"), mootlogtest.Brokers(1))
	values := []string{"say \"té\"\n", "\xff", "", "null"}
	kafka.Seed("orders", values...)
	if got := kafka.Values("orders"); !slices.Equal(got, values) {
		t.Errorf("got %q", got)
	}
	kafka.CreateTopic("events-2024:1", "cleanup.policy=compact")
	kafka.SeedKeyed("events-2024", "a b", nil)
	kafka.Ctl("seed", "events-2024-0", "key=k", "header=trace:4 1", "")
	got := kafka.Records("events-2024")
	if string(got[0].Key) != "a b" || got[0].Value != nil || got[1].Value == nil || string(got[1].Headers[0].Value) != "4 1" {
		t.Errorf("got %+v", got)
	}
}

func TestAFaultMovesTheLeaderAndCanBeCured(t *testing.T) {
	type cluster = *mootlogtest.Cluster
	for name, steps := range map[string][2]func(cluster, int){
		"kill":    {cluster.Kill, cluster.Start},
		"stop":    {cluster.Stop, cluster.Start},
		"pause":   {cluster.Pause, cluster.Resume},
		"isolate": {cluster.Isolate, func(kafka cluster, _ int) { kafka.Heal() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafka := mootlogtest.Start(t, mootlogtest.Topics("orders"))
			first := kafka.Leader("orders", 0)
			steps[0](kafka, first)
			kafka.Advance(5 * time.Second)
			if kafka.Leader("orders", 0) == first {
				t.Error("the leader has not moved")
			}
			steps[1](kafka, first)
			kafka.Settle()
			kafka.Ctl("wait isr orders-0 1,2,3")
		})
	}
}

func TestErrorsCarryTheServersSentence(t *testing.T) {
	for words, test := range map[string]func(testing.TB){
		"did you mean num.partitions": func(t testing.TB) { mootlogtest.Start(t, mootlogtest.Setting("num.partitons", 1)) },
		"gave up after 1ms":           func(t testing.TB) { mootlogtest.Start(t).WaitRecords("orders", 1, time.Millisecond) },
		"gave up after 2ms":           func(t testing.TB) { mootlogtest.Start(t).WaitMembers("billing", 1, 2*time.Millisecond) },
		"gave up after 3ms":           func(t testing.TB) { mootlogtest.Start(t).WaitCaughtUp("g", "t", 3*time.Millisecond) },
		"timeline: ":                  func(t testing.TB) { mootlogtest.Start(t).Rule("nonsense") },
		"nothing was tested":          func(t testing.TB) { mootlogtest.Start(t, mootlogtest.Strict(), mootlogtest.Chaos(7)) },
	} {
		spyOn(t, test).mustHaveFailedWith(t, words)
	}
}

func TestAClientLogsInAndHasOnlyItsRights(t *testing.T) {
	kafka := mootlogtest.Start(t, mootlogtest.Topics("orders", "secrets"),
		mootlogtest.User("alice", "a:b c"), mootlogtest.TLS(), mootlogtest.ACLs("alice write topic=orders"))
	login := plain.Auth{User: "alice", Pass: kafka.ClientSettings()["sasl.password"]}.AsMechanism()
	client, _ := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers()...), kgo.DialTLSConfig(kafka.TLSConfig()), kgo.SASL(login))
	defer client.Close()
	for topic, wanted := range map[string]string{"orders": "<nil>", "secrets": "TOPIC_AUTHORIZATION_FAILED"} {
		err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr()
		if !strings.Contains(fmt.Sprint(err), wanted) {
			t.Errorf("%s: %v", topic, err)
		}
	}
}

func TestAMissingProgramIsExplained(t *testing.T) {
	t.Setenv("PATH", "")
	spyOn(t, func(t testing.TB) { mootlogtest.Start(t) }).mustHaveFailedWith(t, "MOOTLOG_BINARY")
}

func loseAWrite(t testing.TB, options ...mootlogtest.Option) {
	kafka := mootlogtest.Start(t, options...)
	kafka.Ctl("create-topic orders replicas=1,2")
	kafka.Ctl("hold-replication 2")
	client, _ := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers()...), kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr(); err != nil {
		t.Fatalf("%v", err)
	}
	if verdict := kafka.Verdict(); len(verdict.Findings) > 0 {
		t.Fatalf("too early: %s", verdict.Text)
	}
	kafka.Kill(1)
}

func TestALostWriteFailsItsTestUnlessItIsAllowed(t *testing.T) {
	lost := spyOn(t, func(t testing.TB) { loseAWrite(t) })
	lost.mustHaveFailedWith(t, "acknowledged and then lost")
	if _, err := os.Stat(regexp.MustCompile(`\S+\.html`).FindString(lost.said)); err != nil {
		t.Error(err)
	}
	loseAWrite(t, mootlogtest.Allow("lost"))
}
