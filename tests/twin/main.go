// Twin plays the same seeded, random request sequences to two clusters, as a rule Apache Kafka
// and mootlog, and compares the replies field by field. It shrinks what differs, and prints
// each kind of difference once.
//
// A seed gives a list of steps (sequence.go). A session plays them to one cluster, as a client
// that learns ids and epochs from that cluster's replies (session.go, steps_*.go). Its transcript
// is freed of what may differ (normalise.go) and compared with the other's (compare.go).
//
// To extend it, write a step and give it a weight in an area. That changes what the area's seeds
// mean. Then run Kafka against itself, which must show no difference.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	first    = flag.String("a", "", "the reference: a program with a `serve` command, or HOST:PORT of a running cluster of one broker")
	second   = flag.String("b", "", "what to compare with it, likewise; if it equals -a, one cluster plays both parts")
	release  = flag.String("kafka-version", "", "start both programs as this release, such as 3.9")
	seeds    = flag.String("seeds", "1..100", "seeds and ranges of them, such as 1..100,250")
	onlyArea = flag.String("area", "", "play only this area: "+strings.Join(areaNames(), ", "))
	jobs     = flag.Int("jobs", 4, "how many seeds to play at once")
	limit    = flag.Duration("for", 0, "start no further seed after this long")
	shrinks  = flag.Int("shrink", 1, "how many sequences of each kind to shrink, shortest first")
	texts    = flag.Bool("texts", false, "list differences in error messages and documentation, and fail on them; otherwise they are only counted")
	onlyKind = flag.String("kind", "", "heed only the kinds of difference that match this regular expression")
	verbose  = flag.Bool("v", false, "print every difference as it is found; with one seed, its transcripts")
	settings = flag.Bool("settings", false, "print the arguments of `serve` that a running cluster needs, and exit")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *settings {
		fmt.Println(strings.Join(serveArguments(), " "))
		return
	}
	chosen, badSeeds := parseSeeds(*seeds)
	heeded, badKind := regexp.Compile(*onlyKind)
	if badSeeds != nil || badKind != nil || *first == "" || *second == "" || *jobs < 1 || len(chosenAreas()) == 0 {
		flag.Usage()
		os.Exit(2)
	}
	alike, err := run(chosen, heeded)
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if !alike {
		os.Exit(1)
	}
}

func parseSeeds(text string) (seeds []uint64, _ error) {
	for span := range strings.SplitSeq(text, ",") {
		if !strings.Contains(span, "..") {
			span += ".." + span
		}
		var from, to uint64
		if _, err := fmt.Sscanf(span, "%d..%d", &from, &to); err != nil || from > to || to-from > 1e7 {
			return nil, fmt.Errorf("%s is no range of seeds", span)
		}
		for i := range to - from + 1 {
			seeds = append(seeds, from+i)
		}
	}
	return seeds, nil
}

func run(seeds []uint64, heeded *regexp.Regexp) (alike bool, err error) {
	var clusters pair
	defer clusters.close()
	if err := clusters.open(*first, *second); err != nil {
		return false, err
	}

	// Before 4.0, the deletion of any topic also deletes every unused group, those of other sequences too.
	if clusters.versions[kmsg.DescribeGroups][1] < 6 {
		*jobs = 1
	}

	findings, began := newReport(&clusters, heeded), time.Now()
	inParallel(len(seeds), func(i int) {
		if *limit == 0 || time.Since(began) < *limit {
			findings.try(seeds[i], *verbose && len(seeds) == 1)
		}
	})
	findings.shrink()
	return findings.print(), nil
}

func inParallel(count int, do func(int)) {
	slots := make(chan struct{}, *jobs)
	var running sync.WaitGroup
	for i := range count {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			do(i)
		})
	}
	running.Wait()
}
