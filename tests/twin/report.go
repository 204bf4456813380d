package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"regexp"
	"slices"
	"sync"
)

// A report gathers the differences of many seeds by kind.
type report struct {
	clusters  *pair
	heeded    *regexp.Regexp
	mutex     sync.Mutex
	kinds     map[string]*kind
	areas     map[string]*tally
	total     tally
	faultless tally
}

type tally struct {
	sequences, requests, differing, inTextOnly, forked, unsteady int
}

type kind struct {
	name      string
	sequences int
	faultless int       // those of them in which no step slips
	examples  []example // the shortest ones, shortest first
}

func newReport(clusters *pair, heeded *regexp.Regexp) *report {
	r := &report{clusters: clusters, heeded: heeded, kinds: map[string]*kind{}, areas: map[string]*tally{}}
	for _, name := range areaNames() {
		r.areas[name] = &tally{}
	}
	return r
}

// try plays a seed. A new kind of difference counts only if a second play shows it too, because Kafka
// has races: it words the refusal of an old Produce after whichever request was verified along with it.
func (r *report) try(seed uint64, show bool) {
	area, steps := sequence(seed)
	o := r.clusters.play(steps)
	if show {
		fmt.Print("a:\n", o.a.story(len(o.a)), "b:\n", o.b.story(len(o.b)))
	}
	faultless := steps[1].slipRate == 0
	again := sync.OnceValue(func() outcome { return r.clusters.play(steps) })
	var steady []example
	unsteady := false
	for _, d := range o.differences {
		if !r.heeded.MatchString(d.kind) {
			continue
		}
		e, _ := example{seed: seed, area: area, difference: d}.showing(steps, o)
		confirmed, remark := d.text || r.knows(d.kind), ""
		if !confirmed {
			_, confirmed = again().find(d.kind)
		}
		if confirmed {
			steady = append(steady, e)
		} else {
			unsteady, remark = true, " (only once)"
		}
		if *verbose && (*texts || !d.text) && !d.allowed {
			log.Printf("seed %d: %s%s\n  (%s, slip rate %v)\n%s", seed, d.kind, remark, area, steps[1].slipRate, e.disagreement())
		}
	}
	if *verbose && o.fork != "" {
		log.Printf("seed %d: a free choice\n  %s", seed, o.fork)
	}
	r.add(area, faultless, o, steady, unsteady)
}

func (r *report) knows(name string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.kinds[name] != nil
}

func (r *report) add(area string, faultless bool, o outcome, examples []example, unsteady bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	inFields, inText := false, false
	for _, e := range examples {
		name := e.difference.kind
		r.kinds[name] = cmp.Or(r.kinds[name], &kind{name: name})
		r.kinds[name].sequences++
		r.kinds[name].faultless += count(faultless)
		r.kinds[name].keep(append(r.kinds[name].examples, e))
		if !e.difference.allowed {
			inFields, inText = inFields || !e.difference.text, inText || e.difference.text
		}
	}
	tallies := []*tally{&r.total, r.areas[area]}
	if faultless {
		tallies = append(tallies, &r.faultless)
	}
	for _, t := range tallies {
		t.sequences++
		t.requests += o.compared
		t.differing += count(inFields)
		t.inTextOnly += count(inText && !inFields)
		t.forked += count(o.fork != "")
		t.unsteady += count(unsteady)
	}
}

func count(happened bool) int {
	if happened {
		return 1
	}
	return 0
}

func (k *kind) keep(examples []example) {
	slices.SortFunc(examples, func(a, b example) int { return cmp.Or(len(a.steps)-len(b.steps), cmp.Compare(a.seed, b.seed)) })
	k.examples = examples[:min(len(examples), max(*shrinks, 1))]
}

func (k *kind) inText() bool {
	return k.examples[0].difference.text
}

// shrink leaves out differences of text, which one request explains.
func (r *report) shrink() {
	kinds := slices.Collect(maps.Values(r.kinds))
	inParallel(len(kinds), func(i int) {
		if k := kinds[i]; *shrinks > 0 && !k.inText() && !k.examples[0].difference.allowed {
			k.keep(each(k.examples, func(e example) example { return e.shrunk(r.clusters) }))
		}
	})
}

// print tells whether the clusters were alike.
func (r *report) print() bool {
	kinds := slices.SortedFunc(maps.Values(r.kinds), func(a, b *kind) int {
		return cmp.Or(count(b.inText())-count(a.inText()), cmp.Compare(a.name, b.name))
	})
	inFields, inText := 0, 0
	for _, k := range kinds {
		e := k.examples[0]
		where := fmt.Sprintf("in %d sequences (%d without slips), such as -area %s -seeds %d", k.sequences, k.faultless, e.area, e.seed)
		switch {
		case e.difference.allowed:
			fmt.Printf("allowed: %s\n  %s\n\n", k.name, where)
		case k.inText():
			inText++
			if *texts {
				fmt.Printf("text: %s\n  %s\n  a: %s\n  b: %s\n\n", k.name, where, clip(e.difference.a), clip(e.difference.b))
			}
		default:
			inFields++
			fmt.Printf("differs: %s\n  %s\n%s%s\n", k.name, where, e.outcome.a.story(e.difference.at), e.disagreement())
		}
	}
	for _, a := range chosenAreas() {
		t := r.areas[a.name]
		fmt.Printf("%s: %s, %d ended at a free choice, %d differed only once\n", a.name, t, t.forked, t.unsteady)
	}
	fmt.Printf("without slips: %s\n", &r.faultless)
	fmt.Printf("%s, %d kinds (and %d of text)\n", &r.total, inFields, inText)
	return inFields == 0 && (inText == 0 || !*texts)
}

func (t *tally) String() string {
	return fmt.Sprintf("%d sequences, %d requests, %d differ (and %d in text only)", t.sequences, t.requests, t.differing, t.inTextOnly)
}
