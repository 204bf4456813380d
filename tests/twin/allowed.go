package main

import "regexp"

// An allowance is a difference that stays on purpose. Each has a row in docs/compatibility.md.
type allowance struct {
	reason string
	kind   *regexp.Regexp
	// when narrows it further, if set. It gets the reference's exchanges up to the one that differs.
	when func(t transcript) bool
}

// allowed holds those that a sequence can reach. The table's other rows need a second broker, a fault, the
// first FindCoordinator (which warmUp makes), or a request that no step sends.
var allowed = []allowance{
	{reason: "mootlog has no real path or volume", kind: regexp.MustCompile(`^DescribeLogDirs\.Dirs\.(Dir|TotalBytes|UsableBytes)$`)},
}

// excuse returns why a difference in the last of these exchanges is allowed, or nothing.
func excuse(kind string, t transcript) string {
	for _, entry := range allowed {
		if entry.kind.MatchString(kind) && (entry.when == nil || entry.when(t)) {
			return entry.reason
		}
	}
	return ""
}

func (t transcript) last() *exchange {
	return t[len(t)-1]
}
