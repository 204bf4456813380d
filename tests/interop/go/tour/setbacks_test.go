package main

import (
	"fmt"
	"io"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOnlyARefusedConnectionExcusesWhatFollowsALostSession(t *testing.T) {
	refused := fmt.Errorf("unable to dial: %w", syscall.ECONNREFUSED)
	for _, cause := range []error{refused, io.EOF, kerr.UnknownMemberID} {
		var it excuses
		it.OnGroupManageError(cause)
		if isCovered := it.cover(kerr.IllegalGeneration); isCovered != (cause == refused) {
			t.Errorf("after %v, a refused commit is excused: %v", cause, isCovered)
		}
	}
}
