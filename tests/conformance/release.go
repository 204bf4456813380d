package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// varies begins the one line of a case that a release does not answer the same way twice, which is then left out.
const varies = "varies: "

// ofRelease marks an area that only this release of Kafka can answer, so that it runs only with -kafka-version.
func (a *area) ofRelease(release string) *area {
	a.release = release
	return a
}

// usualAnswers is the file of the area's own release, which is 4.1 unless it names another.
func (a *area) usualAnswers() string {
	return filepath.Join(*answerDir, a.name+".txt")
}

// otherAnswers is the file of what the chosen release answers differently, or "" if that is the area's own.
func (a *area) otherAnswers() string {
	if a.release == *release {
		return ""
	}
	return filepath.Join(*answerDir, *release, a.name+".txt")
}

// suitsRelease says whether the area has answers from the chosen release, or is about to.
func (a *area) suitsRelease() bool {
	if a.release == *release {
		return true
	}
	_, err := os.Stat(a.otherAnswers())
	return a.release == "" && (err == nil || *record)
}

// recorded returns what the chosen release answered.
func (a *area) recorded() answers {
	all := readAnswers(a.usualAnswers())
	if other := a.otherAnswers(); other != "" {
		maps.Copy(all, readAnswers(other))
	}
	return all
}

// steady leaves out the cases whose answer varies.
func (a *area) steady(names []string) []string {
	recorded := a.recorded()
	return slices.DeleteFunc(names, func(name string) bool {
		return len(recorded[name]) == 1 && strings.HasPrefix(recorded[name][0], varies)
	})
}

// keep stores what was heard. Under another release a case may give up, at a version that the release lacks.
func (a *area) keep(heard answers) {
	path, usual := a.usualAnswers(), answers{}
	if other := a.otherAnswers(); other != "" {
		path, usual = other, readAnswers(path)
	}
	kept := readAnswers(path)
	for name, lines := range heard {
		if !gaveUp(lines) || usual[name] != nil {
			kept[name] = lines
		}
	}
	maps.DeleteFunc(kept, func(name string, lines []string) bool {
		return a.cases[name] == nil || slices.Equal(lines, usual[name])
	})
	kept.write(path)
}

// fitToRelease lowers a request that is too new for the chosen release, unless it is too new for Kafka 3.9 too.
// The steps ask at 3.9's versions, so most cases would otherwise end at their first.
func fitToRelease(request kmsg.Request) {
	versions := kversion.FromString(*release)
	if versions == nil || request.Key() == kmsg.AddPartitionsToTxn.Int16() { // its later versions are another request
		return
	}
	newest, has := versions.LookupMaxKeyVersion(request.Key())
	usual, _ := kversion.V3_9_0().LookupMaxKeyVersion(request.Key())
	if has && newest < request.GetVersion() && request.GetVersion() <= usual {
		request.SetVersion(newest)
	}
}
