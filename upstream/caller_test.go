package upstream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wire"
)

// A message on the standalone stream names no call, as none does on stdio.
const (
	onItsStream = `{"method":"elicitation/create"}`
	standalone  = `{"method":"elicitation/create","standalone":true}`
	asks        = `{"elicitation":{}}`
)

func legacySite(t *testing.T, test func(t *testing.T, r *rig, s *site, ann, bob *client)) {
	bubble(t, func(t *testing.T, r *rig) {
		s := r.site(&fake{})
		test(t, r.start(servers{"s": s.entry()}), s, &client{name: "ann", capabilities: asks}, &client{name: "bob", capabilities: asks})
	})
}

func TestQuestionsGoToTheirCallerOrNobody(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, _ *site, ann, bob *client) {
		equal(t, "alone", r.callAs(ann, "s__ask", standalone), `{"by":"ann"}`)
		contains(t, r.callAs(nil, "s__ask", standalone), "refused")
		equal(t, "a ping", r.callAs(nil, "s__ask", `{"method":"ping"}`), "{}")

		_, cancel := r.begin(bob, "s__sleep", `{"after":"1h"}`)
		pass(0)
		equal(t, "on the call's own stream", r.callAs(ann, "s__ask", onItsStream), `{"by":"ann"}`)
		contains(t, r.callAs(ann, "s__ask", standalone), "refused")
		r.callAs(ann, "s__log", `{"standalone":true,"tag":"ambiguous"}`)
		r.callAs(ann, "s__log", `{"tag":"exact"}`)
		cancel()
		pass(lingerTime + time.Second)
		equal(t, "after another's cancel", r.callAs(ann, "s__ask", onItsStream), `{"by":"ann"}`)

		contains(t, ann.all(), "exact")
		equal(t, "ann heard an ambiguous log", strings.Contains(ann.all(), "ambiguous"), false)
		equal(t, "what bob heard", bob.all(), "")
		equal(t, "logs told to all", len(r.told(wire.NotifyMessage)), 0)
	})
}

func TestQuestionOfAnAbandonedCallGoesToNobodyElse(t *testing.T) {
	t.Parallel()
	for _, after := range []time.Duration{5 * time.Second, 2 * lingerTime, defaultCallTimeout - time.Second, 3 * defaultCallTimeout} {
		for _, how := range []string{"cancelled", "cancelled by a run", "cut off", "acknowledged"} {
			t.Run(fmt.Sprint(how, " ", after), func(t *testing.T) {
				legacySite(t, func(t *testing.T, r *rig, s *site, ann, bob *client) {
					var owner Caller = ann
					if how == "cancelled by a run" {
						owner = nil
					}
					_, cancel := r.begin(owner, "s__sleep", `{"after":"1h"}`)
					if pass(time.Second); how == "cut off" {
						s.hangUp()
					}
					c := r.Current().byName["s"].conn.Load()
					calls := c.inFlight(func(*call) bool { return true })
					cancel()
					if pass(0); how == "acknowledged" { // as Python's SDK does, whether or not the work has stopped
						c.receive(jsonf(`{"jsonrpc":"2.0","id":%d,"error":{"code":0,"message":"Request cancelled"}}`, calls[0].id), nil)
					}
					pass(after)
					r.callAs(bob, "s__log", `{"standalone":true}`)
					s.announce(wire.NotifyMessage, `{"level":"info"}`)
					pass(0)
					equal(t, "what they heard", ann.all()+bob.all(), "")
					equal(t, "logs told to all", len(r.told(wire.NotifyMessage)), 0)
					if owner != nil {
						equal(t, "the same client", r.callAs(ann, "s__ask", standalone), `{"by":"ann"}`)
					}
					contains(t, r.callAs(bob, "s__ask", standalone), "refused")
					equal(t, "what bob heard", bob.all(), "")
				})
			})
		}
	}
}

func TestWhatClearsAnAbandonedCall(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, s *site, ann, bob *client) {
		c := r.Current().byName["s"].conn.Load()
		abandon := func() (id int64) {
			_, cancel := r.begin(ann, "s__sleep", `{"after":"1h"}`)
			pass(0)
			id = c.inFlight(func(*call) bool { return true })[0].id
			cancel()
			pass(2 * lingerTime)
			contains(t, r.callAs(bob, "s__ask", standalone), "refused", "may still be running")
			return id
		}
		c.receive(jsonf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, abandon()), nil)
		equal(t, "after its late answer", r.callAs(bob, "s__ask", standalone), `{"by":"bob"}`)
		abandon()
		pass(defaultCallTimeout)
		equal(t, "after the time that a call gets", r.callAs(bob, "s__ask", standalone), `{"by":"bob"}`)
		equal(t, "sessions that were ended for that", s.count("DELETE"), 1)
		c = r.Current().byName["s"].conn.Load()
		abandon()
		r.SetSoleCaller(nil)
		equal(t, "in a process with one client", r.callAs(bob, "s__ask", standalone), `{"by":"bob"}`)
	})
}

func TestAbandonedCallsRestartAServerOnlyWhenThatHelpsAndCutsNothingShort(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, _ *site, ann, bob *client) {
		_, cancel := r.begin(ann, "s__sleep", `{"after":"9h"}`)
		pass(0)
		cancel()
		pass(2 * defaultCallTimeout)
		contains(t, r.callAs(&client{name: "deaf"}, "s__ask", standalone), "refused", "does not support")
		r.callAs(bob, "s__log", `{"standalone":true}`)
		equal(t, "on the call's own stream", r.callAs(bob, "s__ask", onItsStream), `{"by":"bob"}`)
		r.expect("s", Ready, 0)

		long, _ := r.begin(bob, "s__sleep", `{"after":"1m"}`)
		pass(0)
		for range 2 {
			contains(t, r.callAs(bob, "s__ask", standalone), "refused", "call again")
		}
		equal(t, "the call in flight", long(), nil)
		r.expect("s", Ready, 0)

		equal(t, "once it is idle", r.callAs(bob, "s__ask", standalone), `{"by":"bob"}`)
		r.expect("s", Ready, 1)
		contains(t, r.status("s").LastError, "abandoned")
	})
}

func TestAbandonedCallEndsWithItsProcess(t *testing.T) {
	t.Parallel()
	r, f := newRig(t), &fake{}
	r.start(servers{"s": r.process(f)})
	ann, bob := &client{name: "ann", capabilities: asks}, &client{name: "bob", capabilities: asks}
	_, cancel := r.begin(ann, "s__sleep", `{"after":"1h","deaf":true}`)
	testenv.Eventually(t, "the call", func() bool { return f.count("tools/call sleep") == 1 })
	c, pid := r.Current().byName["s"].conn.Load(), r.status("s").PID
	k := c.inFlight(func(*call) bool { return true })[0]
	cancel()
	// A process lives in real time, so the call is aged by hand.
	c.noteStray(k)
	c.take(k.id)
	c.mu.Lock()
	c.strays[0].due = time.Now()
	c.mu.Unlock()

	contains(t, r.callAs(bob, "s__ask", onItsStream), "refused")
	equal(t, "the next call", r.callAs(bob, "s__ask", onItsStream), `{"by":"bob"}`)
	equal(t, "the same process", r.status("s").PID == pid, false)
	equal(t, "calls that arrived", f.count("tools/call ask"), 2)
}

func TestAbandonedCallOfAServerWithoutSessionsOutlastsItsConn(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]bool{"idle": false, "after an outage": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				s := r.site(&fake{})
				s.shared = true
				r.start(servers{"s": s.entry()})
				ann, bob := &client{name: "ann", capabilities: asks}, &client{name: "bob", capabilities: asks}
				_, cancel := r.begin(ann, "s__sleep", `{"after":"9h"}`)
				pass(0)
				first := r.Current().byName["s"].conn.Load()
				id := first.inFlight(func(*call) bool { return true })[0].id
				cancel()
				if pass(0); outage {
					first.lose(errors.New("went away"))
				}
				pass(2 * defaultCallTimeout)
				for range 2 {
					contains(t, r.callAs(bob, "s__ask", standalone), "refused")
				}
				equal(t, "what bob heard", bob.all(), "")
				equal(t, "the same client", r.callAs(ann, "s__ask", standalone), `{"by":"ann"}`)
				equal(t, "on the call's own stream", r.callAs(bob, "s__ask", onItsStream), `{"by":"bob"}`)
				equal(t, "a new conn", r.Current().byName["s"].conn.Load() != first, outage)

				r.Current().byName["s"].conn.Load().receive(jsonf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, id), nil)
				equal(t, "after its late answer", r.callAs(bob, "s__ask", standalone), `{"by":"bob"}`)
			})
		})
	}
}

func TestProgressOfAnEarlierConnFitsNoLaterCall(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, s *site, ann, bob *client) {
		// Each call is the first of its conn. A bridge that serves all sessions with one process would go on with ann's.
		begin := func(caller Caller) (*conn, int64) {
			go r.Forward(t.Context(), wire.MethodCallTool, raw(`{"name":"s__sleep","arguments":{"after":"1m"},"_meta":{"progressToken":1}}`), caller)
			pass(0)
			c := r.Current().byName["s"].conn.Load()
			return c, c.inFlight(func(*call) bool { return true })[0].id
		}
		first, id := begin(ann)
		first.lose(errors.New("went away"))
		pass(time.Second)
		begin(bob)
		for token := range id + 1 {
			s.announce(wire.NotifyProgress, fmt.Sprintf(`{"progressToken":%d,"progress":1}`, token))
		}
		pass(0)
		equal(t, "what bob heard", bob.all(), "")
	})
}

func TestLogThatItsResultHasOvertaken(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, s *site, ann, bob *client) {
		overtaken := func(text string) {
			r.callAs(ann, "s__echo", "{}")
			s.announce(wire.NotifyMessage, fmt.Sprintf(`{"level":"info","data":%q}`, text))
			pass(0)
		}
		overtaken("alone")
		contains(t, ann.all(), "alone")
		equal(t, "logs told to all", len(r.told(wire.NotifyMessage)), 0)

		r.begin(bob, "s__sleep", `{"after":"1m"}`)
		pass(0)
		overtaken("beside another")
		equal(t, "what bob heard", bob.all(), "")
		equal(t, "a question, which holds back its result", r.callAs(bob, "s__ask", standalone), `{"by":"bob"}`)

		pass(time.Second)
		s.announce(wire.NotifyMessage, `{"level":"info","data":"later"}`)
		pass(0)
		contains(t, bob.all(), "later")
	})
}

func TestLateLogOfAModernServerIsNotToldToAll(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start(servers{"s": r.site(&fake{Modern: true}).entry()})
		r.Current().byName["s"].conn.Load().receive([]byte(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info"}}`), nil)
		equal(t, "logs told to all", len(r.told(wire.NotifyMessage)), 0)
	})
}

func TestQuestionOutlivesTheWrongCall(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, _ *site, ann, _ *client) {
		// As in the proxy, a question that rides on a call ends with it.
		short := &client{name: "ann", ask: func(context.Context) (raw, error) {
			time.Sleep(5 * time.Second)
			return nil, errors.New("the call ended")
		}}
		time.AfterFunc(time.Second, func() { r.callAs(short, "s__sleep", `{"after":"3s"}`) })
		equal(t, "answer", r.callAs(ann, "s__ask", `{"method":"elicitation/create","standalone":true,"after":"2s"}`), `{"by":"ann"}`)
	})
}

func TestSilentOrBrokenClientHarmsOnlyItsCall(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, _ *site, ann, bob *client) {
		withdrawn := make(chan bool, 1)
		ann.ask = func(ctx context.Context) (raw, error) {
			<-ctx.Done()
			withdrawn <- true
			return nil, ctx.Err()
		}
		r.begin(ann, "s__ask", onItsStream)
		pass(time.Minute)
		r.callAs(bob, "s__echo", "{}")
		r.Current().byName["s"].conn.Load().receive([]byte(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"q0"}}`), nil)
		<-withdrawn

		bob.ask = func(context.Context) (raw, error) { panic("oops") }
		contains(t, r.callAs(bob, "s__ask", onItsStream), "refused: internal error")
		r.expect("s", Ready, 0)
	})
}

func TestBetweenCalls(t *testing.T) {
	legacySite(t, func(t *testing.T, r *rig, s *site, ann, bob *client) {
		s.announce(wire.NotifyMessage, `{"level":"info","data":"idle"}`)
		pass(0)
		if told := r.told(wire.NotifyMessage); len(told) != 1 || told[0].Kind != Logged || told[0].Server != "s" {
			t.Errorf("told %v", told)
		}

		contains(t, r.callAs(nil, "s__ask", `{"method":"roots/list"}`), "refused")
		ann.capabilities = `{"roots":{}}`
		r.SetSoleCaller(ann)
		pass(0)
		equal(t, "invitations to ask again", s.count(wire.NotifyRootsChanged), 1)
		equal(t, "roots for a run", r.callAs(nil, "s__ask", `{"method":"roots/list"}`), `{"by":"ann"}`)
		contains(t, r.callAs(nil, "s__ask", `{"method":"sampling/createMessage"}`), "refused")

		r.callAs(bob, "s__ask", `{"method":"elicitation/create","elicitationId":"e1"}`)
		s.announce(wire.NotifyElicitationComplete, `{"elicitationId":"e1"}`)
		pass(0)
		contains(t, bob.all(), wire.NotifyElicitationComplete)
		equal(t, "ann heard of it", strings.Contains(ann.all(), "e1"), false)
	})
}

func TestProgressWithEqualTokens(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(servers{"s": r.process(&fake{})})
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			c := &client{name: fmt.Sprint("client", i)}
			r.send(c, wire.MethodCallTool, fmt.Sprintf(`{"name":"s__progress","arguments":{"tag":%q},"_meta":{"progressToken":"same"}}`, c.name))
			var want []string
			for n := range 3 {
				want = append(want, fmt.Sprintf(`notifications/progress {"progressToken":"same","progress":%d,"message":%q}`, n, c.name))
			}
			equal(t, "progress before the result", c.all(), strings.Join(want, "\n"))
		})
	}
	calls.Wait()
}

func TestMetaCrossesEras(t *testing.T) {
	eachEra(t, func(t *testing.T, r *rig, s *site) {
		caller := &client{modern: true, level: "info", capabilities: `{"sampling":{}}`}
		got := r.send(caller, wire.MethodCallTool, fmt.Sprintf(`{"name":"s__echo","future":1.0,"_meta":{"trace":9007199254740993,%q:%q,%q:{"sampling":{}},%q:"info"}}`,
			wire.MetaProtocolVersion, wire.Latest, wire.MetaClientCapabilities, wire.MetaLogLevel)).Get("params")
		equal(t, "name", got.Get("name").Str, "echo")
		equal(t, "unknown member", got.Get("future").Raw, "1.0")
		if !s.Modern {
			equal(t, "_meta", got.Get("_meta").Raw, `{"trace":9007199254740993}`)
			equal(t, "levels set", s.count("logging/setLevel info"), 1)
			equal(t, "plain params", r.send(&client{}, wire.MethodCallTool, `{"name":"s__echo"}`).Get("params").Raw, `{"name":"echo"}`)
			return
		}
		contains(t, got.Get("_meta").Raw, `"trace":9007199254740993`)
		caller.modern = false
		got = r.send(caller, wire.MethodCallTool, `{"name":"s__echo"}`).Get("params._meta")
		contains(t, got.Raw, `protocolVersion":"2026-07-28"`, `clientCapabilities":{"sampling":{}}`, `logLevel":"info"`, `clientInfo":{`)
	})
}

func TestInputRequired(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start(servers{"s": r.site(&fake{Modern: true}).entry()})
		const twice = `{"name":"s__input","arguments":{"rounds":2}}`
		equal(t, "for a modern caller", r.send(&client{modern: true}, wire.MethodCallTool, twice).Get("resultType").Str, wire.ResultInputRequired)

		ann := &client{name: "ann"}
		contains(t, r.send(ann, wire.MethodCallTool, twice).Raw, `"inputResponses":{"a":{"by":"ann"}}`, `"requestState":"2"`)
		equal(t, "questions", ann.all(), "elicitation/create {\"round\":0}\nelicitation/create {\"round\":1}")

		_, err := r.try("s__input", `{"rounds":1}`)
		contains(t, fmt.Sprint(err), "no client to ask")
		endless, _ := r.begin(ann, "s__input", `{"rounds":1000}`)
		contains(t, fmt.Sprint(endless()), "after 16 rounds")
	})
}
