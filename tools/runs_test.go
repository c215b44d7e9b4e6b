package tools

import (
	"encoding/json"
	"testing"
	"time"
)

func TestWaitCountsFromArrival(t *testing.T) {
	for args, want := range map[string]time.Duration{
		`{}`: 45 * time.Second, `{"wait_secs":null}`: 45 * time.Second, `{"wait_secs":0}`: 0,
		`{"waitSecs":1.5}`: 1500 * time.Millisecond, `{"wait_secs":1e300}`: 7 * 24 * time.Hour,
	} {
		c := &call{arrived: time.Unix(1, 0)}
		if err := c.args.read(json.RawMessage(args)); err != nil {
			t.Fatal(err)
		}
		if got := c.deadline().Sub(c.arrived); got != want || c.args.finish() != nil {
			t.Errorf("%s waits %v, want %v (%v)", args, got, want, c.args.finish())
		}
	}
}
