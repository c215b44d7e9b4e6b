// Package e2e holds black-box tests of the built binary against real servers
// and clients. Package harness starts them; only the model is scripted.
package e2e
