package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kinds of resource that have settings, besides topics and brokers.
const (
	adminLogger        kmsg.ConfigResourceType = 8
	adminClientMetrics kmsg.ConfigResourceType = 16
	adminGroup         kmsg.ConfigResourceType = 32
)

func (t *T) adminBroker(name string) adminResource {
	return adminResource{t, kmsg.ConfigResourceTypeBroker, name, 1}
}

// detail renders all that DescribeConfigs says of one setting.
func (r adminResource) detail(key string) string {
	r.t.adminCatchUp()
	for _, config := range r.describe(4, true, key).Configs {
		return fmt.Sprintf("%s type=%s read-only=%v sensitive=%v", r.show(key), config.ConfigType, config.ReadOnly, config.IsSensitive)
	}
	return "not listed"
}

// The values and sources of topic and broker settings.
func init() {
	admin.add("settings-with-several-synonyms", func(t *T) {
		t.adminLockDefaults()
		topic := t.adminSettingsOf(t.topic().topic)
		for _, key := range []string{"retention.ms", "segment.ms", "flush.ms", "min.insync.replicas", "remote.storage.enable"} {
			t.note("topic: %s", topic.detail(key))
		}
		for _, key := range []string{"log.retention.ms", "log.retention.hours", "min.insync.replicas", "broker.id", "broker.rack", "log.initial.task.delay.ms"} {
			t.note("broker: %s", t.adminBroker("1").detail(key))
		}
		t.note("cluster: %s", t.adminBroker("").detail("min.insync.replicas"))
		t.note("an empty list of keys: %d settings", len(topic.describe(4, false, []string{}...).Configs))
	})

	admin.add("values-are-shown-as-parsed", func(t *T) {
		topic := t.adminSettingsOf(t.topic("cleanup.policy= compact , delete", "preallocate=TRUE", "min.cleanable.dirty.ratio=1", "retention.ms=+007", "internal.segment.bytes=500").topic)
		for _, key := range []string{"cleanup.policy", "preallocate", "min.cleanable.dirty.ratio", "retention.ms", "internal.segment.bytes"} {
			t.note("%s", topic.detail(key))
		}
	})

	admin.add("create-checks-settings-together", func(t *T) {
		for _, settings := range [][]string{
			{"min.compaction.lag.ms=10", "max.compaction.lag.ms=9"}, {"remote.storage.enable=true"}, {"local.retention.ms=5", "retention.ms=1"},
			{"cleanup.policy="}, {"cleanup.policy=delete,delete"}, {"compression.gzip.level=0"}, {"retention.ms=1", "retention.ms=2"},
			{"leader.replication.throttled.replicas=0:1,1:2"}, {"leader.replication.throttled.replicas=*"}, {"leader.replication.throttled.replicas=1"},
		} {
			t.note("%s: %s", strings.Join(settings, " "), t.adminCreate(adminTopic(1, 1, settings...)))
		}
	})

	admin.add("alter-validation", func(t *T) {
		topic := t.adminSettingsOf(t.topic().topic)
		t.note("null value: %s", topic.replace(2, false, "retention.ms"))
		t.note("a key twice: %s", topic.replace(2, false, "retention.ms=1", "retention.ms=2"))
		t.note("unknown operation: %s", topic.edit("other retention.ms=1"))
		t.note("delete an unknown key: %s", topic.edit("delete no.such.setting"))
		t.note("append to an unknown key: %s", topic.edit("append no.such.setting=1"))
		t.note("invalid topic name: %s", t.adminSettingsOf("a b").edit("set retention.ms=1"))
		t.note("empty topic name: %s", t.adminSettingsOf("").edit("set retention.ms=1"))
		unknown := adminResource{t, 64, "x", 1}
		t.note("unknown kind: describe %s, edit %s, replace %s", unknown.show(), unknown.edit("set a=1"), unknown.replace(2, false, "a=1"))
		twice := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			topic.edits("set retention.ms=1"), topic.edits("set segment.ms=1"),
		}}
		for _, reply := range call[*kmsg.IncrementalAlterConfigsResponse](t.broker(1), twice).Resources {
			t.note("a resource twice: %s", errorName(reply.ErrorCode))
		}
		t.note("settings: %v", topic.overrides())
	})

	admin.add("broker-settings-validation", func(t *T) {
		for _, name := range []string{"1", ""} {
			for _, step := range []string{
				"set log.retention.ms=soon", "set log.retention.hours=1", "delete num.partitions", "set num.io.threads=9", "set no.such.setting=1",
				"set log.cleaner.min.compaction.lag.ms=-1", "append log.cleanup.policy=compact", "append log.retention.ms=1",
				"set min.insync.replicas=1", "delete min.insync.replicas", "set leader.replication.throttled.rate=-1",
			} {
				t.note("broker %q, %s: %s", name, step, t.adminBroker(name).editAt(1, true, step))
			}
		}
		for _, name := range []string{"2", "9", "one"} {
			t.note("broker 1 asked to change broker %s: %s", name, t.adminBroker(name).editAt(1, true, "set log.retention.ms=1000"))
		}
		t.note("replace with one fixed at start: %s", t.adminBroker("1").replace(2, true, "num.partitions=2"))
		t.note("replace the cluster's with nothing: %s", t.adminBroker("").replace(2, true))
	})

	admin.add("broker-keeps-throttles-and-unknown-settings", func(t *T) {
		t.adminLockDefaults()
		broker := t.adminBroker("1")
		const key = "leader.replication.throttled.rate"
		t.note("%s before: %s", key, broker.detail(key))
		t.note("set: %s, %s", broker.edit("set "+key+"=1000000000"), broker.detail(key))
		t.note("delete: %s", broker.edit("delete "+key))
		// Kafka lists an unknown setting, as a sensitive one, in some runs and not in others.
		t.note("no.such.setting before: %s", broker.detail("no.such.setting"))
		t.note("set: %s", broker.edit("set no.such.setting=1000000000"))
		t.note("delete: %s", broker.edit("delete no.such.setting"))
	})
}

// Groups, loggers and the list of resources.
func init() {
	admin.add("group-settings", func(t *T) {
		group := adminResource{t, adminGroup, unique("group"), 1}
		for _, config := range group.describe(4, true).Configs {
			t.note("%s", group.detail(config.Name))
		}
		for _, step := range []string{
			"set consumer.session.timeout.ms=44999", "set consumer.session.timeout.ms=60001", "set consumer.heartbeat.interval.ms=4999",
			"set consumer.session.timeout.ms=soon", "set no.such.setting=1", "set share.auto.offset.reset=earliest", "set consumer.session.timeout.ms=50000",
		} {
			t.note("%s: %s", step, group.edit(step))
		}
		t.note("then: %s", group.detail("consumer.session.timeout.ms"))
		t.note("replace with nothing: %s, %s", group.replace(2, false), group.detail("consumer.session.timeout.ms"))
		group.name = ""
		t.note("no name: describe %s, edit %s", group.show(), group.edit("set consumer.session.timeout.ms=50000"))
	})

	admin.add("broker-loggers", func(t *T) {
		logger := adminResource{t, adminLogger, "1", 1}
		t.note("describe: %s", errorName(logger.describe(4, true).ErrorCode))
		t.note("unknown logger: %s", logger.editAt(1, true, "set no.such.logger=INFO"))
		t.note("AlterConfigs: %s", logger.replace(2, true, "root=INFO"))
		for _, name := range []string{"", "2", "one"} {
			logger.name = name
			t.note("broker %q: describe %s, edit %s", name, logger.show("root"), logger.editAt(1, true, "set root=INFO"))
		}
	})

	admin.add("list-config-resources", func(t *T) {
		topic, group := t.topic().topic, adminResource{t, adminGroup, unique("group"), 1}
		group.edit("set consumer.session.timeout.ms=50000")
		t.adminCatchUp()
		labels := map[string]string{topic: "topic", group.name: "group", "1": "1", "2": "2", "3": "3", "": "default"}
		ask := func(version int16, kinds ...int8) {
			reply := call[*kmsg.ListConfigResourcesResponse](t.broker(1), &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: kinds})
			var listed []string
			for _, resource := range reply.ConfigResources {
				if label := labels[resource.Name]; label != "" {
					listed = append(listed, fmt.Sprint(resource.Type, ":", label))
				}
			}
			slices.Sort(listed)
			t.note("v%d %v: %s %v", version, kinds, errorName(reply.ErrorCode), listed)
		}
		ask(0)
		ask(1)
		ask(1, int8(adminGroup), int8(adminClientMetrics))
		ask(1, 2, 64)
	})
}
