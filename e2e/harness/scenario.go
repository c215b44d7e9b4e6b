package harness

import "testing"

// Scenario prepares the product for a test of agents or workflows. Such tests
// start here, and then use Connect or Run, so that this function alone decides
// where their runs are stored and driven.
func Scenario(t testing.TB, config M) *Setup {
	t.Helper()
	if config == nil {
		config = M{}
	}
	return New(t, config)
}
