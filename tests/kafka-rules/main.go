// Command kafka-rules stages, on a real Kafka cluster, each story in which one of Kafka's rules seems unsafe.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// A story returns what it saw, and whether that is the harm that it looks for.
type story struct {
	rule string
	play func(*cluster) (seen string, harmed bool)
}

var stories = []story{
	{"compacted-epoch-start", compactedEpochStart},
	{"early-log-start", earlyLogStart},
	{"forgotten-isr-change", forgottenISRChange},
	{"missed-leader-epoch", missedLeaderEpoch},
	{"aborted-metadata", abortedMetadata},
	{"late-marker-v1", func(c *cluster) (string, bool) { return lateMarker(c, 1) }},
	{"late-marker-v2", func(c *cluster) (string, bool) { return lateMarker(c, 2) }},
	{"uncommitted-decision", uncommittedDecision},
	{"forgotten-step", forgottenStep},
	{"recreated-topic-offsets", recreatedTopicOffsets},
	{"replaced-producer-id", replacedProducerID},
}

// A stall is a step of a story that did not happen, so that the story shows nothing either way.
type stall string

func giveUp(format string, args ...any) {
	panic(stall(fmt.Sprintf(format, args...)))
}

func await(what string, holds func() bool) {
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			giveUp("waited in vain for %s", what)
		}
	}
}

// tell plays a story, prints its outcome, and says whether it got to its end.
func (s story) tell(c *cluster) (ended bool) {
	defer func() {
		c.network.heal()
		switch why := recover().(type) {
		case nil:
		case stall:
			fmt.Printf("%s: did not get to its end: %s\n", s.rule, why)
		default:
			panic(why)
		}
	}()
	await("three live brokers", func() bool { return c.liveBrokers() == 3 })
	seen, harmed := s.play(c)
	fmt.Printf("%s: %s: %s\n", s.rule, map[bool]string{true: "REPRODUCED", false: "no harm"}[harmed], seen)
	return true
}

func run(classpath string, rules []string) (status int) {
	c, err := startCluster(classpath)
	if err != nil {
		log.Print(err)
		return 2
	}
	defer c.stop()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		c.stop()
		os.Exit(130)
	}()
	for _, s := range stories {
		if (len(rules) == 0 || slices.Contains(rules, s.rule)) && !s.tell(c) {
			status = 1
		}
	}
	fmt.Println("Kafka's logs and data are in", c.directory)
	return status
}

func main() {
	classpath := flag.String("classpath", "", "Kafka's jars")
	flag.Parse()
	for _, rule := range flag.Args() {
		if !slices.ContainsFunc(stories, func(s story) bool { return s.rule == rule }) {
			log.Fatalf("there is no rule %q; docs/kafka-rules.md lists them", rule)
		}
	}
	os.Exit(run(*classpath, flag.Args()))
}
