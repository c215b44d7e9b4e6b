package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"mcp-agent-proxy/bench/stats"
)

// A report is one run's figures.
type report struct {
	ReadyMS    float64 `json:"ready_ms"`
	IdleMB     float64 `json:"idle_private_mb"`
	IdleCPUMS  float64 `json:"idle_cpu_ms"`
	ListMS     float64 `json:"list_ms"`
	Small      figures `json:"small_x1"`
	Concurrent figures `json:"small_x32"`
	Large      figures `json:"large_x1"`
	PeakMB     float64 `json:"peak_private_mb"` // the highest reading, of one after each turn
}

func measureCommand(mode string, args []string) error {
	flags := flag.NewFlagSet(mode, flag.ExitOnError)
	target := flags.String("url", "", "Streamable HTTP endpoint on loopback")
	token := flags.String("token", "", "bearer token")
	plan := addPlanFlags(flags, 2*time.Second)
	_ = flags.Parse(args) // exits on error
	if flags.NArg() == 0 {
		return errors.New("no COMMAND given")
	}
	if (mode == "http") != (*target != "") {
		return errors.New("http needs -url, and stdio takes none")
	}
	reports, err := measure([]subject{{name: flags.Arg(0), command: flags.Args(), env: os.Environ(), url: *target, token: *token}}, *plan, 0)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(reports[0])
}

// A plan is what the loads are.
type plan struct {
	length time.Duration // of each, for each subject
	large  payload
	upload bool // the large payload is in the request
}

func addPlanFlags(flags *flag.FlagSet, length time.Duration) *plan {
	var p plan
	flags.DurationVar(&p.length, "for", length, "length of each load")
	flags.IntVar(&p.large.Size, "size", 1<<20, "bytes of the large result")
	flags.Func("shape", "what the large result holds: json, image, prose or rows (default: source code)", func(shape string) error {
		p.large.Shape = shape
		return p.large.check()
	})
	flags.BoolVar(&p.upload, "upload", false, "send the large text as an argument, and get a small result")
	return &p
}

// turnLength is how long one subject is loaded before the next has its turn. A machine's
// speed drifts within seconds, so only short turns give all subjects the same conditions.
const turnLength = 100 * time.Millisecond

// measure starts the subjects and leaves them alone for idleTime. Then it runs
// each load on the subjects in turns, until every subject has had it for its length.
func measure(subjects []subject, p plan, idleTime time.Duration) ([]report, error) {
	var all []*running
	for _, s := range subjects {
		r, err := s.start()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		defer r.stop()
		all = append(all, r)
		time.Sleep(300 * time.Millisecond) // the work that follows a start must not slow the next
	}
	time.Sleep(time.Second)

	reports := make([]report, len(all))
	before := make([]time.Duration, len(all))
	for i, r := range all {
		before[i] = stats.CPUTime(r.process.Pid())
	}
	time.Sleep(idleTime)
	for i, r := range all {
		pid := r.process.Pid()
		reports[i] = report{
			ReadyMS:   milliseconds(r.ready),
			IdleCPUMS: milliseconds(stats.CPUTime(pid) - before[i]),
			IdleMB:    privateMB(pid),
		}
	}

	small, large := payload{Size: 100}, p.large
	if p.upload {
		large = large.asUpload()
	}
	for _, l := range []struct {
		into    func(*report) *figures
		payload payload
		callers int
	}{
		{func(r *report) *figures { return &r.Small }, small, 1},
		{func(r *report) *figures { return &r.Concurrent }, small, 32},
		{func(r *report) *figures { return &r.Large }, large, 1},
	} {
		results := make([]samples, len(all))
		for range max(1, int(p.length/turnLength)) {
			for i, r := range all {
				if err := r.load(&results[i], l.payload, l.callers); err != nil {
					return nil, fmt.Errorf("%s, %d callers of %d bytes: %w", r.name, l.callers, l.payload.Size, err)
				}
				reports[i].PeakMB = max(reports[i].PeakMB, privateMB(r.process.Pid()))
			}
		}
		for i := range all {
			*l.into(&reports[i]) = results[i].figures()
		}
	}

	for i, r := range all {
		var lists []float64
		for range 21 {
			sent := time.Now()
			if _, err := call(r.conn, "tools/list", ""); err != nil {
				return nil, fmt.Errorf("%s, tools/list: %w", r.name, err)
			}
			lists = append(lists, milliseconds(time.Since(sent)))
		}
		reports[i].ListMS = stats.Median(lists)
	}
	return reports, nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
