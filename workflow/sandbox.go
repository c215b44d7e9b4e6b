package workflow

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"mcp-agent-proxy/internal/task"
)

//go:embed globals.js
var globalsJS string

// A process that was started as a sandbox becomes one here, and so never
// runs the initialisers of the SDKs that Go puts after this package.
func init() {
	if len(os.Args) == 2 && os.Args[1] == sandboxFlag {
		go runSandbox() // an initialiser is tied to its thread, which would slow each hand-over
		select {}
	}
}

// runSandbox runs one script, and exits.
func runSandbox() {
	// A terminal or a service manager signals the whole group. What that means
	// for the run is for the host to decide.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	time.Local = time.UTC // a run may be resumed in another time zone

	s := &sandbox{
		replies:   make(chan string, 1),
		programs:  map[string]*program{},
		unhandled: map[*goja.Promise]int{},
	}
	go s.listen(os.Stdin)
	if err := s.run(); err != nil {
		line, _ := encodeLine(request{Op: opThrow, Text: task.Clip(err.Error(), maxCause)}) // strings always encode
		_, _ = os.Stdout.Write(line)
	}
	os.Exit(0)
}

// A sandbox is the child process: one JavaScript runtime, and a line to the host.
type sandbox struct {
	vm       *goja.Runtime
	script   Script
	watchdog *watchdog
	replies  chan string
	programs map[string]*program // by name

	// unhandled holds the rejected promises that nothing has looked at, each
	// with its place in the order of rejections.
	unhandled  map[*goja.Promise]int
	rejections int
}

// listen is always reading, so that the host's exit ends this process whatever
// the script is doing.
func (s *sandbox) listen(in io.Reader) {
	lines := bufio.NewReader(in)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			os.Exit(0)
		}
		s.replies <- line
	}
}

// run returns nil once the script's own ending has been sent.
func (s *sandbox) run() (err error) {
	if err := json.Unmarshal([]byte(<-s.replies), &s.script); err != nil {
		return err
	}
	s.vm = goja.New()
	s.vm.SetParserOptions(parser.WithDisableSourceMaps) // for eval, which would read files
	s.vm.SetMaxCallStackSize(maxCallDepth)
	s.vm.SetPromiseRejectionTracker(s.trackRejection)
	if s.watchdog, err = startWatchdog(s.script.Limits, s.vm.Interrupt); err != nil {
		return fmt.Errorf("limit the script's memory: %w", err)
	}
	defer func() { err = s.explain(err, recover()) }()

	main, err := compile(s.script.Name, s.script.Source)
	if err != nil {
		return err
	}
	s.programs[main.name] = main
	args, err := main.arguments(s.script.Args)
	if err != nil {
		return err
	}
	if err := installBuiltins(s.vm); err != nil {
		return err
	}
	loop, err := s.installGlobals()
	if err != nil {
		return err
	}

	// Each call returns once the script has nothing left to do.
	if _, err := loop("start", s.instantiate(main, args)); err != nil {
		return err
	}
	for {
		waiting, err := loop("waiting")
		if err != nil {
			return err
		}
		s.watchdog.check()
		if !waiting.ToBoolean() {
			_, err := loop("finish", s.unhandledReasons())
			return err
		}
		s.watchdog.pause()
		outcome := s.ask(`{"op":"` + string(opIdle) + `"}`)
		s.watchdog.resume()
		if _, err := loop("deliver", outcome); err != nil {
			return err
		}
	}
}

// installGlobals runs globals.js, and returns a way to call its Loop.
func (s *sandbox) installGlobals() (func(method string, args ...any) (goja.Value, error), error) {
	var install func(host map[string]any) (*goja.Object, error)
	value, err := s.vm.RunScript("<globals>", globalsJS)
	if err == nil {
		err = s.vm.ExportTo(value, &install)
	}
	if err != nil {
		return nil, err
	}
	loop, err := install(map[string]any{
		"tell":        s.tell,
		"ask":         s.ask,
		"load":        s.load,
		"place":       s.place,
		"searchable":  searchable(s.vm),
		"tools":       s.script.Tools,
		"maxFanOut":   s.script.Limits.FanOut,
		"outOfMemory": s.script.Limits.explain(memoryBreach).Error(),
	})
	return func(method string, args ...any) (goja.Value, error) {
		call, _ := goja.AssertFunction(loop.Get(method))
		values := make([]goja.Value, len(args))
		for i, arg := range args {
			values[i] = s.vm.ToValue(arg)
		}
		return call(loop, values...)
	}, err
}

func (s *sandbox) tell(line string) {
	if len(line) > maxMessage {
		panic(s.vm.NewTypeError("it takes %d MiB as JSON, and the limit is %d MiB", len(line)>>20, maxMessage>>20))
	}
	if _, err := os.Stdout.WriteString(line + "\n"); err != nil {
		os.Exit(0) // the host has gone
	}
}

func (s *sandbox) ask(line string) string {
	s.tell(line)
	return <-s.replies
}

// load prepares a saved workflow. It returns the reason if that cannot be done.
func (s *sandbox) load(name, source, args string) any {
	name = "workflow_" + name
	p := s.programs[name]
	if p == nil || p.source != source {
		var err error
		if p, err = compile(name, source); err != nil {
			return err.Error()
		}
		s.programs[name] = p
	}
	checked, err := p.arguments(json.RawMessage(args))
	if err != nil {
		return err.Error()
	}
	return s.instantiate(p, checked)
}

// instantiate returns globals.js's Loaded.
func (s *sandbox) instantiate(p *program, args json.RawMessage) map[string]any {
	bind, err := s.vm.RunProgram(p.code)
	if err != nil {
		panic(err) // it only makes a function, so a limit has been hit
	}
	return map[string]any{"bind": bind, "args": string(args)}
}

func (s *sandbox) trackRejection(p *goja.Promise, operation goja.PromiseRejectionOperation) {
	if operation == goja.PromiseRejectionHandle {
		delete(s.unhandled, p)
		return
	}
	s.rejections++
	s.unhandled[p] = s.rejections
}

func (s *sandbox) unhandledReasons() *goja.Object {
	var reasons []any
	inOrder := func(a, b *goja.Promise) int { return cmp.Compare(s.unhandled[a], s.unhandled[b]) }
	for _, p := range slices.SortedFunc(maps.Keys(s.unhandled), inOrder) {
		reasons = append(reasons, p.Result())
	}
	return s.vm.NewArray(reasons...)
}

// place says where in the user's source an Error was made, as a prefix for its
// message. Throwing it is the only way to get at its frames.
func (s *sandbox) place(thrown goja.Value) string {
	return s.placeOf(s.vm.Try(func() { panic(thrown) }).Stack())
}

func (s *sandbox) placeOf(stack []goja.StackFrame) string {
	for _, frame := range stack {
		if p := s.programs[frame.SrcName()]; p != nil {
			at := frame.Position()
			if place := p.placeOf(at.Line, at.Column); place != "" {
				return place + ": "
			}
		}
	}
	return ""
}

// explain describes the errors that a script cannot catch.
func (s *sandbox) explain(err error, panicked any) error {
	limits := s.script.Limits
	if panicErr, ok := panicked.(error); ok {
		err = panicErr
	} else if panicked != nil {
		err = fmt.Errorf("%v", panicked)
	}
	if interrupted, ok := errors.AsType[*goja.InterruptedError](err); ok {
		b, _ := interrupted.Value().(breach)
		return fmt.Errorf("%s%w", s.placeOf(interrupted.Stack()), limits.explain(b))
	}
	if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		return fmt.Errorf("%s%w", s.placeOf(overflow.Stack()), limits.explain(stackBreach))
	}
	if panicked == nil {
		return err
	}
	if b, ok := breachIn(err.Error()); ok { // Go refuses an impossible allocation with a panic
		return limits.explain(b)
	}
	return fmt.Errorf("the JavaScript engine failed: %w", err)
}
