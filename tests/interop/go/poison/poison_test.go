// The recipe of docs/share-groups.md.
package poison

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPoisonRecordEndsAsDeadLetter(t *testing.T) {
	ctl(t, "create-topic", "jobs")
	ctl(t, "create-topic", "dlq.jobs", "errors.deadletterqueue.group.enable=true")
	ctl(t, "configure-group", "workers", "errors.deadletterqueue.topic.name=dlq.jobs")
	startGroupAt(t, "workers", "jobs", 0)
	ctl(t, "seed", "jobs", "poison")

	for delivery := int32(1); delivery <= 5; delivery++ {
		worker := connect(t, kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"), kgo.ShareMaxRecordsStrict())
		record := worker.PollRecords(t.Context(), 1).Records()[0]
		if record.DeliveryCount() != delivery {
			t.Fatalf("delivery %d has the count %d", delivery, record.DeliveryCount())
		}
		// The worker hangs on the record, and 30 seconds later its lock expires.
		ctl(t, "advance", "30s")
	}

	ctl(t, "wait", "records", "dlq.jobs", "1")
	ctl(t, "wait", "caught-up", "workers", "jobs")
}

func TestManualShowsTheRecipe(t *testing.T) {
	source, _ := os.ReadFile("go/poison/poison_test.go")
	manual, _ := os.ReadFile("../../docs/share-groups.md")
	_, recipe, _ := strings.Cut(string(manual), "```go\n")
	recipe, _, _ = strings.Cut(recipe, "```")
	if recipe == "" || !strings.Contains(string(source), recipe) {
		t.Fatal("the manual's recipe is not the one in this file, or this is not run from tests/interop")
	}
}

func connect(t *testing.T, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func ctl(t *testing.T, words ...string) {
	if output, err := exec.Command(os.Getenv("MOOTLOG"), append([]string{"ctl"}, words...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// startGroupAt sets the group's offset for partition 0, so that its first member gets that partition as it joins.
func startGroupAt(t *testing.T, group, topic string, offset int64) {
	request := kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}},
	}}}
	if reply, err := request.RequestWith(t.Context(), connect(t)); err != nil || reply.ErrorCode != 0 {
		t.Fatal(err, reply)
	}
}
