package mootlogtest

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A Cluster is a running cluster.
//
// If the cluster refuses a command, the method ends the test with the server's sentence, as t.Fatal does. So call them
// from the goroutine of the test that started it, and use [Cluster.TryCtl] in others.
type Cluster struct {
	t       testing.TB
	process *process
}

// Bootstrap is the brokers' addresses with commas between them, for a client's bootstrap.servers.
func (c *Cluster) Bootstrap() string { return c.process.ready.Bootstrap }

// Brokers is the same as a list.
func (c *Cluster) Brokers() []string { return strings.Split(c.Bootstrap(), ",") }

// Control is the URL of the control endpoint, which shows the live timeline in a browser.
func (c *Cluster) Control() string { return c.process.ready.Control }

// Ctl carries out any command of mootlog ctl, given as one line or as its words, and returns its JSON.
func (c *Cluster) Ctl(words ...string) json.RawMessage {
	c.t.Helper()
	reply, err := c.TryCtl(words...)
	c.check(err)
	return reply
}

// TryCtl is [Cluster.Ctl], but returns the error. Any goroutine may call it.
func (c *Cluster) TryCtl(words ...string) (json.RawMessage, error) { return c.process.command(words) }

// Kill crashes a node.
func (c *Cluster) Kill(node int) { c.t.Helper(); c.Ctl("kill", strconv.Itoa(node)) }

// KillLeader crashes a partition's leader, and returns its id.
func (c *Cluster) KillLeader(topic string, partition int) int {
	c.t.Helper()
	leader := c.Leader(topic, partition)
	c.Kill(leader)
	return leader
}

// Stop shuts a node down in a controlled way.
func (c *Cluster) Stop(node int) { c.t.Helper(); c.Ctl("stop", strconv.Itoa(node)) }

// Start starts a node that is down.
func (c *Cluster) Start(node int) { c.t.Helper(); c.Ctl("start", strconv.Itoa(node)) }

// Pause freezes a node.
func (c *Cluster) Pause(node int) { c.t.Helper(); c.Ctl("pause", strconv.Itoa(node)) }

// Resume lets a paused node carry on.
func (c *Cluster) Resume(node int) { c.t.Helper(); c.Ctl("resume", strconv.Itoa(node)) }

// Isolate cuts a node off from the others. Clients still reach it.
func (c *Cluster) Isolate(node int) { c.t.Helper(); c.Ctl("isolate", strconv.Itoa(node)) }

// Heal ends every cut, isolation and delay.
func (c *Cluster) Heal() { c.t.Helper(); c.Ctl("heal") }

// Rule mistreats requests, as in "lose-reply api=Produce times=1", and returns the rule's id.
func (c *Cluster) Rule(rule string) int {
	c.t.Helper()
	var reply struct{ ID int }
	c.check(json.Unmarshal(c.Ctl("rule "+rule), &reply))
	return reply.ID
}

// Settle moves the cluster's clock on until elections and ISR changes have finished.
func (c *Cluster) Settle() { c.t.Helper(); c.Ctl("settle") }

// Advance moves the cluster's clock on, firing every timer on the way.
func (c *Cluster) Advance(by time.Duration) { c.t.Helper(); c.Ctl("advance", millis(by)) }

// WaitRecords waits until the topic has at least this many records.
func (c *Cluster) WaitRecords(topic string, count int, timeout time.Duration) {
	c.t.Helper()
	c.Ctl("wait", "records", topic, strconv.Itoa(count), "within="+millis(timeout))
}

// WaitCaughtUp waits until the group has committed past every record of the topic.
func (c *Cluster) WaitCaughtUp(group, topic string, timeout time.Duration) {
	c.t.Helper()
	c.Ctl("wait", "caught-up", group, topic, "within="+millis(timeout))
}

// WaitMembers waits until the group has exactly this many members, and is not rebalancing.
func (c *Cluster) WaitMembers(group string, count int, timeout time.Duration) {
	c.t.Helper()
	c.Ctl("wait", "members", group, strconv.Itoa(count), "within="+millis(timeout))
}

// CreateTopic creates a topic, which is like "orders" or "orders:PARTITIONS:REPLICAS". Each setting is like "KEY=VALUE".
func (c *Cluster) CreateTopic(topic string, settings ...string) {
	c.t.Helper()
	c.Ctl(append([]string{"create-topic", topic}, settings...)...)
}

// Leader is the id of a partition's leader, or -1 if it has none.
func (c *Cluster) Leader(topic string, partition int) int {
	c.t.Helper()
	var reply struct{ Leader int }
	c.check(json.Unmarshal(c.Ctl("partition", fmt.Sprintf("%s-%d", topic, partition)), &reply))
	return reply.Leader
}

// A Verdict is what the brokers' evidence proves about the clients.
type Verdict struct {
	// Outcome is "clean", "findings", "unknown" or "untested".
	Outcome  string
	Findings []Finding
	Text     string
}

// A Finding is something that a client lost, doubled or skipped.
type Finding struct {
	Kind       string
	ClientID   string `json:"client_id"`
	Count      int64
	Evidence   string
	Prevention string
}

// Verdict says what the clients have lost, doubled or skipped so far. After a fault, call [Cluster.Settle] first.
func (c *Cluster) Verdict() (verdict Verdict) {
	c.t.Helper()
	c.check(c.process.ask(map[string]any{"do": "verdict"}, &verdict))
	return verdict
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("mootlog: %v", err)
	}
}

func millis(span time.Duration) string { return fmt.Sprintf("%dms", span.Milliseconds()) }
