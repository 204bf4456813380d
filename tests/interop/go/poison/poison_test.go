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
	configureGroup(t, "workers", "share.auto.offset.reset=earliest", "errors.deadletterqueue.topic.name=dlq.jobs")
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

func configureGroup(t *testing.T, group string, settings ...string) {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	if reply, err := request.RequestWith(t.Context(), connect(t)); err != nil || reply.Resources[0].ErrorCode != 0 {
		t.Fatal(err, reply)
	}
}
