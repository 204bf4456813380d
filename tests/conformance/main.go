// The probe asks a cluster questions over the Kafka protocol and compares what it hears with
// the answers that Apache Kafka gave. It uses raw connections and pinned API versions, so
// no client retry can hide a wrong answer.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	with      = flag.String("with", "", "program whose `serve` starts a cluster for each area, and whose `ctl` breaks it")
	bootstrap = flag.String("bootstrap", "", "use this running cluster of three brokers, ids 1 to 3, instead of starting one")
	control   = flag.String("control", "", "control URL of the running cluster, for cases that stop brokers")
	release   = flag.String("kafka-version", "", "start the clusters as this release, such as 3.9, and run the areas that have its answers")
	only      = flag.String("run", "", "run only the cases whose area/name matches this regular expression")
	answerDir = flag.String("answers", "answers", "folder of recorded answers")
	record    = flag.Bool("record", false, "write what is heard to the answers folder instead of comparing")
	verbose   = flag.Bool("v", false, "print every case's transcript")
	apart     = flag.Bool("side-by-side", false, "give each case that breaks brokers a cluster of its own, and run them all at once")
	onDisk    = flag.Bool("on-disk", false, "start each cluster with a temporary --data-dir")
	settings  = flag.Bool("settings", false, "print each area's broker settings and exit")
)

// An area is a set of cases that share one cluster.
type area struct {
	name     string
	settings []string        // broker settings, KEY=VALUE
	prepare  func() []string // makes further settings, only if the area runs
	release  string          // the only release that can answer, if that is not 4.1
	serial   bool            // the cases break the cluster, so they take turns
	cases    map[string]func(*T)
}

var areas []*area

func newArea(name string, settings ...string) *area {
	a := &area{name: name, settings: settings, cases: map[string]func(*T){}}
	areas = append(areas, a)
	return a
}

func (a *area) oneAtATime() *area {
	a.serial = true
	return a
}

func (a *area) add(name string, run func(*T)) {
	if a.cases[name] != nil {
		log.Fatalf("two cases are named %s/%s", a.name, name)
	}
	a.cases[name] = run
}

func (a *area) selected(filter *regexp.Regexp) []string {
	return a.steady(slices.DeleteFunc(slices.Sorted(maps.Keys(a.cases)), func(name string) bool {
		return !a.suitsRelease() || !filter.MatchString(a.name+"/"+name)
	}))
}

// ask runs the named cases and returns their transcripts.
func (a *area) ask(names []string) answers {
	if a.ownClusters() {
		return gather(names, len(names), func(name string) []string {
			own := openCluster(a.settings)
			defer own.close()
			return runCase(own, a.cases[name])
		})
	}
	common := openCluster(a.allSettings())
	defer common.close()
	atOnce := 4
	if a.serial {
		atOnce = 1
	}
	return gather(names, atOnce, func(name string) []string { return runCase(common, a.cases[name]) })
}

func (a *area) preparedBy(prepare func() []string) *area {
	a.prepare = prepare
	return a
}

func (a *area) allSettings() []string {
	if a.prepare == nil {
		return a.settings
	}
	return slices.Concat(a.settings, a.prepare())
}

// atExit holds what must be tidied away when every area has run.
var atExit []func()

func (a *area) ownClusters() bool {
	return a.serial && *apart && *bootstrap == ""
}

func gather(names []string, atOnce int, run func(name string) []string) answers {
	slots := make(chan struct{}, atOnce)
	heard := answers{}
	var mutex sync.Mutex
	var running sync.WaitGroup
	for _, name := range names {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			lines := run(name)
			mutex.Lock()
			defer mutex.Unlock()
			heard[name] = lines
		})
	}
	running.Wait()
	return heard
}

// askAll runs the selected cases and returns how many there were, and how many agree with the record.
func askAll(filter *regexp.Regexp) (passed, total int) {
	var mutex sync.Mutex
	var waiting sync.WaitGroup
	askArea := func(a *area) {
		names := a.selected(filter)
		heard := a.ask(names)
		mutex.Lock()
		defer mutex.Unlock()
		alike := judge(a, heard)
		fmt.Printf("%s: %d of %d as Kafka\n", a.name, alike, len(names))
		passed, total = passed+alike, total+len(names)
	}
	// Cases that break brokers mostly wait for sessions to end, so the other areas run meanwhile.
	for _, a := range areas {
		if a.ownClusters() {
			waiting.Go(func() { askArea(a) })
		}
	}
	for _, a := range areas {
		if !a.ownClusters() {
			askArea(a)
		}
	}
	waiting.Wait()
	return passed, total
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *release == "4.1" {
		*release = ""
	}
	filter, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	areas = slices.DeleteFunc(areas, func(a *area) bool { return len(a.selected(filter)) == 0 })
	slices.SortFunc(areas, func(a, b *area) int { return strings.Compare(a.name, b.name) })
	if len(areas) == 0 {
		log.Fatalf("no case matches %q", *only)
	}
	if *settings {
		for _, a := range areas {
			fmt.Println(a.name, strings.Join(a.settings, " "))
		}
		return
	}
	passed, total := askAll(filter)
	for _, tidy := range atExit {
		tidy()
	}
	fmt.Printf("%d passed, %d failed\n", passed, total-passed)
	if passed < total {
		os.Exit(1)
	}
}
