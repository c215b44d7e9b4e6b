FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/mcp-agent-proxy

# Node.js for the servers that start with npx, git for worktrees, and tini to reap what servers leave behind.
FROM node:22-bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git tini && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/mcp-agent-proxy /usr/local/bin/
RUN install -d -o node -g node /workspace /state
USER node
WORKDIR /workspace
VOLUME /state
EXPOSE 8080
ENTRYPOINT ["tini", "--", "mcp-agent-proxy", "--state-dir", "/state"]
CMD ["serve", "--http", "0.0.0.0:8080"]
