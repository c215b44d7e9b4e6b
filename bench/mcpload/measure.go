package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mcp-agent-proxy/internal/proc"
)

type figures struct {
	Calls      int     `json:"calls"`
	PerSecond  float64 `json:"per_s"`
	MedianUS   int64   `json:"p50_us"`
	P99US      int64   `json:"p99_us"`
	CPUPerCall float64 `json:"cpu_us_per_call"`
}

// A report is one run's figures.
type report struct {
	ReadyMS    float64 `json:"ready_ms"`
	IdleMB     float64 `json:"idle_rss_mb"`
	IdleOwnMB  float64 `json:"idle_private_mb"` // the rest is the binary, which processes share
	IdleCPUMS  float64 `json:"idle_cpu_ms"`
	ListMS     float64 `json:"list_ms"`
	Small      figures `json:"small_x1"`
	Concurrent figures `json:"small_x32"`
	Large      figures `json:"1mb_x1"`
	PeakMB     float64 `json:"peak_rss_mb"`
}

// A subject is a program to measure.
type subject struct {
	command    []string
	env        []string
	url, token string // no url: stdio
	tools      int    // how many it lists once it is ready
}

func measureCommand(mode string, args []string) error {
	flags := flag.NewFlagSet(mode, flag.ExitOnError)
	target := flags.String("url", "", "Streamable HTTP endpoint on loopback")
	token := flags.String("token", "", "bearer token")
	each := flags.Duration("for", 2*time.Second, "length of each load")
	_ = flags.Parse(args) // exits on error
	if flags.NArg() == 0 {
		return errors.New("no COMMAND given")
	}
	if (mode == "http") != (*target != "") {
		return errors.New("http needs -url, and stdio takes none")
	}
	r, err := subject{command: flags.Args(), env: os.Environ(), url: *target, token: *token}.measure(*each, 0)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// measure starts the subject, leaves it alone for idle, and then runs each load for each.
func (s subject) measure(each, idle time.Duration) (r report, err error) {
	if u, err := url.Parse(s.url); s.url != "" && (err != nil || !net.ParseIP(u.Hostname()).IsLoopback()) {
		return r, fmt.Errorf("%q is not a URL with a loopback address", s.url)
	}
	started := time.Now()
	p, err := proc.Start(proc.Spec{Command: s.command[0], Args: s.command[1:], Env: s.env})
	if err != nil {
		return r, err
	}
	defer p.Stop(2 * time.Second)
	discard := func(from io.Reader) { _, _ = io.Copy(io.Discard, from) }
	go discard(p.Stderr)
	dial := func() conn { return newHTTPConn(s.url, s.token) }
	if s.url == "" {
		c := newStdioConn(p.Stdin, p.Stdout)
		dial = func() conn { return c }
	} else {
		go discard(p.Stdout)
	}

	c, tool, err := awaitEcho(dial, s.tools)
	if err != nil {
		return r, err
	}
	r.ReadyMS = milliseconds(time.Since(started))
	time.Sleep(time.Second) // for the work that follows a start
	if idle > 0 {
		before := cpuTime(p.Pid())
		time.Sleep(idle)
		r.IdleCPUMS = milliseconds(cpuTime(p.Pid()) - before)
	}
	r.IdleMB, r.IdleOwnMB = memoryMB(p.Pid(), "VmRSS:"), memoryMB(p.Pid(), "RssAnon:")

	var lists []float64
	for range 21 {
		sent := time.Now()
		if _, err := call(c, "tools/list", `{}`); err != nil {
			return r, fmt.Errorf("tools/list: %w", err)
		}
		lists = append(lists, milliseconds(time.Since(sent)))
	}
	r.ListMS = median(lists)

	for _, l := range []struct {
		into          *figures
		size, callers int
	}{{&r.Small, 100, 1}, {&r.Concurrent, 100, 32}, {&r.Large, 1 << 20, 1}} {
		if *l.into, err = load(c, p.Pid(), tool, l.size, l.callers, each); err != nil {
			return r, fmt.Errorf("%d callers of %d bytes: %w", l.callers, l.size, err)
		}
	}
	r.PeakMB = memoryMB(p.Pid(), "VmHWM:")
	return r, nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// awaitEcho connects, and lists tools until the echo tool is among them, and there are at least count.
func awaitEcho(dial func() conn, count int) (c conn, tool string, err error) {
	for deadline := time.Now().Add(callTimeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if c == nil {
			c = dial()
			if _, err = call(c, "initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"mcpload","version":"1"}}`); err != nil {
				c = nil
				continue
			}
			if _, err = c.send(0, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)); err != nil {
				return nil, "", err
			}
		}
		var reply []byte
		if reply, err = call(c, "tools/list", `{}`); err != nil {
			continue
		}
		var list struct {
			Result struct{ Tools []struct{ Name string } }
		}
		if err = json.Unmarshal(reply, &list); err != nil || len(list.Result.Tools) < count {
			continue
		}
		for _, t := range list.Result.Tools {
			if strings.HasSuffix(t.Name, "echo") {
				return c, t.Name, nil
			}
		}
	}
	return nil, "", fmt.Errorf("no echo tool was listed (last error: %v)", err)
}

// load keeps callers calls in flight for d. Each caller's first reply is
// decoded and compared whole; later ones must carry their own tag and be long enough.
func load(c conn, pid int, tool string, size, callers int, d time.Duration) (figures, error) {
	var (
		mu        sync.Mutex
		latencies []time.Duration
		failure   error
		running   sync.WaitGroup
	)
	cpu, start := cpuTime(pid), time.Now()
	for caller := range callers {
		running.Go(func() {
			var mine []time.Duration
			var err error
			for n := 0; err == nil && time.Since(start) < d; n++ {
				tag := fmt.Sprintf("tag-%d-%d-", caller, n)
				sent := time.Now()
				var reply []byte
				reply, err = call(c, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"tag":%q,"size":%d}}`, tool, tag, size))
				mine = append(mine, time.Since(sent))
				if err == nil && (len(reply) < size || !bytes.Contains(reply, []byte(tag)) || n == 0 && text(reply) != tag+payload(size)) {
					err = fmt.Errorf("wrong reply of %d bytes: %.200s", len(reply), reply)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, mine...)
			if err != nil {
				failure = err
			}
		})
	}
	running.Wait()
	if failure != nil {
		return figures{}, failure
	}
	slices.Sort(latencies)
	n := len(latencies)
	return figures{
		Calls:      n,
		PerSecond:  math.Round(float64(n) / time.Since(start).Seconds()),
		MedianUS:   latencies[n/2].Microseconds(),
		P99US:      latencies[n*99/100].Microseconds(),
		CPUPerCall: math.Round(float64((cpuTime(pid) - cpu).Microseconds()) / float64(n)),
	}, nil
}

func text(reply []byte) string {
	var r struct {
		Result struct{ Content []struct{ Text string } }
	}
	if json.Unmarshal(reply, &r) != nil || len(r.Result.Content) == 0 {
		return ""
	}
	return r.Result.Content[0].Text
}

func cpuTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

func memoryMB(pid int, key string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), key)
	var kb int
	_, _ = fmt.Sscan(rest, &kb) // zero where there is no /proc
	return math.Round(float64(kb)/102.4) / 10
}
