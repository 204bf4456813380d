package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A difference is one field in which two replies disagree.
type difference struct {
	kind    string // the API and field; for an error code, both values too
	a, b    string
	at      int  // the exchange
	text    bool // only in words meant for people
	status  bool // in whether, or why, the request failed
	allowed bool
}

// An outcome is what two transcripts of one sequence show.
type outcome struct {
	a, b        transcript
	differences []difference
	compared    int    // requests
	fork        string // the free choices that differed, which ended the comparison
}

func (o outcome) find(kind string) (difference, bool) {
	if at := slices.IndexFunc(o.differences, func(d difference) bool { return d.kind == kind }); at >= 0 {
		return o.differences[at], true
	}
	return difference{}, false
}

// compare goes on for as long as the clusters can be taken to be in the same state.
func compare(a, b transcript) outcome {
	o := outcome{a: a, b: b}
	for at := range min(len(a), len(b)) {
		x, y := a[at], b[at]
		if x.api != y.api || x.sent.GetVersion() != y.sent.GetVersion() || x.request.String() != y.request.String() {
			if !slices.ContainsFunc(o.differences, func(d difference) bool { return !d.text }) {
				o.add(at, difference{kind: "the clients went different ways", a: x.heading(), b: y.heading()})
			}
			break
		}
		o.compared += count(!x.aside && !x.late)
		forked := x.choice != "" && y.choice != "" && x.choice != y.choice
		found := compareReplies(x, y, forked)
		o.add(at, found...)
		if forked && len(found) == 0 {
			o.fork = x.choice + " / " + y.choice
		}
		if forked || slices.ContainsFunc(found, func(d difference) bool { return d.mayPart(x) }) {
			break
		}
	}
	return o
}

func (o *outcome) add(at int, found ...difference) {
	for _, d := range found {
		// An allowed difference is a kind of its own, so that it hides no other in the same field.
		if reason := excuse(d.kind, o.a[:at+1]); reason != "" {
			d.kind, d.allowed = d.kind+": "+reason, true
		}
		if _, seen := o.find(d.kind); !seen {
			d.at = at
			o.differences = append(o.differences, d)
		}
	}
}

func compareReplies(x, y *exchange, forked bool) []difference {
	if x.heard == unreachable && y.heard == unreachable {
		return []difference{{kind: "both clusters are gone"}}
	}
	found := differ(x.api.Name(), "", x.reply, y.reply)
	// Other fields follow from a different error or a different choice, and say nothing new.
	failed := slices.ContainsFunc(found, func(d difference) bool { return d.status })
	if failed || forked {
		found = slices.DeleteFunc(found, func(d difference) bool { return !d.status })
	}
	if !failed && x.group != y.group {
		found = append(found, difference{kind: x.api.Name() + ": the group afterwards", a: x.group, b: y.group})
	}
	return found
}

// mayPart tells whether later differences could be mere consequences of this one.
func (d difference) mayPart(e *exchange) bool {
	name := e.api.Name()
	reads := strings.HasPrefix(name, "Describe") || strings.HasPrefix(name, "List") || slices.Contains([]kmsg.Key{
		kmsg.Fetch, kmsg.Metadata, kmsg.OffsetFetch, kmsg.FindCoordinator, kmsg.OffsetForLeaderEpoch, kmsg.ConsumerGroupDescribe,
		kmsg.ShareGroupDescribe, kmsg.ReadShareGroupStateSummary,
	}, e.api)
	refusedTwice := d.status && isError(d.a) && isError(d.b) || strings.Contains(d.kind, " with ")
	return !d.text && !refusedTwice && (!reads || e.aside)
}

func isError(value string) bool {
	return value != "NONE" && value == strings.ToUpper(value)
}

// differ compares two nodes, below a structure whose error is the one given.
func differ(path, under string, a, b *node) (found []difference) {
	if code := a.field("ErrorCode"); code != nil && code.value != "NONE" {
		under = " with " + code.value
	}
	switch {
	case a.value != b.value && !strings.Contains(path, "."):
		x, y := cmp.Or(a.value, "a reply"), cmp.Or(b.value, "a reply")
		return []difference{{kind: path + ": " + x + " / " + y, a: a.String(), b: b.String(), status: true}}
	case a.value != b.value && strings.HasSuffix(path, "ErrorCode"):
		return []difference{{kind: path + ": " + a.value + " / " + b.value, a: a.value, b: b.value, status: true}}
	case a.value != b.value:
		return []difference{{kind: path + under, a: a.String(), b: b.String(), text: slices.Contains(textFields, a.name)}}
	case len(a.children) != len(b.children):
		return []difference{{kind: path + " (length)" + under, a: a.String(), b: b.String()}}
	}
	for i, child := range a.children {
		inner := path
		if !a.list {
			inner += "." + child.name
		}
		found = append(found, differ(inner, under, child, b.children[i])...)
	}
	return found
}
