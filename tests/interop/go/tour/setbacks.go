package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
)

// excuses tells the setbacks that franz-go brings on itself from those that the cluster caused.
//
// franz-go gives up a request if it picks a dead broker twice running while it looks for the coordinator, against Kafka
// too. If that was a heartbeat, the member loses its partitions, and repeats and refused commits follow.
type excuses struct{ hasLostSession atomic.Bool }

var setbacks excuses

// OnGroupManageError makes it a hook of the client.
func (e *excuses) OnGroupManageError(err error) {
	if errors.Is(err, syscall.ECONNREFUSED) {
		e.hasLostSession.Store(true)
	}
}

func (e *excuses) cover(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || e.hasLostSession.Load()
}

// recovered says whether there is an error. Kafka allows it, but the tour's own faults must cause nothing of the kind.
func recovered(err error) bool {
	if err != nil && !setbacks.cover(err) {
		fmt.Println("recovered:", err)
	}
	return err != nil
}
