package acp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/internal/agent/acp"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
)

func TestNothingOutlivesTheRun(t *testing.T) {
	t.Parallel()
	for order, want := range map[string]task.Status{
		"!wait": task.Cancelled, "!hang": task.Cancelled, "!call docs__slow {}": task.Cancelled,
		"!crash": task.Failed, "!say": task.Completed,
	} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			deadline := time.Now().Add(testenv.Patience)
			listener.SetDeadline(deadline)

			h := newHost(t, "!say So far.", "!spawn "+listener.Addr().String(), order)
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			ended := make(chan task.Completion, 1)
			go func() { ended <- acp.Run(ctx, h.External) }()
			var processes []net.Conn // the agent and its child
			for range 2 {
				conn, err := listener.Accept()
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				processes = append(processes, conn)
			}
			if strings.HasPrefix(order, "!call") {
				<-h.called
			}
			if want == task.Cancelled {
				cancel(errors.New("time is up"))
			}
			if end := <-ended; end.Status != want || !strings.HasPrefix(end.Text, "So far.") || want == task.Cancelled && end.Error != "time is up" {
				t.Errorf("got %+v, want %s with the work so far", end, want)
			}
			for _, conn := range processes {
				conn.SetDeadline(deadline)
				if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
					t.Error("a process is still alive")
				}
			}
		})
	}
}
