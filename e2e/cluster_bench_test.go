//go:build linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

func benchCluster(b *testing.B, model *modeltest.Server, store string, slots, liveTasks int) *harness.Setup {
	temporal := temporalConfig(testenv.Temporal(b))
	temporal["slots"] = slots
	s := harness.New(b, model.Config(modeltest.Anthropic, harness.M{"store": store, "temporal": temporal,
		"limits": harness.M{"maxLiveTasks": liveTasks, "tokenBudget": 1_000_000_000}}))
	s.WriteFile("a.txt", smallFile)
	return s
}

// BenchmarkClusterWorkers runs 60 tasks of five steps on workers with four slots
// each, against a model that takes 200 ms a reply.
func BenchmarkClusterWorkers(b *testing.B) {
	model := modeltest.StartWith(b, modeltest.Options{Forget: true}, func(r *modeltest.Request) modeltest.Reply {
		reply := modeltest.Say("done")
		if r.Turn < 5 {
			reply = modeltest.Use("list_files", nil)
		}
		reply.Delay = 200 * time.Millisecond
		return reply
	})
	var alone time.Duration
	for _, workers := range []int{1, 3} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			s := benchCluster(b, model, testenv.Postgres(b), 4, 32)
			for range workers {
				s.Worker()
			}
			proxy := s.Connect()
			for b.Loop() {
				mustComplete(b, proxy.Finish("run_workflow", fanOut(60)))
			}
			if took := b.Elapsed() / time.Duration(b.N); workers == 1 {
				alone = took
			} else if alone > 0 {
				b.ReportMetric(float64(alone)/float64(took), "×faster")
			}
		})
	}
}

// postgresCosts is what a database has used so far.
type postgresCosts struct {
	cpu           time.Duration // of the connections that are open
	writes, bytes int64
}

func readPostgresCosts(b *testing.B, db *pgx.Conn) (c postgresCosts) {
	var pids []int
	if err := db.QueryRow(b.Context(), `SELECT array_agg(pid), txid_current(), pg_database_size(current_database())
		FROM pg_stat_activity WHERE datname = current_database()`).Scan(&pids, &c.writes, &c.bytes); err != nil {
		b.Fatal(err)
	}
	for _, pid := range pids {
		c.cpu += stats.CPUTime(pid)
	}
	return c
}

// BenchmarkClusterStep shows what each part pays for a step, in tasks of 20 steps, with their starts and ends.
func BenchmarkClusterStep(b *testing.B) {
	const tasks, steps = 100, 20
	store := testenv.Postgres(b)
	s := benchCluster(b, modeltest.StartWith(b, modeltest.Options{Forget: true}, repeating(readFile, steps)), store, 16, 16)
	worker, proxy := s.Worker(), s.Connect()
	mustComplete(b, proxy.Finish("run_workflow", fanOut(16))) // opens the connections
	db, err := pgx.Connect(b.Context(), store)
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close(b.Context())

	before, workerCPU := readPostgresCosts(b, db), stats.CPUTime(worker.Pid())
	for b.Loop() {
		mustComplete(b, proxy.Finish("run_workflow", fanOut(tasks)))
	}
	after, all := readPostgresCosts(b, db), b.N*tasks*steps
	b.ReportMetric(float64(all)/b.Elapsed().Seconds(), "steps/s")
	b.ReportMetric(inMS(stats.CPUTime(worker.Pid())-workerCPU, all), "worker-cpu-ms/step")
	b.ReportMetric(inMS(after.cpu-before.cpu, all), "postgres-cpu-ms/step")
	b.ReportMetric(float64(after.writes-before.writes)/float64(all), "commits/step")
	b.ReportMetric(float64(after.bytes-before.bytes)/1000/float64(all), "stored-kB/step")
}

// BenchmarkClusterWaitingAgents shows what a worker pays for 250 agents that wait on their model.
func BenchmarkClusterWaitingAgents(b *testing.B) {
	const agents = 250
	for b.Loop() {
		release := make(chan struct{})
		model := modeltest.StartWith(b, modeltest.Options{Forget: true}, doneAfter(release))
		s := benchCluster(b, model, testenv.Postgres(b), agents, agents)
		worker := s.Worker()
		measureWaiting(b, s.Connect(), worker.Pid(), model, agents, release)
	}
}
