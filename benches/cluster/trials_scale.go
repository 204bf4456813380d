package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func createWide(s *server, partitions int) {
	client := s.client()
	defer client.Close()
	for i := range max(partitions/1000, 1) {
		createTopic(client, fmt.Sprint("wide-", i), 1000)
	}
}

// failover kills a broker that leads a third of the partitions. `settle` runs out its session at once,
// so the time is that from the fencing until a client has seen every new leader.
func failover(program string) []figure {
	s := startServer(program, "-c", "broker.session.timeout.ms=10000")
	defer s.stop()
	createWide(s, *partitions)
	c := dial(s.addresses[1])
	s.ctl("kill", "1")
	began := time.Now()
	s.ctl("settle")
	c.send(frame(&kmsg.MetadataRequest{Version: 7}))
	known := kmsg.MetadataResponse{Version: 7}
	c.receive(&known)
	for _, topic := range known.Topics {
		if slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 2 }) {
			panic("a partition of " + *topic.Topic + " has no new leader")
		}
	}
	return []figure{{fmt.Sprintf("fencing to new leaders for %d partitions, ms", *partitions), millis(began)}}
}

// scale runs each load at a usual size and at ten times that, and reports how the server's cost grew.
func scale(program string) (figures []figure) {
	loads := []struct {
		name  string
		usual int
		run   func(*server, int)
	}{
		{"MB", 500, writeMegabytes},
		{"partitions", 10000, createWide},
		{"connections", 500, holdConnections},
		{"groups", 100, joinGroups},
		{"producers", 10000, writeAsProducers},
	}
	for _, load := range loads {
		for _, size := range []int{load.usual, 10 * load.usual} {
			s := startServer(program)
			cpu, resident := s.cpuSeconds(), s.residentMB()
			load.run(s, size)
			name := fmt.Sprint(size, " ", load.name)
			figures = append(figures, figure{name + ", CPU ms", (s.cpuSeconds() - cpu) * 1e3}, figure{name + ", added MB", s.residentMB() - resident})
			s.stop()
		}
	}
	return figures
}

func writeMegabytes(s *server, megabytes int) {
	c, frame := s.leader(), produceFrame(topic, 0, 64, 1000)
	c.produce(frame, megabytes*1e6/len(frame), 5)
}

// held keeps connections from being collected, and so closed, before the server is measured.
var held []*conn

func holdConnections(s *server, count int) {
	leader, frame := s.leader().socket.RemoteAddr().String(), produceFrame(topic, 0, 1, 100)
	for range count {
		c := dial(leader)
		c.produce(frame, 1, 1)
		held = append(held, c)
	}
}

func joinGroups(s *server, count int) {
	client := s.client()
	defer client.Close()
	createTopic(client, topic, 1)
	ctx := context.Background()
	for i := range count {
		group := fmt.Sprint("group-", i)
		join := kmsg.JoinGroupRequest{Group: group, SessionTimeoutMillis: 600000, RebalanceTimeoutMillis: 60000,
			ProtocolType: "bench", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "bench"}}}
		join.MemberID = must(join.RequestWith(ctx, client)).MemberID
		joined := must(join.RequestWith(ctx, client))
		sync := kmsg.SyncGroupRequest{Group: group, Generation: joined.Generation, MemberID: joined.MemberID,
			ProtocolType: joined.ProtocolType, Protocol: joined.Protocol}
		check(kerr.ErrorForCode(must(sync.RequestWith(ctx, client)).ErrorCode))
		commit := kmsg.OffsetCommitRequest{Group: group, Generation: joined.Generation, MemberID: joined.MemberID,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}}}
		check(kerr.ErrorForCode(must(commit.RequestWith(ctx, client)).Topics[0].Partitions[0].ErrorCode))
	}
}

func writeAsProducers(s *server, count int) {
	c, request := s.leader(), produceFrame(topic, 0, 1, 100)
	// The batch follows its length, at the end of the request.
	start := 0
	for int(binary.BigEndian.Uint32(request[start+4:])) != len(request)-start-8 {
		start++
	}
	batch := request[start+8:]
	for id := range count {
		binary.BigEndian.PutUint64(batch[43:], uint64(id))
		clear(batch[51:57])
		binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
		c.produce(request, 1, 1)
	}
}

// disk writes 5 GB to real files, three times over, and reports the most memory that the server held.
func disk(program string) []figure {
	folder := must(os.MkdirTemp("", "mootlog-bench"))
	defer os.RemoveAll(folder)
	s := startServer(program, "--data-dir", folder)
	defer s.stop()
	c, frame := s.leader(), produceFrame(topic, 0, 64, 1000)
	peak := 0.0
	for range 100 {
		check(c.socket.SetDeadline(time.Now().Add(patience)))
		c.produce(frame, 50e6/len(frame)+1, 5)
		peak = max(peak, s.residentMB())
	}
	return []figure{{"most resident MB while writing 5 GB", peak}}
}
