# The product needs no C compiler, and one setting for every target keeps Go's build cache warm.
export CGO_ENABLED = 0

# gotestsum is go test with a summary that lists each skipped test and its reason.
# -count=1, since Go cannot see that the e2e tests depend on the binary's sources.
# -parallel 8, since they mostly wait.
TEST = go run gotest.tools/gotestsum@v1.13.0 --format pkgname -- -count=1 -parallel 8 -timeout 20m -vet=off
PKGS = ./...

.PHONY: build test test-cluster test-clients test-servers test-windows race lint lint-js bench bench-baseline bench-page bench-changes bench-commands bench-calls bench-daemon bench-idle bench-interfaces bench-runs bench-store bench-tools cross release-test packages screenshots ranking prices schema test-llama soak

build:
	go build -o bin/ ./cmd/mcp-agent-proxy

# Needs Go and Node.js. A test that needs another program skips, and says what to install.
test:
	$(TEST) $(PKGS)
ifeq ($(PKGS),./...)
	$(MAKE) test-cluster
endif

# The scenarios of agents and workflows again, on PostgreSQL and Temporal.
test-cluster:
	MCP_AGENT_PROXY_TEST_CLUSTER=1 $(TEST) -run '^Test(Agent|Workflow)' ./e2e

# Installs the proxy into real Claude Code, Codex, Gemini CLI and OpenCode, each in namespaces with no network.
# Linux only. The first run downloads them from npm.
test-clients:
	$(TEST) -tags clients ./e2e/clients

# Compares twelve public servers directly and through the proxy, each in a namespace with no network.
# Linux only. The first run downloads them from npm.
test-servers:
	$(TEST) -tags servers -run TestPublicServers ./e2e/servers

# Runs the Windows build under Wine. Needs Debian's wine64 and binutils-mingw-w64-x86-64.
test-windows:
	e2e/windows/wine.sh

# Through GOFLAGS, the programs that the tests build get the detector too.
race:
	CGO_ENABLED=1 GOFLAGS="$$(go env GOFLAGS) -race" $(TEST) $(PKGS)

lint:
	go vet -tags clients,servers,release,llama,ranking ./...
	golangci-lint run

# Lints and type-checks the JavaScript. The first run downloads the tools from npm.
JS_TOOLS = .ci/js/node_modules
lint-js: $(JS_TOOLS)/.package-lock.json
	$(JS_TOOLS)/.bin/eslint --config .ci/js/eslint.config.mjs --max-warnings 0 .
	$(JS_TOOLS)/.bin/tsc --project .ci/js/tsconfig.page.json
	$(JS_TOOLS)/.bin/tsc --project .ci/js/tsconfig.node.json

$(JS_TOOLS)/.package-lock.json: .ci/js/package-lock.json
	cd .ci/js && npm ci --ignore-scripts --no-audit --no-fund --loglevel error

# Measures forwarding against its targets. To compare with another proxy, set it up in front of
# `bin/mcpload upstream` and add PEER='its command' PEER_URL=http://127.0.0.1:PORT/PATH.
# LARGE_PEER and LARGE_PEER_URL name a second one, for large results.
bench: build
	go build -o bin/ ./bench/mcpload
	bin/mcpload compare -proxy bin/mcp-agent-proxy -peer "$$PEER" -peer-url "$$PEER_URL" -peer-token "$$PEER_TOKEN" \
		-large-peer "$$LARGE_PEER" -large-peer-url "$$LARGE_PEER_URL" $(BENCH_FLAGS)

# Measures a recorded call against an unrecorded one.
bench-calls:
	go test -run '^$$' -bench CallLog -benchtime 9x -timeout 30m ./bench/mcpload

# Measures the CPU time of an idle proxy. Linux only.
bench-idle:
	go test -run '^$$' -bench Idle -benchtime 1x -timeout 30m ./e2e/lifecycle

# Measures five editor windows that share the daemon against five that each run their own servers. Linux only.
bench-daemon:
	go test -tags servers -run '^$$' -bench FiveWindows -benchtime 1x -timeout 30m ./e2e/servers

# Measures agents and workflows, in one process and on a cluster.
bench-runs:
	go test -run '^$$' -bench '^Benchmark(Run|Cluster)' -benchtime 2s -count 5 -timeout 30m ./e2e $(BENCH_FLAGS)

# Sets runs against those of another build, whose absolute path is BASELINE.
bench-baseline:
	go test -run '^$$' -bench 'AgainstBaseline/(20_|empty)' -benchtime 100x -count 5 -timeout 30m ./e2e
	go test -run '^$$' -bench 'AgainstBaseline/(200_|1000_)' -benchtime 7x -count 3 -timeout 30m ./e2e

# Makes each kind of request over stdio, through the daemon, and over HTTP in both eras.
bench-interfaces:
	go test -run '^$$' -bench Interfaces -benchtime 21x -timeout 30m ./e2e

# Sets a worktree task against git worktree add and remove, and times the search for what a call changed in 100,000 files.
bench-changes:
	go test -p 1 -run '^$$' -bench 'WorktreeTask|WatchedCall' -benchtime 11x -timeout 30m ./e2e ./internal/changes

# Measures what it costs to look at a long run, and the status page's longest task with 1,000 tasks open.
bench-page:
	go test -run '^$$' -bench . -benchtime 15x -timeout 30m ./e2e/page

# Measures the file tools against ripgrep (rg) and sed, and a command in each sandbox against the bare one. Linux only.
# SEARCH_TREE=DIR searches another tree than Go's source.
bench-tools:
	go test -run '^$$' -bench 'SearchFiles|ListFiles|LargeFile|Sandbox' -benchtime 21x -timeout 30m ./e2e

# Times each command, for a user with little of everything and for one with much.
bench-commands:
	go test -run '^$$' -bench . -benchtime 5x -timeout 30m ./e2e/terminal

# Measures recall and the list of runs, in stores that take minutes to fill.
bench-store:
	go test -run '^$$' -bench . -timeout 30m -p 1 ./internal/store ./internal/memory

# Compiles the product, and vets it with its tests, for macOS and Windows.
cross:
	GOOS=darwin GOARCH=arm64 go build -ldflags='-s -w' -o /dev/null ./cmd/mcp-agent-proxy
	GOOS=windows GOARCH=amd64 go build -ldflags='-s -w' -o /dev/null ./cmd/mcp-agent-proxy
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows GOARCH=amd64 go vet ./...

# Installs this checkout from a clone, an archive, npm and a bundle, and uses each. Linux only. Needs goreleaser.
release-test:
	$(TEST) -tags release -run '^TestRelease$$' ./e2e

# Builds the archives, npm packages, bundles and server.json in dist/. OWNER is the GitHub account that publishes.
packages:
	goreleaser release --clean --skip=publish $(RELEASE_FLAGS)
	go run ./packaging -owner '$(OWNER)'

screenshots:
	go test -count=1 -run TestStatusPage ./e2e/page -screenshots $(CURDIR)/docs

# Scores find_tools on the catalogs of seven public servers, which it installs from npm.
ranking:
	go test -count=1 -v -tags ranking -run TestRanking ./internal/search

# Writes config.schema.json from the config's Go types.
schema:
	go test ./internal/config -run TestSchemaIsCurrent -update

# Writes internal/price/table.json from Pydantic's genai-prices. To update the prices, raise this version.
PRICES_VERSION = 0.1.13
prices:
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	npm install --prefix "$$dir" --ignore-scripts --no-audit --no-fund --loglevel error @pydantic/genai-prices@$(PRICES_VERSION) && \
	npm view @pydantic/genai-prices time --json >"$$dir/time.json" && \
	node internal/price/generate.mjs "$$dir"

# Tests the model adapters against llama.cpp's llama-server, which must be on PATH.
test-llama:
	go test -count=1 -v -tags llama -run TestLlama ./internal/model

# Ten minutes of mixed work under sabotage over HTTP, and ten through the daemon, with a new seed.
# SOAK_FLAGS='-length 1h -seed 7 -clients 16' changes that.
soak:
	go test -count=1 -v -timeout 0 ./e2e/soak -length 10m -seed 0 $(SOAK_FLAGS)
