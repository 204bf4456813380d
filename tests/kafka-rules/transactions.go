package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A producer speaks version 1 or 2 of the transaction protocol (KIP-890).
type producer struct {
	// The log of its coordinator.
	log     topic
	name    string
	version int
	id      int64
	epoch   int16
	// Each topic's next sequence number.
	sequences map[string]int32
}

// newProducer moves the coordinator to broker 1, and asks it for a producer id.
func (c *cluster) newProducer(name string, version int, timeout time.Duration) *producer {
	p := &producer{log: topic{c, "__transaction_state"}, name: name, version: version, sequences: map[string]int32{}}
	await("a coordinator with three replicas in sync", func() bool {
		ask[*kmsg.FindCoordinatorResponse](c, 1, 2, &kmsg.FindCoordinatorRequest{CoordinatorKey: name, CoordinatorType: 1})
		return len(p.log.state(1).ISR) == 3
	})
	p.log.elect(1, 1)
	await("a producer id", func() bool {
		request := &kmsg.InitProducerIDRequest{TransactionalID: &name, TransactionTimeoutMillis: int32(timeout.Milliseconds())}
		answer := ask[*kmsg.InitProducerIDResponse](c, 1, 1, request)
		p.id, p.epoch = answer.ProducerID, answer.ProducerEpoch
		return answer.ErrorCode == 0
	})
	return p
}

func (p *producer) write(t topic, leader int32, value string) {
	await("the coordinator to add "+t.name, func() bool {
		topics := []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: []int32{0}}}
		request := &kmsg.AddPartitionsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Topics: topics}
		return p.version == 2 || ask[*kmsg.AddPartitionsToTxnResponse](t.cluster, 1, 2, request).Topics[0].Partitions[0].ErrorCode == 0
	})
	await("the write of "+value, func() bool { return p.tryWrite(t, leader, value) == 0 })
}

// tryWrite sends one Produce, and returns its error code.
func (p *producer) tryWrite(t topic, leader int32, value string) int16 {
	batch := batchOf(value)
	batch.Attributes, batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = transactionalBit, p.id, p.epoch, p.sequences[t.name]
	request := t.produceRequest(batch, acksAll)
	request.TransactionID = &p.name
	code := ask[*kmsg.ProduceResponse](t.cluster, leader, int16(10+p.version), request).Topics[0].Partitions[0].ErrorCode
	if code == 0 {
		p.sequences[t.name]++
	}
	return code
}

// tryEnd sends one EndTxn, and returns its error code.
func (p *producer) tryEnd(coordinator int32, commit bool) int16 {
	request := &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
	answer, err := try[*kmsg.EndTxnResponse](p.log.cluster, coordinator, int16(1+2*p.version), request)
	if err != nil {
		return -1
	}
	if answer.ErrorCode == 0 && p.version == 2 {
		p.id, p.epoch, p.sequences = answer.ProducerID, answer.ProducerEpoch, map[string]int32{}
	}
	return answer.ErrorCode
}

func (p *producer) end(coordinator int32, commit bool) {
	await("the transaction's end", func() bool { return p.tryEnd(coordinator, commit) == 0 })
}

// states lists the committed states that a replica's log holds for this producer.
func (p *producer) states(broker int32) (states []string) {
	p.log.visit(broker, debugger, func(_ kmsg.RecordBatch, record kmsg.Record, _ bool) {
		var key kmsg.TxnMetadataKey
		if key.ReadFrom(record.Key) == nil && key.TransactionalID == p.name {
			// The state follows the version, the producer's id and epoch, and the timeout.
			states = append(states, kmsg.TransactionState(record.Value[16]).String())
		}
	})
	return states
}

// wearOut asks broker 1 for epochs until the producer has the last one that a client is given.
func (p *producer) wearOut() error {
	connection, err := net.Dial("tcp", p.log.addresses[1])
	if err != nil {
		return err
	}
	defer connection.Close()
	request := &kmsg.InitProducerIDRequest{TransactionalID: &p.name, TransactionTimeoutMillis: 300_000}
	for p.epoch < math.MaxInt16-1 {
		answer, err := exchange[*kmsg.InitProducerIDResponse](connection, 1, request)
		if err != nil {
			return err
		}
		if answer.ErrorCode != 0 {
			return fmt.Errorf("error %d after epoch %d", answer.ErrorCode, p.epoch)
		}
		p.id, p.epoch = answer.ProducerID, answer.ProducerEpoch
	}
	return nil
}

// awaitState returns the producer's id and epoch as a coordinator has them in that state.
func (p *producer) awaitState(coordinator int32, state string) string {
	var known kmsg.DescribeTransactionsResponseTransactionState
	await(fmt.Sprintf("%s to be in %s on broker %d", p.name, state, coordinator), func() bool {
		request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.name}}
		known = ask[*kmsg.DescribeTransactionsResponse](p.log.cluster, coordinator, 0, request).TransactionStates[0]
		return known.ErrorCode == 0 && known.State == state
	})
	return fmt.Sprintf("%d/%d", known.ProducerID, known.ProducerEpoch)
}

// finalAnswer repeats a request while its error only says that the coordinator is moving or busy.
func finalAnswer(send func() int16) (code int16) {
	const loading, notAvailable, notCoordinator, notEnoughReplicas, concurrent = 14, 15, 16, 19, 51
	await("a final answer", func() bool {
		code = send()
		return !slices.Contains([]int16{-1, loading, notAvailable, notCoordinator, notEnoughReplicas, concurrent}, code)
	})
	return code
}

// The commit marker of one transaction arrives, two leader epochs late, in the middle of the next, which aborts.
func lateMarker(c *cluster, version int) (string, bool) {
	name := fmt.Sprint("late-marker-", version)
	t, p := c.create(name, []int32{2, 3}), c.newProducer(name, version, 5*time.Minute)
	p.write(t, 2, "committed")
	late := c.network.hold(func(m message) bool { return m.api == kmsg.WriteTxnMarkers && m.to == 2 && !m.isReply })
	p.end(1, true)
	await("the marker", late.hasCaught)
	t.elect(1, 3)
	late.abandon()
	t.read(3)
	t.elect(1, 2)
	p.write(t, 2, "aborted")
	late.deliver()
	time.Sleep(3 * time.Second)
	p.end(1, false)
	shown := t.read(2)
	return fmt.Sprintf("a read_committed consumer read %v", shown), len(shown) > 1
}

// Coordinator 2 sends markers for a decision that broker 3 lacks. Broker 3 takes over, and the producer aborts.
func uncommittedDecision(c *cluster) (string, bool) {
	debits, credits := c.create("debits", []int32{1}), c.create("credits", []int32{3})
	p := c.newProducer("uncommitted-decision", 2, 5*time.Minute)
	p.write(debits, 1, "debit")
	p.write(credits, 3, "credit")
	c.network.hold(func(m message) bool { return m.api == kmsg.AlterPartition })
	c.network.holdFetchesOf(3)
	c.network.hold(func(m message) bool { return m.api == kmsg.WriteTxnMarkers && m.from == 2 && m.to == 3 })
	answered, end := make(chan int16, 1), p.log.logEnd(1)
	go func() { answered <- p.tryEnd(1, true) }()
	await("broker 2 to copy the decision", func() bool { return p.log.logEnd(2) > end })
	p.log.elect(1, 2)
	code := <-answered
	time.Sleep(lagTime / 2)
	p.log.elect(1, 3)
	p.end(3, false)
	debited, credited := debits.read(1), credits.read(3)
	seen := fmt.Sprintf("the commit got error %d and the abort succeeded; a read_committed consumer read %v and %v", code, debited, credited)
	return seen, len(debited)+len(credited) > 0
}

// The record of a commit times out, so the coordinator forgets it and writes an abort after it.
func forgottenStep(c *cluster) (string, bool) {
	t, p := c.create("forgotten", []int32{1}), c.newProducer("forgotten-step", 2, lagTime)
	p.write(t, 1, "tea")
	proposals := c.network.hold(func(m message) bool { return m.api == kmsg.AlterPartition })
	behind := c.network.holdFetchesOf(3)
	end := p.log.logEnd(1)
	code := p.tryEnd(1, true)
	await("a second decision", func() bool { return p.log.logEnd(1) > end+1 })
	behind.drop()
	proposals.drop()
	shown := t.read(1)
	seen := fmt.Sprintf("the commit got error %d; the log holds %v; a read_committed consumer read %v", code, p.states(1), shown)
	return seen, (code == 0) != (len(shown) > 0)
}

// Two producers commit in their last epoch, and are given new ids. The coordinator moves after the markers of one,
// which then repeats its commit, and before those of the other, which goes on with its new id.
func replacedProducerID(c *cluster) (string, bool) {
	t := c.create("replaced", []int32{3})
	repeats, goesOn := c.newProducer("repeats", 2, 5*time.Minute), c.newProducer("goes-on", 2, 5*time.Minute)
	worn := make(chan error, 1)
	go func() { worn <- repeats.wearOut() }()
	if err := errors.Join(goesOn.wearOut(), <-worn); err != nil {
		giveUp("using up the epochs: %v", err)
	}
	repeats.write(t, 3, "tea")
	goesOn.write(t, 3, "milk")
	unanswered, oldID := *repeats, goesOn.id
	repeat := func(coordinator int32) int16 {
		again := unanswered
		return finalAnswer(func() int16 { return again.tryEnd(coordinator, true) })
	}
	repeats.end(1, true)
	repeats.awaitState(1, "CompleteCommit")
	before := repeat(1)
	markers := c.network.holdRequests(kmsg.WriteTxnMarkers, 1)
	goesOn.end(1, true)
	await("the marker", markers.hasCaught)
	if repeats.id == unanswered.id || goesOn.id == oldID {
		giveUp("a commit in the last epoch gave no new id")
	}
	repeats.log.elect(1, 2)
	known := goesOn.awaitState(2, "CompleteCommit")
	shown := t.read(3)
	after := repeat(2)
	written := finalAnswer(func() int16 { return goesOn.tryWrite(t, 3, "sugar") })
	seen := fmt.Sprintf("a read_committed consumer read %v; a repeated commit got error %d before the move and %d after it; "+
		"the other producer was given %d/%d, the new coordinator has %s, and its next write got error %d",
		shown, before, after, goesOn.id, goesOn.epoch, known, written)
	return seen, before == 0 && after != 0 || written != 0
}
