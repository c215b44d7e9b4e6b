# The product needs no C compiler, and one setting for every target keeps Go's build cache warm.
export CGO_ENABLED ?= 0

.PHONY: build test lint

build:
	go build -o bin/ ./cmd/mcp-agent-proxy

# Needs Go and Node.js. A test that needs another program skips, and says what to install.
test:
	go test -count=1 -timeout 20m ./...

lint:
	go vet ./...
	golangci-lint run
