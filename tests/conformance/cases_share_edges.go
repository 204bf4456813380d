package main

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// What a partition's leader does at the edges of the rules.
func init() {
	shareArea.add("odd-ranges", func(t *T) {
		_, p, a, _ := t.queue()
		t.fill(p, digits(4))
		t.note("take 2: %s", a.take(p, atMost(2, recordLimit)))
		t.note("no range: %s", a.acknowledge(p))
		t.note("ranges that share an end: %s", a.acknowledge(p, ackRange(0, 1, ackAccept), ackRange(1, 1, ackAccept)))
		t.note("in the rest of the batch: %s, beyond it: %s", a.mark(p, 3, 3, ackAccept), a.mark(p, 4, 4, ackAccept))
		t.note("from -2: %s", a.mark(p, -2, 0, ackAccept))
		t.note("accept 0: %s, from below the start: %s", a.mark(p, 0, 0, ackAccept), a.mark(p, 0, 1, ackAccept))
	})

	shareArea.add("a-fetch-does-not-get-what-it-releases", func(t *T) {
		_, p, a, _ := t.queue()
		t.fill(p, digits(2))
		t.note("take: %s", a.take(p))
		t.fill(p, digits(2))
		t.note("releasing 0-1: %s, then %s", a.take(p, acknowledging(ackRange(0, 1, ackRelease))), a.take(p))
	})

	shareArea.add("log-start-inside-a-batch", func(t *T) {
		for _, isWindowEmpty := range []bool{true, false} {
			g, p, a, _ := t.queue()
			t.fill(p, digits(2), digits(2), digits(4))
			t.note("take: %s", a.take(p, atMost(2, wholeBatches)))
			if isWindowEmpty {
				t.note("accept: %s", a.mark(p, 0, 1, ackAccept))
			}
			t.trimLog(p, 6)
			t.note("records below 6 are deleted: %s, then %s", a.poll(p), a.take(p))
			t.note("accept 6-7: %s, offsets: %s", a.mark(p, 6, 7, ackAccept), g.starts())
		}
	})

	shareArea.add("minimum-of-bytes", func(t *T) {
		_, p, a, _ := t.queue()
		t.note("at first: %s", a.poll(p, func(r *kmsg.ShareFetchRequest) { r.MaxWaitMillis = 1000 }))
		t.fill(p, digits(1))
		began := time.Now()
		got := a.poll(p, func(r *kmsg.ShareFetchRequest) { r.MinBytes, r.MaxWaitMillis = 1000, 500 })
		t.note("too few bytes: %s, waited: %t", got, time.Since(began) > 450*time.Millisecond)
	})

	shareArea.add("no-record-is-recent-enough", func(t *T) {
		g := t.shareGroup("share.auto.offset.reset=by_duration:PT1H")
		p := g.topic("x", 1)[0]
		t.fill(p, digits(1).hoursOld(2))
		a := g.sharer("a", p)
		g.settle(1, a)
		t.note("first fetch: %s", a.poll(p, func(r *kmsg.ShareFetchRequest) { r.MaxWaitMillis = 2000 }))
		t.fill(p, digits(1))
		t.note("after a write: %s", a.take(p))
	})

	shareArea.add("only-aborted-records", func(t *T) {
		g, p, a, _ := t.queue("share.isolation.level=read_committed")
		x := t.txnProducer(txnV2)
		x.write(p, "aborted", "aborted")
		x.finish(txnAbort)
		t.await("the stable offset", func() bool { return t.txnListOffset(7, p, latest).Offset == 3 })
		t.note("one batch: %s, then %s", a.take(p, atMost(1, wholeBatches)), a.takeWithRecords(p))
		t.note("gap: %s, offsets: %s", a.mark(p, 2, 2, ackGap), g.starts())
	})

	shareArea.add("mixed-delivery-counts", func(t *T) {
		_, p, a, _ := t.queue()
		t.fill(p, digits(8))
		t.note("take: %s", a.take(p))
		for range 2 {
			t.note("release 2-7: %s, take: %s", a.mark(p, 2, 7, ackRelease), a.take(p))
		}
		t.note("release all: %s, take: %s, then %s", a.mark(p, 0, 7, ackRelease), a.take(p), a.take(p))
	})

	shareArea.add("session-ends-at-the-delivery-limit", func(t *T) {
		g, p, a, b := t.queue("share.delivery.count.limit=2")
		t.fill(p, digits(2))
		t.note("take: %s, release 0: %s, take: %s", a.take(p), a.mark(p, 0, 0, ackRelease), a.take(p))
		t.note("b: %s", b.poll(p))
		a.quit()
		t.note("a quits, b: %s, stored: %s", b.gather(p, 1), g.stored(p))
	})

	shareArea.add("dead-letters-without-a-topic", func(t *T) {
		g, p, a, _ := t.queue("errors.deadletterqueue.topic.name=dlq." + unique("missing"))
		t.fill(p, digits(2))
		t.note("take: %s, reject 0: %s", a.take(p), a.mark(p, 0, 0, ackReject))
		t.await("the record to be finished", func() bool { return strings.HasSuffix(g.starts(), "lag=1]") })
		t.note("stored: %s", g.stored(p))
		t.note("accept 1: %s, stored: %s", a.mark(p, 1, 1, ackAccept), g.stored(p))
	})

	shareArea.add("offsets-altered-under-an-open-session", func(t *T) {
		g, p, a, b := t.queue()
		t.fill(p, digits(4))
		t.note("take: %s, accept 0-1: %s", a.take(p), a.mark(p, 0, 1, ackAccept))
		t.note("both leave: %s %s, alter: %s", a.leave(), b.leave(), g.restart(1, p))
		t.note("accept 2: %s, then %s", a.mark(p, 2, 2, ackAccept), a.take(p))
	})

	shareArea.add("acknowledging-before-a-new-leader-has-read-the-state", func(t *T) {
		g := t.shareGroup(fromEarliest)
		old := t.topic()
		g.names[old.topic], g.topics[old.id] = "x", "x"
		a := g.sharer("a", old)
		g.settle(1, a)
		t.fill(old, digits(6))
		t.note("take: %s, accept 1 and 3: %s", a.take(old), a.acknowledge(old, ackRange(1, 1, ackAccept), ackRange(3, 3, ackAccept)))
		p := t.handToBroker2(old)
		t.adminCatchUp()
		t.note("opening: %s", a.take(p, atMost(0, wholeBatches)))
		for offset := range int64(5) {
			t.note("accept %d: %s", offset, a.mark(p, offset, offset, ackAccept))
		}
	})
}
