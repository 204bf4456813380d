package cost

import (
	"fmt"
	"testing"
	"time"

	"mootlogtest"
)

func TestCost(t *testing.T) {
	for range 100 {
		began := time.Now()
		t.Run("one", func(t *testing.T) { mootlogtest.Start(t, mootlogtest.Topics("orders")) })
		fmt.Println("took", time.Since(began).Seconds()*1000)
	}
}
