package main

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A queue has one partition, since a broker is free to choose which of several gives a fetch its records.
func (s *session) queue() place {
	return place{s.named("t1"), 0}
}

// withQueue makes a share group that has a state for the queue, and opens a session so that its leader reads that.
func withQueue(s *session) {
	s.begin(kmsg.CreateTopicsRequestTopic{Topic: s.queue().topic, NumPartitions: 1, ReplicationFactor: 1})
	settings := subset(s, 0.4,
		kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "share.delivery.count.limit", Value: new(pick(s, "2", "3", "4"))},
		kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "share.auto.offset.reset", Value: new("earliest")})
	settings = append(settings, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "share.record.lock.duration.ms", Value: new("60000")})
	s.tell(&kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: groupResource, ResourceName: s.named("g0"), Configs: settings}}})
	enqueue(s)
	s.shareBeat(s.sharers[0], []string{s.queue().topic})
	request := s.shareFetchRequest(&sharer{name: "idle"})
	request.MaxWaitMillis, request.MaxRecords = 1000, 1
	s.tell(request)
}

// enqueue makes no mistake, since that could close the connection which all members' sessions have here.
func enqueue(s *session) {
	s.slipRate = 0
	s.produceAs(newProducer(nil), 9, []places{{s.queue().topic, []int32{0}}})
}

func (s *session) shareFetchRequest(m *sharer) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		Version: s.version(kmsg.ShareFetch), GroupID: new(s.named("g0")), MemberID: &m.name, ShareSessionEpoch: s.sessionEpoch(m),
		MaxWaitMillis: 60, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: slip(s, pick[int32](s, 1, 2, 3, 5, 100), 0), BatchSize: pick[int32](s, 2, 100),
		ShareAcquireMode: pick[int8](s, 0, 0, 1),
		Topics:           []kmsg.ShareFetchRequestTopic{{TopicID: s.topics[s.queue().topic].id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

func (s *session) sessionEpoch(m *sharer) int32 {
	return slip(s, m.sessionEpoch, m.sessionEpoch+1, 0)
}

// acknowledgements takes some of the first offsets that a member holds.
func (s *session) acknowledgements(m *sharer) (acks []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch) {
	const gap, accept, release, reject = 0, 1, 2, 3
	kind := func() int8 { return slip(s, pick[int8](s, accept, accept, release, release, release, reject, gap), 5) }
	for range s.between(1, 3) {
		if len(m.held) == 0 {
			break
		}
		from, size := s.between(0, min(len(m.held)-1, 1)), 1
		for limit := s.between(1, 4); size < limit && from+size < len(m.held) && m.held[from+size] == m.held[from]+int64(size); {
			size++
		}
		ack := kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{FirstOffset: m.held[from], LastOffset: m.held[from+size-1]}
		ack.FirstOffset, ack.LastOffset = slip(s, ack.FirstOffset, 0), slip(s, ack.LastOffset, ack.LastOffset+1, ack.FirstOffset-1)
		for range pick(s, 1, size) {
			ack.AcknowledgeTypes = append(ack.AcknowledgeTypes, kind())
		}
		if len(acks) > 0 && ack.FirstOffset <= acks[len(acks)-1].LastOffset && !s.slips() {
			break
		}
		if acks = append(acks, ack); !s.slips() {
			m.held = slices.Delete(m.held, from, from+size)
		}
	}
	return acks
}

func shareFetch(s *session) {
	m := pick(s, s.sharers[0], s.sharers[0], s.sharers[1])
	request := s.shareFetchRequest(m)
	if s.chance(0.3) {
		wanted := &request.Topics[0].Partitions[0]
		for _, ack := range s.acknowledgements(m) {
			// Kafka fetches while it stores the outcomes, so only those that free no record leave it no choice.
			ack.AcknowledgeTypes = each(ack.AcknowledgeTypes, func(int8) int8 { return 1 })
			wanted.AcknowledgementBatches = append(wanted.AcknowledgementBatches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(ack))
		}
	}
	reply := call[*kmsg.ShareFetchResponse](s, request)
	if reply.ErrorCode == 0 {
		m.sessionEpoch = request.ShareSessionEpoch + 1
	}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			for _, r := range p.AcquiredRecords {
				for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
					m.held = append(m.held, offset)
				}
			}
		}
	}
	slices.Sort(m.held)
}

func shareAcknowledge(s *session) {
	m := pick(s, s.sharers[0], s.sharers[0], s.sharers[1])
	acks := s.acknowledgements(m)
	if acks == nil {
		return
	}
	request := &kmsg.ShareAcknowledgeRequest{
		Version: s.version(kmsg.ShareAcknowledge), GroupID: new(s.named("g0")), MemberID: &m.name, ShareSessionEpoch: s.sessionEpoch(m),
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.topics[s.queue().topic].id,
			Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{AcknowledgementBatches: acks}}}},
	}
	if call[*kmsg.ShareAcknowledgeResponse](s, request).ErrorCode == 0 {
		m.sessionEpoch = request.ShareSessionEpoch + 1
	}
}
