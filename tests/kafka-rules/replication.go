package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker 3 copies a log whose second epoch has lost its first batch, and then lets broker 1 keep a stale record there.
func compactedEpochStart(c *cluster) (string, bool) {
	t := c.create("compacted", []int32{1, 2, 3}, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01", "segment.ms=100")
	t.write(1, acksAll, "tea")
	behind := c.network.holdFetchesOf(3)
	// An idle follower never lags, so broker 3 leaves the ISR by being fenced.
	fenced := c.network.isolate(3)
	t.awaitState(2, 1, 1, 2)
	alone := c.network.isolate(1)
	t.write(1, acksOne, "stale")
	t.awaitState(2, 2, 2)
	for _, value := range []string{"milk", "milk", "sugar", "lemon"} {
		t.write(2, acksAll, value)
		time.Sleep(300 * time.Millisecond)
	}
	await("the cleaner", func() bool { return !slices.Contains(t.held(2), "1=milk") })
	behind.drop()
	fenced.drop()
	t.awaitState(2, 2, 2, 3)
	t.elect(2, 3)
	alone.drop()
	t.awaitState(2, 3, 1, 2, 3)
	before := t.read(3)
	t.elect(2, 1)
	t.awaitState(1, 1, 1, 2, 3)
	after := t.read(1)
	return fmt.Sprintf("a consumer read %v from leader 3, and then %v from leader 1", before, after), slices.Contains(after, "1=stale")
}

// Broker 1 joins the ISR with a stale record below its leader's start, and leads before it has learned that start.
func earlyLogStart(c *cluster) (string, bool) {
	t := c.create("trimmed", []int32{1, 2})
	t.write(1, acksAll, "tea")
	alone := c.network.isolate(1)
	t.write(1, acksOne, "stale")
	t.awaitState(2, 2, 2)
	t.write(2, acksAll, "milk")
	before := t.read(2)
	t.deleteRecords(2, 2)
	c.network.hold(func(m message) bool { return m.api == kmsg.Fetch && m.from == 1 && m.to == 2 && m.isReply })
	// The one fetch that broker 1 gets to send must find it unfenced.
	early := c.network.holdFetchesOf(1)
	alone.drop()
	await("broker 1 to be unfenced", func() bool { return c.liveBrokers() == 3 && early.hasCaught() })
	early.deliver()
	t.awaitState(2, 2, 1, 2)
	t.elect(2, 1)
	t.awaitState(1, 1, 1, 2)
	after := t.read(1)
	return fmt.Sprintf("a consumer read %v from leader 2, and then %v from leader 1", before, after), slices.Contains(after, "1=stale")
}

// The leader forgets that it has proposed broker 3, commits without it, and the controller then admits and elects it.
func forgottenISRChange(c *cluster) (string, bool) {
	t := c.create("pending", []int32{1, 2, 3})
	second, third := c.network.holdFetchesOf(2), c.network.holdFetchesOf(3)
	t.write(1, acksAll, "tea")
	t.awaitState(1, 1, 1)
	metadata := c.network.holdMetadataOf(1)
	second.drop()
	t.awaitState(2, 1, 1, 2)
	proposal := c.network.holdRequests(kmsg.AlterPartition, 1)
	third.drop()
	await("the proposal of broker 3", proposal.hasCaught)
	c.network.holdFetchesOf(3)
	metadata.drop()
	t.awaitState(1, 1, 1, 2)
	// The high watermark also waits for a replica outside the ISR, for as long as that counts as caught up.
	time.Sleep(lagTime + time.Second)
	answer, err := try[*kmsg.ProduceResponse](c, 1, 8, withTimeout(t.produceRequest(batchOf("milk"), acksAll), 2*lagTime))
	if err != nil || answer.Topics[0].Partitions[0].ErrorCode != 0 {
		return "the leader did not commit without the proposed member", false
	}
	proposal.deliver()
	t.awaitState(2, 1, 1, 2, 3)
	t.elect(2, 3)
	t.awaitState(3, 3, 1, 2, 3)
	t.write(3, acksAll, "sugar")
	return t.lookFor(3, "1=milk")
}

// Broker 1 misses the epoch in which broker 2 truncated, and commits on what broker 2 had told it before.
func missedLeaderEpoch(c *cluster) (string, bool) {
	t := c.create("missed", []int32{1, 2, 3})
	t.write(1, acksAll, "tea")
	c.network.holdRequests(kmsg.AlterPartition, 1)
	behind := c.network.holdFetchesOf(3)
	acknowledged := make(chan bool, 1)
	go func() {
		answer, err := try[*kmsg.ProduceResponse](c, 1, 8, t.produceRequest(batchOf("milk"), acksAll))
		acknowledged <- err == nil && answer.Topics[0].Partitions[0].ErrorCode == 0
	}()
	await("broker 2 to copy the write", func() bool { return t.logEnd(2) == 2 })
	// Its next fetch tells the leader so.
	time.Sleep(2 * time.Second)
	metadata := c.network.holdMetadataOf(1)
	c.network.hold(func(m message) bool { return m.api == kmsg.Fetch && m.from == 2 && m.to == 1 })
	c.network.holdRequests(kmsg.AlterPartition, 3)
	t.elect(2, 3)
	await("broker 2 to truncate", func() bool { return t.logEnd(2) == 1 })
	t.reorder(2, 1)
	fenced := c.network.isolate(3)
	t.awaitState(2, 1, 1, 2)
	metadata.drop()
	t.awaitState(1, 1, 1, 2)
	select {
	case ok := <-acknowledged:
		if !ok {
			return "the write was refused", false
		}
	case <-time.After(lagTime):
		return "the leader waited for its follower", false
	}
	t.elect(2, 2)
	behind.drop()
	fenced.drop()
	t.write(2, acksAll, "sugar")
	return t.lookFor(2, "1=milk")
}

func withTimeout(request *kmsg.ProduceRequest, timeout time.Duration) *kmsg.ProduceRequest {
	request.TimeoutMillis = int32(timeout.Milliseconds())
	return request
}

func (t topic) lookFor(leader int32, acknowledged string) (string, bool) {
	shown := t.read(leader)
	seen := fmt.Sprintf("%s was acknowledged under acks=all; after a clean election a consumer read %v", acknowledged, shown)
	return seen, !slices.Contains(shown, acknowledged)
}

// No running cluster aborts a metadata transaction on demand, so this feeds Kafka's loader class alone.
func abortedMetadata(c *cluster) (string, bool) {
	output, err := c.java("AbortedMetadata.java").CombinedOutput()
	if err != nil {
		giveUp("%v\n%s", err, output)
	}
	seen := strings.TrimSpace(string(output))
	return seen, strings.Contains(seen, "[aborted]")
}
