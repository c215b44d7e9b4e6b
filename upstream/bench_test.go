package upstream

import (
	"fmt"
	"testing"
)

// BenchmarkCall shows the fleet's share of a call by its allocations, which must not depend on the number of servers.
func BenchmarkCall(b *testing.B) {
	for _, count := range []int{1, 50} {
		b.Run(fmt.Sprint("servers=", count), func(b *testing.B) {
			r, entries := newRig(b), servers{}
			var names []string
			for i := range 100 {
				names = append(names, fmt.Sprint("tool", i))
			}
			for i := range count {
				entries[fmt.Sprint("s", i)] = r.process(&fake{Tools: plainTools(names...), Serial: true})
			}
			r.start(entries)
			params, caller := raw(`{"name":"s0__tool7","arguments":{"text":"hello"}}`), &user{name: "ann"}
			tool, _ := r.Current().Tool("s0__tool7")
			b.ReportAllocs()
			for b.Loop() {
				if _, err := r.CallOrTask(b.Context(), tool, params, caller, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
