# The product needs no C compiler, and one setting for every target keeps Go's build cache warm.
export CGO_ENABLED ?= 0

.PHONY: build test lint bench

build:
	go build -o bin/ ./cmd/mcp-agent-proxy

# Needs Go and Node.js. A test that needs another program skips, and says what to install.
test:
	go test -count=1 -timeout 20m ./...

lint:
	go vet ./...
	golangci-lint run

# Measures forwarding against its targets. To compare with another proxy, set it up in front of
# `bin/mcpload upstream` and add PEER='its command' PEER_URL=http://127.0.0.1:PORT/PATH.
bench: build
	go build -o bin/ ./bench/mcpload
	bin/mcpload compare -proxy bin/mcp-agent-proxy -peer "$$PEER" -peer-url "$$PEER_URL" -peer-token "$$PEER_TOKEN" $(BENCH_FLAGS)
