package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An allowance is a difference that stays on purpose. Each has a row in docs/compatibility.md.
type allowance struct {
	reason string
	kind   *regexp.Regexp
	// when narrows it further, if set. It gets the reference's exchanges up to the one that differs.
	when func(t transcript) bool
}

// allowed holds those that a sequence can reach. The table's other rows need a second broker, a fault, the
// first FindCoordinator (which warmUp makes), or a request that no step sends.
var allowed = []allowance{
	{reason: "mootlog has no real path or volume", kind: regexp.MustCompile(`^DescribeLogDirs\.Dirs\.(Dir|TotalBytes|UsableBytes)$`)},
	{
		reason: "Kafka throws a NullPointerException for a topic that has neither a name nor an id",
		kind:   regexp.MustCompile(`^(Fetch|Metadata)(\.Topics)?\.ErrorCode: UNKNOWN_SERVER_ERROR / |^Metadata\.(Brokers|ClusterID|ControllerID|Topics \(length\))$`),
		when:   func(t transcript) bool { return threw(t) && namesNoTopic(t) },
	},
	{
		reason: "Kafka throws a NullPointerException for an empty topic name without a cursor",
		kind:   regexp.MustCompile(`^DescribeTopicPartitions\.Topics(\.ErrorCode: | \(length\)$)`),
		when: func(t transcript) bool {
			request := t.last().sent.(*kmsg.DescribeTopicPartitionsRequest)
			return threw(t) && request.Cursor == nil && slices.ContainsFunc(request.Topics, func(t kmsg.DescribeTopicPartitionsRequestTopic) bool { return t.Topic == "" })
		},
	},
	{
		reason: "Before 4.0, Kafka sends null records with its refusal of an old fetch from a zstd topic",
		kind:   regexp.MustCompile(`^Fetch\.Topics\.Partitions\.RecordBatches with UNSUPPORTED_COMPRESSION_TYPE$`),
	},
	{
		reason: "Kafka goes on listing a group whose settings have all been removed, until the broker restarts",
		kind:   regexp.MustCompile(`^ListConfigResources\.ConfigResources( \(length\))?$`),
		when:   func(t transcript) bool { return slices.ContainsFunc(t, removesGroupSetting) },
	},
	{
		reason: "Kafka accepts a segment.index.bytes that is too small for an index entry, and then cannot create the log",
		kind:   regexp.MustCompile(`^DescribeLogDirs\.Dirs\.Topics(\.Partitions)?( \(length\))?$`),
		when: func(t transcript) bool {
			return slices.ContainsFunc(t, func(e *exchange) bool {
				return strings.Contains(e.request.String(), `Name="segment.index.bytes" Value="4"`)
			})
		},
	},
}

// excuse returns why a difference in the last of these exchanges is allowed, or nothing.
func excuse(kind string, t transcript) string {
	for _, entry := range append(allowedInGroups, allowed...) {
		if entry.kind.MatchString(kind) && (entry.when == nil || entry.when(t)) {
			return entry.reason
		}
	}
	return ""
}

func (t transcript) last() *exchange {
	return t[len(t)-1]
}

func namesNoTopic(t transcript) bool {
	var zero [16]byte
	switch request := t.last().sent.(type) {
	case *kmsg.FetchRequest:
		return request.Version >= 13 && (slices.ContainsFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == zero }) ||
			slices.ContainsFunc(request.ForgottenTopics, func(t kmsg.FetchRequestForgottenTopic) bool { return t.TopicID == zero }))
	case *kmsg.MetadataRequest:
		return slices.ContainsFunc(request.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil && t.TopicID == zero })
	}
	return false
}

func threw(t transcript) bool {
	return strings.Contains(t.last().reply.String(), "UNKNOWN_SERVER_ERROR")
}

func removesGroupSetting(e *exchange) bool {
	switch request := e.sent.(type) {
	case *kmsg.AlterConfigsRequest:
		return slices.ContainsFunc(request.Resources, func(r kmsg.AlterConfigsRequestResource) bool {
			return r.ResourceType == groupResource && len(r.Configs) == 0
		})
	case *kmsg.IncrementalAlterConfigsRequest:
		deletes := func(c kmsg.IncrementalAlterConfigsRequestResourceConfig) bool {
			return c.Op == kmsg.IncrementalAlterConfigOpDelete
		}
		return slices.ContainsFunc(request.Resources, func(r kmsg.IncrementalAlterConfigsRequestResource) bool {
			return r.ResourceType == groupResource && slices.ContainsFunc(r.Configs, deletes)
		})
	}
	return false
}
