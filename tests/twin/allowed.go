package main

import (
	"regexp"
	"slices"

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
		kind:   regexp.MustCompile(`^(Fetch|Metadata)(\.Topics)?\.ErrorCode: UNKNOWN_SERVER_ERROR / `),
		when:   namesNoTopic,
	},
	{
		reason: "Kafka throws a NullPointerException for an empty topic name without a cursor",
		kind:   regexp.MustCompile(`^DescribeTopicPartitions\.Topics\.ErrorCode: UNKNOWN_SERVER_ERROR / `),
		when: func(t transcript) bool {
			request := t.last().sent.(*kmsg.DescribeTopicPartitionsRequest)
			return request.Cursor == nil && slices.ContainsFunc(request.Topics, func(t kmsg.DescribeTopicPartitionsRequestTopic) bool { return t.Topic == "" })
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
